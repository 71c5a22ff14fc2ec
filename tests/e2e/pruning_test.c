/* Which of Postgres's dedup rows outlast `[dedup] keep`. A stop of two days is played by making the
 * rows that much older. */
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/letters.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/postgres.h"

static const char *const modes[] = {"watermark", "postgres", "transaction"};

static void set_up(const char *mode, const char *id) {
    create_topic(the.topic, 1);
    use_effects_table(id);
    configure("commit", "mode = %s", mode);
    if (strcmp(mode, "transaction") == 0) {
        configure("retry", "topic = none");
    }
}

static int64_t rows(void) {
    return sql_number("SELECT count(*) FROM weir.handled");
}

static void come_back_much_later(void) {
    sql("UPDATE weir.handled SET handled_at = handled_at - interval '2 days'");
    configure("dedup", "keep = 1s");
    configure("commit", "interval = 100ms");
}

static int64_t sessions(void) {
    return sql_number("SELECT sessions FROM pg_stat_database WHERE datname = 'postgres'");
}

/* A sweep opens at most three sessions, and an instance at rest no others. */
static void wait_for_sweeps(void) {
    int64_t before = sessions();
    WAIT_UNTIL(sessions() >= before + 12);
}

static void produce_events(int from, int to) {
    for (int i = from; i < to; i++) {
        PRODUCE(.key = formatted("e%d", i), .value = "");
    }
    flush_produced();
}

static void handle_and_crash_before_the_commit(int from, int to, int64_t rows_after) {
    configure("commit", "interval = 1m");
    produce_events(from, to);
    struct instance *weir = start_static("one", NULL);
    WAIT_FOR_VALUE(rows(), rows_after);
    kill_weir(weir);
}

/* With no handler that opens, only the pruner works. */
static struct instance *start_held_back(void) {
    configure("handler", "open = stall-until=go");
    configure("main", "open.timeout = 2m");
    return start_static("one", NULL);
}

START_TEST(ids_at_or_above_the_commit_outlast_a_long_stop) {
    set_up(modes[_i], "position");
    produce_events(0, 10);
    struct instance *weir = start_static("one", NULL);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 10);
    stop_weir(weir);
    handle_and_crash_before_the_commit(10, 30, 30);
    int64_t committed = committed_offset(the.group, the.topic, 0);
    ck_assert_int_lt(committed, 30);

    come_back_much_later();
    weir = start_held_back();
    WAIT_UNTIL(rows() < 30);
    ck_assert_int_eq(rows(), 30 - committed);
    raise_flag("go");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 30);
    WAIT_FOR_VALUE(rows(), 0);
    stop_weir(weir);
    assert_each_event_once_in_table(30);
}
END_TEST

START_TEST(ids_stay_while_their_records_lie_in_the_retry_topic) {
    set_up(modes[_i], "position");
    PRODUCE(.key = "e0", .value = "fail*1");
    struct instance *weir = start_static("one", "main");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    stop_weir(weir);
    configure("commit", "interval = 1m");
    weir = start_static("one", "retry");
    WAIT_FOR_VALUE(rows(), 1);
    kill_weir(weir);
    ck_assert_int_lt(committed_offset(the.retry_group, the.retry_topic, 0), 1);

    come_back_much_later();
    weir = start_static("one", "main");
    WAIT_UNTIL(rows() == 0 || has_logged(weir, "old dedup rows are kept"));
    ck_assert_int_eq(rows(), 1);
    struct instance *retry = start_static("one", "retry");
    WAIT_UNTIL(all_is_committed());
    WAIT_FOR_VALUE(rows(), 0);
    stop_weir(retry);
    stop_weir(weir);
    assert_each_event_once_in_table(1);
}
END_TEST

