/* A partition with nothing new keeps its place in the group. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/postgres.h"

static const char *const modes[] = {"watermark", "transaction", "at-most-once", "postgres"};

static void use_mode(const char *mode) {
    configure("commit", "mode = %s", mode);
    configure("retry", "topic = none");
    unconfigure("retry", "attempts");
    if (strcmp(mode, "postgres") == 0) {
        use_postgres();
        configure("dedup", "store = postgres");
        configure("dedup", "id = position");
    }
}

static int64_t accepted_commits(struct instance *weir) {
    json_t *metrics = json_object_get(lane_status(weir, "main"), "metrics");
    return number_in(metrics, "commits_total") - number_in(metrics, "commit_failures_total");
}

START_TEST(a_new_owner_renews_the_commit_that_it_found) {
    create_topic(the.topic, 1);
    use_mode(modes[_i]);
    produce_many(3, "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 3);
    stop_weir(weir);
    const char *metadata = committed_metadata(the.group, the.topic, 0);

    weir = start_weir();
    WAIT_UNTIL(accepted_commits(weir) > 0);
    stop_weir(weir);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 3);
    ck_assert_str_eq(committed_metadata(the.group, the.topic, 0), metadata);
    ck_assert_int_eq(count_calls(), 3);
}
END_TEST

START_TEST(where_latest_begins_is_committed_at_once) {
    create_topic(the.topic, 1);
    use_mode(modes[_i]);
    configure("kafka", "auto.offset.reset = latest");
    configure("commit", "interval = 1h");
    produce_many(3, "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 3);
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 0);
}
END_TEST

START_TEST(where_latest_begins_is_committed_for_a_paused_lane) {
    create_topic(the.topic, 1);
    use_mode("watermark");
    configure("kafka", "auto.offset.reset = latest");
    configure("kafka", "topic.metadata.refresh.interval.ms = 200");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 0);
    ck_assert_int_eq(weir_command(weir, WORDS("pause")).exit_status, 0);
    grow_topic(the.topic, 2);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 1), 0);
    PRODUCE(.partition = 1, .value = "");
    flush_produced();
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 0);

    weir = start_weir();
    WAIT_UNTIL(has_succeeded(1, 0));
    stop_weir(weir);
}
END_TEST

static void use_broker_that_keeps_offsets_for_a_minute(void) {
    use_private_broker();
    kill_broker();
    FILE *file = fopen(in_folder("broker/server.properties"), "ae");
    ck_assert_ptr_nonnull(file);
    fputs("offsets.retention.minutes=1\noffsets.retention.check.interval.ms=200\n", file);
    ck_assert_int_eq(fclose(file), 0);
    restart_broker();
}

/* All at once, since the wait is long. */
START_TEST(idle_offsets_outlast_the_brokers_retention) {
    static const struct {
        const char *mode, *command;
    } cases[] = {
        {"transaction", "pause"},
        {"watermark", "status"},
        {"watermark", "drain"},
        {"at-most-once", "pause"},
    };
    use_broker_that_keeps_offsets_for_a_minute();
    create_topic(the.topic, 1);
    produce_many(3, "");
    struct instance *weirs[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *group = formatted("idle%zu", i);
        configure("kafka", "group.id = %s", group);
        use_mode(cases[i].mode);
        if (i == 1) {
            use_protocol(PROTOCOL_CONSUMER); /* which transactions cannot use */
        }
        weirs[i] = start_weir();
        WAIT_FOR_VALUE(metric_of(weirs[i], "main", "records_handled_total"), 3);
        WAIT_FOR_VALUE(committed_offset(group, the.topic, 0), 3);
        ck_assert_int_eq(weir_command(weirs[i], WORDS(cases[i].command)).exit_status, 0);
    }
    int64_t transactions = accepted_commits(weirs[0]);
    set_committed("abandoned", the.topic, 0, 1, NULL);
    WAIT_LONG_FOR_VALUE(120, committed_offset("abandoned", the.topic, 0), -1);
    transactions = accepted_commits(weirs[0]) - transactions;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        stop_weir(weirs[i]);
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        HOLDS_FOR(500, committed_offset(formatted("idle%zu", i), the.topic, 0) == 3);
    }
    ck_assert_int_ge(transactions, 2);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("idle offsets");
    add_scenario_loop(suite, a_new_owner_renews_the_commit_that_it_found, "", COUNT_OF(modes));
    add_scenario_loop(suite, where_latest_begins_is_committed_at_once, "", 3);
    add_scenario(suite, where_latest_begins_is_committed_for_a_paused_lane, "slow");
    add_scenario(suite, idle_offsets_outlast_the_brokers_retention, "slow");
    return suite;
}
