/* Different events are never taken for copies, in either store. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"
#include "tests/support/e2e/redis.h"

static void use_store(int which, const char *id) {
    if (which == 0) {
        use_redis(id);
        return;
    }
    use_postgres();
    configure("dedup", "store = postgres");
    configure("dedup", "id = %s", id);
}

static int64_t skipped(struct instance *weir) {
    return metric_of(weir, "main", "dedup_hits_total") +
           metric_of(weir, "retry", "dedup_hits_total");
}

static const char *add_second_topic(void) {
    const char *second = formatted("%s-second", the.topic);
    create_topic(the.topic, 1);
    create_topic(second, 1);
    configure("main", "topics = %s, %s", the.topic, second);
    return second;
}

START_TEST(topics_that_number_their_events_alike_keep_them_all) {
    const char *topics[] = {the.topic, add_second_topic()};
    use_store(_i, "json:/id");
    ck_assert_int_eq(weir_command(NULL, WORDS("check", "--offline")).exit_status, 2);

    configure("dedup", "id = topic, json:/id");
    for (int i = 0; i < 12; i++) {
        /* Each topic has three events twice. Event 1 succeeds only in the retry lane. */
        int id = i % 3;
        PRODUCE(.topic = topics[i / 6], .key = formatted("%d", id),
                .value = formatted("{\"id\":%d,\"do\":\"%s\"}", id, id == 1 ? "fail*1" : ""));
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 6);
    WAIT_FOR_VALUE(skipped(weir), 6);
    stop_weir(weir);
    ck_assert_int_eq(count_verdicts(WEIR_OK), 6);
}

START_TEST(ids_that_span_topics_keep_the_marks_made_before) {
    const char *second = add_second_topic();
    configure("main", "topics = %s", the.topic);
    use_store(_i, "json:/id");
    PRODUCE(.value = "{\"id\":1}");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);

    configure("main", "topics = %s, %s", the.topic, second);
    configure("dedup", "across.topics = true");
    PRODUCE(.topic = second, .value = "{\"id\":1}");
    weir = start_weir();
    WAIT_FOR_VALUE(skipped(weir), 1);
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 1);
}

START_TEST(events_whose_id_was_left_empty_all_run_and_are_counted) {
    create_topic(the.topic, 1);
    use_store(_i, "json:/id");
    for (int i = 0; i < 3; i++) {
        PRODUCE(.value = formatted("{\"id\":\"\",\"n\":%d}", i));
        PRODUCE(.value =
                    formatted("{\"id\":\"00000000-0000-0000-0000-000000000000\",\"n\":%d}", i));
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 6);
    ck_assert_int_eq(metric_of(weir, "main", "dedup_fallbacks_total"), 6);
    stop_weir(weir);
    ck_assert(has_logged(weir, "json:/id: it is empty"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("event ids");
    add_scenario_loop(suite, topics_that_number_their_events_alike_keep_them_all, "", 2);
    add_scenario_loop(suite, ids_that_span_topics_keep_the_marks_made_before, "slow", 2);
    add_scenario_loop(suite, events_whose_id_was_left_empty_all_run_and_are_counted, "", 2);
    return suite;
}