START_TEST(a_copy_that_waited_out_a_long_stop_is_still_known) {
    set_up("watermark", "key");
    produce_events(0, 10);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 10);
    stop_weir(weir);
    produce_events(0, 10);

    come_back_much_later();
    configure("dedup", "keep = 1d");
    weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 20);
    stop_weir(weir);
    assert_each_event_once_in_table(10);

    weir = start_weir();
    WAIT_FOR_VALUE(rows(), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(a_position_in_an_earlier_topic_of_that_name_frees_no_id) {
    set_up("postgres", "position");
    produce_events(0, 10);
    struct instance *weir = start_static("one", NULL);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 10);
    stop_weir(weir);
    sql("CREATE TABLE earlier AS TABLE weir.positions");
    close_producer();
    delete_topic(the.topic);
    create_topic(the.topic, 1);
    handle_and_crash_before_the_commit(10, 30, 30);
    sql("TRUNCATE weir.positions; INSERT INTO weir.positions TABLE earlier");

    come_back_much_later();
    weir = start_held_back();
    wait_for_sweeps();
    ck_assert_int_eq(rows(), 30);
    raise_flag("go");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 20);
    WAIT_FOR_VALUE(rows(), 0);
    stop_weir(weir);
    assert_each_event_once_in_table(30);
}
END_TEST

START_TEST(without_a_commit_only_the_ids_of_records_that_are_gone_are_pruned) {
    set_up("watermark", "position");
    produce_events(0, 10);
    delete_records_before(the.topic, 0, 4);
    sql("INSERT INTO weir.handled (id, group_name, topic, partition, record_offset)"
        " SELECT gen_random_uuid(), '%s', topic, 0, n"
        " FROM generate_series(0, 9) n, unnest('{%s,%s-deleted}'::text[]) topic",
        the.group, the.topic, the.topic);
    come_back_much_later();
    start_held_back();
    WAIT_FOR_VALUE(rows(), 6);
    ck_assert_int_eq(sql_number("SELECT min(record_offset) FROM weir.handled"), 4);
}
END_TEST

START_TEST(a_sweep_outlives_a_coordinator_that_has_moved) {
    enum {
        OFFSET_FETCH = 9
    };
    use_mock_cluster();
    set_up("watermark", "position");
    configure("retry", "topic = none");
    sql("INSERT INTO weir.handled (id, group_name, topic, partition, record_offset)"
        " VALUES (gen_random_uuid(), '%s', '%s-deleted', 0, 0)",
        the.group, the.topic);
    come_back_much_later();
    rd_kafka_mock_push_request_errors(mock_cluster(), OFFSET_FETCH, 1,
                                      RD_KAFKA_RESP_ERR_NOT_COORDINATOR);
    start_held_back();
    WAIT_FOR_VALUE(rows(), 0);
}
END_TEST

START_TEST(rows_are_pruned_where_only_a_route_has_an_id) {
    set_up("watermark", "position");
    unconfigure("dedup", "id");
    configure("main", "handler = ignore");
    configure("route.events", "when = key is e*");
    configure("route.events", "handler = %s", test_plugin("effects"));
    configure("route.events", "dedup.id = key");
    produce_events(0, 3);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 3);
    stop_weir(weir);
    ck_assert_int_eq(rows(), 3);
    const char *plan = RUN(0, "group", "reset", "--to", "earliest").output;
    ASSERT_MENTIONS(plan, "(by their routes' ids, in Postgres)");

    come_back_much_later();
    weir = start_weir();
    WAIT_FOR_VALUE(rows(), 0);
    stop_weir(weir);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pruning");
    add_scenario_loop(suite, ids_at_or_above_the_commit_outlast_a_long_stop, "slow", 3);
    add_scenario_loop(suite, ids_stay_while_their_records_lie_in_the_retry_topic, "slow", 2);
    add_scenario(suite, a_copy_that_waited_out_a_long_stop_is_still_known, "");
    add_scenario(suite, a_position_in_an_earlier_topic_of_that_name_frees_no_id, "slow");
    add_scenario(suite, without_a_commit_only_the_ids_of_records_that_are_gone_are_pruned, "");
    add_scenario(suite, a_sweep_outlives_a_coordinator_that_has_moved, "");
    add_scenario(suite, rows_are_pruned_where_only_a_route_has_an_id, "");
    return suite;
}
