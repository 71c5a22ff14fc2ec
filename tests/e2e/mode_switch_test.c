/* A group that moves to `[commit] mode = postgres`, or back. */
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/letters.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/postgres.h"

static void set_up(const char *mode) {
    create_topic(the.topic, 1);
    use_effects_table("position");
    configure("commit", "mode = %s", mode);
}

/* With no id left, only the positions keep a record from running twice. */
static void switch_to(const char *mode) {
    sql("TRUNCATE weir.handled");
    configure("commit", "mode = %s", mode);
}

static void produce_up_to(int count) {
    for (int64_t i = end_offset(the.topic, 0); i < count; i++) {
        PRODUCE(.key = formatted("e%d", (int)i), .value = "");
    }
    flush_produced();
}

static void run_up_to(int count) {
    produce_up_to(count);
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, count - 1) && all_is_committed() &&
               committed_offset(the.retry_group, the.retry_topic, 0) >= 0);
    stop_weir(weir);
}

static int64_t row_of(const char *group) {
    return sql_number("SELECT max(next_offset) FROM weir.positions WHERE group_name = '%s'", group);
}

static void assert_refused(const char *lane, const char *command) {
    int calls = count_calls();
    struct instance *weir = START_WEIR(.lane = lane);
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert(has_logged(weir, command));
    ck_assert_int_eq(count_calls(), calls);
    ASSERT_MENTIONS(RUN(1, "check").errors, command);
}

START_TEST(both_lanes_go_on_from_the_commits_of_another_mode) {
    set_up("watermark");
    if (_i == 1 && !use_protocol(PROTOCOL_CONSUMER)) {
        return;
    }
    PRODUCE(.key = "e0", .value = "fail*1");
    run_up_to(10);
    switch_to("postgres");
    configure("kafka", "auto.offset.reset = %s", _i == 0 ? "earliest" : "latest");
    produce_up_to(20);
    ASSERT_MENTIONS(RUN(0, "group", "describe").output, "lag 10");
    ASSERT_MENTIONS(RUN(0, "check").output, "goes on from Kafka's commits");
    run_up_to(20);
    assert_each_event_once_in_table(20);
    ck_assert_int_eq(row_of(the.group), 20);
    ck_assert_int_eq(sql_number("SELECT min(leader_epoch) FROM weir.positions"),
                     rd_kafka_version() >= 0x02010000 ? 0 : -1);
    ck_assert_int_eq(row_of(the.retry_group), 1);
}
END_TEST

START_TEST(a_retry_that_finished_in_another_mode_parks_no_key) {
    set_up("watermark");
    PRODUCE(.key = "e0", .value = "fail*1");
    run_up_to(1);
    switch_to("postgres");
    PRODUCE(.key = "e0", .value = "");
    struct instance *weir = START_WEIR(.lane = "main");
    WAIT_UNTIL(has_succeeded(0, 1));
    stop_weir(weir);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM effects"), 2);
}
END_TEST

START_TEST(it_goes_on_from_the_commit_of_another_client) {
    set_up("postgres");
    produce_up_to(10);
    set_committed(the.group, the.topic, 0, 6, NULL);
    run_up_to(10);
    ck_assert_int_eq(count_calls(), 4);
}
END_TEST

START_TEST(rows_of_an_earlier_spell_give_way) {
    set_up("postgres");
    run_up_to(10);
    switch_to("watermark");
    run_up_to(20);
    switch_to("postgres");
    run_up_to(30);
    assert_each_event_once_in_table(30);
}
END_TEST

START_TEST(another_mode_goes_on_from_the_rows_and_not_from_their_copies) {
    set_up("postgres");
    run_up_to(10);
    sql("CREATE TABLE backup AS TABLE weir.positions");
    if (_i == 0) {
        run_up_to(20);
        sql("TRUNCATE weir.positions; INSERT INTO weir.positions TABLE backup;"
            "DELETE FROM effects WHERE substr(key, 2)::integer >= 10");
    } else {
        kafka_tool(WORDS("consumer-groups", "--delete", "--group", the.group), NULL);
    }
    switch_to("watermark");
    run_up_to(30);
    assert_each_event_once_in_table(30);
}
END_TEST

