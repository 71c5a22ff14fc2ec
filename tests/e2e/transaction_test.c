/* [commit] mode = transaction. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/postgres.h"

static const char *use_transactions(int partitions) {
    create_topic(the.topic, partitions);
    configure("commit", "mode = transaction");
    configure("retry", "topic = none");
    return use_output_topic();
}

static void wait_until_consumed(void) {
    WAIT_LONG_FOR_VALUE(180, lag_of(the.group, the.topic), 0);
}

START_TEST(a_transaction_holds_a_finished_prefix_and_its_offset) {
    const char *output = use_transactions(1);
    configure("kafka", "group.instance.id = only");
    PRODUCE(.key = "e0", .value = "");
    PRODUCE(.key = "e1", .value = "wait-for=go");
    PRODUCE(.key = "e2", .value = "reject");
    PRODUCE(.key = "e2", .value = "fail*1");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 2);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    HOLDS_FOR(300, written_to(the.dlq_topic) == 0);
    assert_each_event_once_in_topic(output, 1);

    kill_weir(weir);
    raise_flag("go");
    weir = start_weir();
    wait_until_consumed();
    stop_weir(weir);
    assert_each_event_once_in_topic(output, 3);
    ck_assert_uint_eq(read_topic(the.dlq_topic).count, 1);
}
END_TEST

START_TEST(a_full_buffer_and_a_drain_commit_without_waiting_for_the_interval) {
    const char *output = use_transactions(2);
    configure("commit", "interval = 1h");
    configure("main", "buffer.records = 100");
    produce_many(1000, "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 1000);
    stop_weir(weir);
    ck_assert_int_eq(lag_of(the.group, the.topic), 0);
    ck_assert_uint_eq(read_topic(output).count, 1000);
}
END_TEST

START_TEST(a_record_that_cannot_be_written_holds_only_its_own_partition) {
    const char *output = use_transactions(2);
    /* Room for the broker's transaction markers, but not for weir's headers. */
    create_topic_with(the.dlq_topic, 2, WORDS("max.message.bytes=100"));
    PRODUCE(.partition = 0, .key = "e0", .value = "reject");
    PRODUCE(.partition = 0, .key = "e0", .value = "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, "max.message.bytes"));
    PRODUCE(.partition = 1, .key = "e1", .value = "");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 1), 1);
    ck_assert_int_lt(committed_offset(the.group, the.topic, 0), 1);

    alter_topic(the.dlq_topic, WORDS("max.message.bytes=1000000"));
    wait_until_consumed();
    stop_weir(weir);
    assert_each_event_once_in_topic(output, 2);
    ck_assert_uint_eq(read_topic(the.dlq_topic).count, 1);
}
END_TEST

START_TEST(an_evicted_instance_commits_nothing) {
    const char *output = use_transactions(1);
    PRODUCE(.key = "e0", .value = "stall-until=go");
    struct instance *evicted = start_weir();
    WAIT_FOR_VALUE(count_calls(), 1);
    signal_weir(evicted, SIGSTOP);
    raise_flag("go");
    struct instance *heir = start_weir();
    wait_until_consumed();

    signal_weir(evicted, SIGCONT);
    WAIT_FOR_VALUE(metric_of(evicted, "main", "assignments_lost_total"), 1);
    WAIT_FOR_VALUE(stable_members(the.group), 2);
    stop_weir(evicted);
    stop_weir(heir);
    ck_assert_int_eq(count_verdicts(WEIR_OK), 2);
    assert_each_event_once_in_topic(output, 1);
}
END_TEST

START_TEST(an_outage_that_outlasts_the_transaction_is_waited_out) {
    use_private_broker();
    const char *output = use_transactions(2);
    configure("kafka", "transaction.timeout.ms = 2000");
    configure("kafka", "session.timeout.ms = 60000");
    configure("commit", "interval = 1ms");
    configure("main", "rate = 200");
    for (int i = 0; i < 2000; i++) {
        PRODUCE(.partition = i % 2, .key = formatted("e%d", i), .value = "");
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(committed_offset(the.group, the.topic, 0) > 100);
    (_i == 0 ? kill_broker : freeze_broker)();
    WAIT_UNTIL(has_logged(weir, "a commit is waiting"));
    /* The second outage lasts until weir has given up on its producer. */
    HOLDS_FOR(_i * 15000, !has_exited(weir));
    (_i == 0 ? restart_broker : thaw_broker)();
    wait_until_consumed();
    stop_weir(weir);
    assert_each_event_once_in_topic(output, 2000);
}
END_TEST

START_TEST(copies_and_crashes_leave_each_event_in_the_output_once) {
    enum {
        EVENTS = 6000,
        KILLS = 4
    };
    const char *output = use_transactions(4);
    use_effects_table("key");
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
    wait_until_consumed();
    stop_weir(weirs[0]);
    stop_weir(weirs[1]);
    assert_each_event_once_in_topic(output, EVENTS);
    assert_each_event_once_in_table(EVENTS);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("transaction");
    add_scenario(suite, a_transaction_holds_a_finished_prefix_and_its_offset, "sanitize");
    add_scenario(suite, a_full_buffer_and_a_drain_commit_without_waiting_for_the_interval, "");
    add_scenario(suite, a_record_that_cannot_be_written_holds_only_its_own_partition, "sanitize");
    add_scenario(suite, an_evicted_instance_commits_nothing, "slow");
    add_scenario_loop(suite, an_outage_that_outlasts_the_transaction_is_waited_out, "slow", 2);
    add_scenario(suite, copies_and_crashes_leave_each_event_in_the_output_once, "slow");
    return suite;
}
