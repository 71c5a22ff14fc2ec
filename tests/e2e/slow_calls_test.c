/* With default time limits, a slow call takes effect once. */
#include "tests/support/e2e/members.h"
#include "tests/support/http/trial.h"

static void use_default_deadlines(void) {
    unconfigure("main", "deadline");
    unconfigure("retry", "deadline");
}

START_TEST(a_slow_request_is_sent_once) {
    create_topic(the.topic, 1);
    use_url(app_start((struct app_options){.delay_ms = 2500}));
    use_default_deadlines();
    PRODUCE(.value = "slow");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    ck_assert_int_eq(app_request_count(), 1);
    ck_assert_uint_eq(read_topic(the.retry_topic).count, 0);
}

START_TEST(a_rebalance_waits_for_a_slow_request) {
    if (!use_protocol(_i)) {
        return;
    }
    create_topic(the.topic, 2);
    use_url(app_start((struct app_options){.delay_ms = 10000}));
    use_default_deadlines();
    produce_many(2, "slow");
    struct instance *first = start_weir();
    WAIT_FOR_VALUE(app_request_count(), 2);
    struct instance *second = start_weir();
    wait_for_shares("main", 2, MEMBERS(first, second));
    WAIT_UNTIL(all_is_committed());
    stop_weir(first);
    stop_weir(second);
    ck_assert_int_eq(app_request_count(), 2);
}

START_TEST(the_retry_deadline_follows_the_main_one_through_a_reload) {
    create_topic(the.topic, 1);
    use_url(app_start((struct app_options){0}));
    use_default_deadlines();
    const char *deadline = in_folder("deadline");
    FILE *file = fopen(deadline, "we");
    ck_assert(file != NULL && fputs("1m", file) >= 0 && fflush(file) == 0);
    configure("main", "deadline = ${file:%s}", deadline);
    configure("retry", "attempts = 2");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "retry"), 1);
    rewind(file);
    ck_assert(fputs("5m", file) >= 0 && fclose(file) == 0);
    WAIT_UNTIL(has_logged(weir, "reloaded"));

    PRODUCE(.value = "status=500");
    flush_produced();
    WAIT_FOR_VALUE(app_request_count(), 2);
    const char *name = "Weir-Time-Left-Ms: ";
    const char *header = strstr(app_request(1).head, name);
    ck_assert_ptr_nonnull(header);
    ck_assert_int_gt(strtol(header + strlen(name), NULL, 10), 60000);
    stop_weir(weir);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("slow calls");
    add_scenario(suite, a_slow_request_is_sent_once, "");
    add_scenario_loop(suite, a_rebalance_waits_for_a_slow_request, "slow", 2);
    add_scenario(suite, the_retry_deadline_follows_the_main_one_through_a_reload, "");
    return suite;
}