START_TEST(a_database_from_before_the_first_row_is_refused_until_a_reset) {
    set_up("postgres");
    PRODUCE(.key = "e0", .value = "fail*1");
    run_up_to(10);
    sql("TRUNCATE effects, weir.handled, weir.positions");
    assert_refused("main", "weir group reset --to TIME --execute");
    assert_refused("retry", "weir group reset --to TIME --execute");
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 10);
    ASSERT_MENTIONS(RUN(0, "group", "describe").errors, "weir group reset");

    RUN(0, "group", "reset", "--to", "1h", "--execute");
    RUN(0, "check");
    run_up_to(20);
    assert_each_event_once_in_table(20);
}
END_TEST

START_TEST(a_commit_of_version_one_may_be_a_copy_and_needs_a_word) {
    set_up("postgres");
    produce_up_to(10);
    set_committed(the.group, the.topic, 0, 6, "weir1:6::BC:"); /* 7 and 8 are finished too */
    assert_refused(NULL, "weir group reset --to kafka --execute");
    RUN(0, "group", "reset", "--to", "kafka", "--execute");
    run_up_to(10);
    ck_assert_int_eq(count_calls(), 2);
}
END_TEST

START_TEST(a_stranger_ahead_of_the_row_is_refused_until_one_of_them_is_chosen) {
    const char *choice = _i == 0 ? "kafka" : "postgres";
    set_up("postgres");
    run_up_to(10);
    produce_up_to(20);
    set_committed(the.group, the.topic, 0, 15, NULL);
    assert_refused(NULL, formatted("weir group reset --to %s --execute", choice));
    RUN(0, "group", "reset", "--to", choice, "--execute");
    run_up_to(20);
    assert_each_event_once_in_table(_i == 0 ? 15 : 20);
}
END_TEST

START_TEST(a_reset_leaves_no_epoch_and_names_its_topic) {
    set_up("postgres");
    run_up_to(10);
    sql("UPDATE weir.positions SET leader_epoch = 7");
    RUN(0, "group", "reset", "--to", "5", "--execute");
    ck_assert_int_eq(
        sql_number("SELECT leader_epoch FROM weir.positions WHERE group_name = '%s'", the.group),
        -1);

    close_producer();
    delete_topic(the.topic);
    create_topic(the.topic, 1);
    run_up_to(20);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM effects"), 30);
}
END_TEST

START_TEST(reset_and_delete_in_another_mode_leave_no_stale_row) {
    set_up("postgres");
    run_up_to(10);
    switch_to("watermark");
    RUN(0, "group", "reset", "--to", "4", "--execute");
    ck_assert_int_eq(row_of(the.group), 4);
    RUN(0, "group", "delete", "--execute");
    ck_assert_int_eq(sql_number("SELECT count(*) FROM weir.positions"), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("mode switch");
    add_scenario_loop(suite, both_lanes_go_on_from_the_commits_of_another_mode, "", 2);
    add_scenario(suite, a_retry_that_finished_in_another_mode_parks_no_key, "slow");
    add_scenario(suite, it_goes_on_from_the_commit_of_another_client, "");
    add_scenario(suite, rows_of_an_earlier_spell_give_way, "");
    add_scenario_loop(suite, another_mode_goes_on_from_the_rows_and_not_from_their_copies, "slow",
                      2);
    add_scenario(suite, a_database_from_before_the_first_row_is_refused_until_a_reset, "");
    add_scenario(suite, a_commit_of_version_one_may_be_a_copy_and_needs_a_word, "slow");
    add_scenario_loop(suite, a_stranger_ahead_of_the_row_is_refused_until_one_of_them_is_chosen,
                      "slow", 2);
    add_scenario(suite, a_reset_leaves_no_epoch_and_names_its_topic, "slow");
    add_scenario(suite, reset_and_delete_in_another_mode_leave_no_stale_row, "slow");
    return suite;
}
