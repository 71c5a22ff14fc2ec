/* Postgres dedup through the lanes, and [commit] mode = postgres. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/postgres.h"

static void use_positions(const char *id) {
    use_effects_table(id);
    configure("commit", "mode = postgres");
}

static int64_t stored_position(const char *group) {
    return sql_number("SELECT sum(next_offset) FROM weir.positions WHERE group_name = '%s'", group);
}

static void produce_events(int from, int to) {
    for (int i = from; i < to; i++) {
        PRODUCE(.key = formatted("e%d", i), .value = "");
    }
}

static void back_up(void) {
    sql("CREATE TABLE old_effects AS TABLE effects; CREATE TABLE old_handled AS TABLE weir.handled;"
        "CREATE TABLE old_positions AS TABLE weir.positions");
}

static void restore(void) {
    sql("TRUNCATE effects, weir.handled, weir.positions; INSERT INTO effects TABLE old_effects;"
        "INSERT INTO weir.handled TABLE old_handled; INSERT INTO weir.positions TABLE "
        "old_positions");
}

START_TEST(restoring_a_backup_rewinds_the_consumer) {
    bool while_running = _i == 1;
    create_topic(the.topic, 1);
    use_positions("position");
    produce_events(0, 10);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(stored_position(the.group), 10);
    back_up();
    produce_events(10, 20);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 20);

    if (!while_running) {
        stop_weir(weir);
    }
    restore();
    produce_events(20, 30);
    flush_produced();
    if (while_running) {
        ck_assert_int_eq(exit_status_of(weir), 1);
        ck_assert(has_logged(weir, "have gone back"));
        ck_assert_int_eq(stored_position(the.group), 10);
    }
    weir = start_weir();
    WAIT_FOR_VALUE(stored_position(the.group), 30);
    stop_weir(weir);
    assert_each_event_once_in_table(30);
    ck_assert_uint_eq(calls_on(0, 9).count, 1);
    ck_assert_uint_eq(calls_on(0, 10).count, 2);
}
END_TEST

START_TEST(keys_are_parked_by_the_retry_position_in_the_database) {
    create_topic(the.topic, 1);
    use_positions("position");
    PRODUCE(.key = "a", .value = "fail*1");
    struct instance *weir = START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(stored_position(the.group), 1);
    stop_weir(weir);

    set_committed(the.retry_group, the.retry_topic, 0, 1, "weir-copy:");
    sql("INSERT INTO weir.positions VALUES ('%s', '%s', 0, 0)", the.retry_group, the.retry_topic);
    PRODUCE(.key = "a", .value = "");
    PRODUCE(.key = "b", .value = "");
    weir = START_WEIR(.lane = "main");
    WAIT_UNTIL(has_succeeded(0, 2));
    ck_assert_uint_eq(calls_on(0, 1).count, 0);

    struct instance *retry = START_WEIR(.lane = "retry");
    WAIT_FOR_VALUE(count_succeeded(), 3);
    assert_key_order(3);
    WAIT_FOR_VALUE(stored_position(the.retry_group), written_to(the.retry_topic));
    stop_weir(retry);
    stop_weir(weir);
}
END_TEST

START_TEST(a_topic_that_is_created_again_is_handled_again) {
    create_topic(the.topic, 1);
    (_i == 0 ? use_effects_table : use_positions)("position");
    produce_events(0, 100);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 100);
    stop_weir(weir);

    close_producer();
    delete_topic(the.topic);
    create_topic(the.topic, 1);
    produce_events(0, 50);
    weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 50);
    stop_weir(weir);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM effects"), 150);
    ck_assert_int_eq(stored_position(the.group), _i == 0 ? 0 : 50);
}
END_TEST

START_TEST(a_database_outage_spends_no_attempt) {
    create_topic(the.topic, 1);
    use_positions("key");
    configure("retry", "attempts = 1");
    configure("main", "rate = 200");
    produce_events(0, 400);
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_succeeded() > 20);
    stop_postgres();
    WAIT_UNTIL(metric_of(weir, "main", "dedup_outages_total") > 4);
    ck_assert_str_eq(text_in(lane_status(weir, "main"), "breaker"), "open");

    restart_postgres();
    WAIT_FOR_VALUE(stored_position(the.group), 400);
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), 1);
    stop_weir(weir);
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
    assert_each_event_once_in_table(400);
}
END_TEST

START_TEST(a_copy_waits_for_its_twin_and_runs_when_that_is_killed) {
    create_topic(the.topic, 2);
    use_effects_table("key");
    struct instance *weirs[] = {start_weir(), start_weir()};
    WAIT_UNTIL(running_partitions(weirs[0], "main") == 1 &&
               running_partitions(weirs[1], "main") == 1);
    PRODUCE(.partition = 0, .key = "e0", .value = "wait-for=go");
    PRODUCE(.partition = 1, .key = "e0", .value = "wait-for=go");
    flush_produced();
    WAIT_FOR_VALUE(count_calls(), 1);
    int runner = all_calls().items[0].instance == weirs[1]->process.pid;
    struct instance *waiter = weirs[1 - runner];
    WAIT_UNTIL(metric_of(waiter, "main", "dedup_waits_total") > 1);
    ck_assert_int_eq(metric_of(waiter, "main", "dedup_hits_total"), 0);

    kill_weir(weirs[runner]);
    WAIT_FOR_VALUE(count_calls(), 2);
    raise_flag("go");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(metric_of(waiter, "main", "dedup_hits_total"), 1);
    stop_weir(waiter);
    assert_each_event_once_in_table(1);
}
END_TEST

START_TEST(copies_and_crashes_leave_each_event_in_the_table_once) {
    enum {
        EVENTS = 6000,
        KILLS = 4
    };
    create_topic(the.topic, 4);
    (_i == 0 ? use_effects_table : use_positions)("key");
    configure("main", "rate = 150");
    produce_events_with_copies(EVENTS, 4);
    struct instance *weirs[] = {start_weir(), start_weir()};
    for (int kill = 0; kill < KILLS; kill++) {
        WAIT_LONG_UNTIL(120, count_calls() > (kill + 1) * EVENTS / (KILLS + 2));
        kill_weir(weirs[kill % 2]);
        weirs[kill % 2] = start_weir();
        if (kill == 1) {
            crash_postgres();
            restart_postgres();
        }
    }
    WAIT_LONG_UNTIL(180, all_is_committed());
    stop_weir(weirs[0]);
    stop_weir(weirs[1]);
    assert_each_event_once_in_table(EVENTS);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exactly once");
    add_scenario_loop(suite, restoring_a_backup_rewinds_the_consumer, "", 2);
    add_scenario(suite, keys_are_parked_by_the_retry_position_in_the_database, "sanitize");
    add_scenario_loop(suite, a_topic_that_is_created_again_is_handled_again, "", 2);
    add_scenario(suite, a_database_outage_spends_no_attempt, "");
    add_scenario(suite, a_copy_waits_for_its_twin_and_runs_when_that_is_killed, "slow");
    add_scenario_loop(suite, copies_and_crashes_leave_each_event_in_the_table_once, "slow", 2);
    return suite;
}
