/* In at-most-once mode, an orderly end gives back every record that has not started. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

enum {
    OFFSET_COMMIT_REQUEST = 8
};

static void use_at_most_once(int partitions) {
    create_topic(the.topic, partitions);
    configure("commit", "mode = at-most-once");
    configure("commit", "interval = 1h");
    unconfigure("retry", "attempts");
}

static void assert_each_started_once(int records) {
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    WAIT_FOR_VALUE(count_calls(), records);
    assert_nothing_lost();
}

static void finish_with_another_instance(int records) {
    struct instance *weir = start_weir();
    assert_each_started_once(records);
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), records);
}

static void refuse_commits(int count, rd_kafka_resp_err_t code) {
    for (int i = 0; i < count; i++) {
        rd_kafka_mock_push_request_errors(mock_cluster(), OFFSET_COMMIT_REQUEST, 1, code);
    }
}

/* The commit passes the second record, which waits for the first. */
static void produce_one_that_waits(int partition, const char *first) {
    PRODUCE(.partition = partition, .key = "a", .value = first);
    PRODUCE(.partition = partition, .key = "a", .value = "");
    PRODUCE(.partition = partition, .key = "b", .value = "");
}

START_TEST(a_stop_waits_for_the_commit_in_flight_and_takes_it_back) {
    use_mock_cluster();
    use_at_most_once(1);
    PRODUCE(.value = "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, "main", "records_handled_total"), 1);
    rd_kafka_mock_broker_push_request_error_rtts(mock_cluster(), 1, OFFSET_COMMIT_REQUEST, 1,
                                                 RD_KAFKA_RESP_ERR_NO_ERROR, 1000);
    PRODUCE(.value = "");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 2);
    stop_weir(weir);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), count_calls());
}
END_TEST

START_TEST(a_call_that_is_killed_is_dead_lettered_and_the_rest_given_back) {
    use_at_most_once(1);
    configure("main", "drain = 300ms");
    produce_one_that_waits(0, "hang");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2);
    stop_weir(weir);
    ck_assert_int_eq(written_to(the.dlq_topic), 1);
    finish_with_another_instance(3);
}
END_TEST

START_TEST(a_dead_letter_that_cannot_be_written_is_the_only_loss_and_is_reported) {
    use_at_most_once(1);
    create_topic_with(the.dlq_topic, 1, WORDS("max.message.bytes=100"));
    configure("main", "drain = 300ms");
    produce_one_that_waits(0, "fail");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2);
    WAIT_UNTIL(metric_of(weir, "main", "forward_failures_total") > 0);
    signal_weir(weir, SIGTERM);
    int status = exit_status_of(weir);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 1);
    ck_assert_int_eq(status, 1);
    ck_assert(has_logged(weir, "records lost: 1 that ran"));

    weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 1));
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 3);
}
END_TEST

START_TEST(a_last_commit_that_cannot_be_made_is_reported_as_a_loss) {
    use_mock_cluster();
    use_at_most_once(1);
    create_topic(the.dlq_topic, 1);
    configure("main", "drain = 300ms");
    produce_one_that_waits(0, "wait-for=go");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2);
    refuse_commits(200, RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS);
    signal_weir(weir, SIGTERM);
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert(has_logged(weir, "records lost: up to 1 that had not started"));
    ck_assert(!has_logged(weir, "repeat"));
}
END_TEST

START_TEST(a_pause_gives_back_at_once) {
    use_at_most_once(1);
    produce_one_that_waits(0, "wait-for=go");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2);
    ck_assert_int_eq(weir_command(weir, WORDS("pause")).exit_status, 0);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    raise_flag("go");
    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
    assert_each_started_once(3);
    stop_weir(weir);
}
END_TEST

static bool has_handled_every_other(struct instance *weir, int at_least) {
    json_t *metrics = json_object_get(lane_status(weir, "main"), "metrics");
    int64_t handled = number_in(metrics, "records_handled_total");
    return handled >= at_least && handled == number_in(metrics, "records_consumed_total") / 2;
}

START_TEST(no_more_is_passed_than_the_metadata_can_give_back) {
    enum {
        RECORDS = 6000
    };
    use_at_most_once(1);
    configure("main", "drain = 300ms");
    configure("main", "workers = 64");
    configure("main", "buffer.records = 2500");
    for (int i = 0; i < RECORDS; i++) {
        PRODUCE(.key = i % 2 == 0 ? "slow" : NULL, .value = i == 0 ? "wait-for=go" : "");
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_handled_every_other(weir, 1500));
    stop_weir(weir);
    configure("main", "ordering = none");
    finish_with_another_instance(RECORDS);
}
END_TEST

START_TEST(a_refused_commit_is_repeated_before_the_partition_moves) {
    use_mock_cluster();
    if (!use_protocol(PROTOCOL_CONSUMER)) {
        return;
    }
    use_at_most_once(2);
    create_topic(the.dlq_topic, 1);
    configure("main", "revoke.drain = 10ms");
    produce_one_that_waits(0, "wait-for=go");
    produce_one_that_waits(1, "wait-for=go");
    struct instance *first = start_weir();
    WAIT_FOR_VALUE(count_calls(), 4);
    refuse_commits(6, RD_KAFKA_RESP_ERR_STALE_MEMBER_EPOCH);
    struct instance *second = start_weir();
    wait_for_shares("main", 2, MEMBERS(first, second));
    raise_flag("go");
    assert_each_started_once(6);
    stop_weir(first);
    stop_weir(second);
}
END_TEST

static int fed;

/* Writes a few more records, so that an instance that keeps up always has a commit in flight. */
static bool feed(void) {
    for (int i = 0; i < 8; i++, fed++) {
        PRODUCE(.partition = fed % 4, .key = formatted("k%d", fed % 37), .value = "");
    }
    flush_produced();
    return true;
}

static void stop_while_feeding(struct instance *weir) {
    WAIT_UNTIL(feed() && running_partitions(weir, "main") > 0 && count_calls() > fed - 50);
    feed();
    signal_weir(weir, SIGTERM);
    WAIT_UNTIL(feed() && has_exited(weir));
    ck_assert_int_eq(exit_status_of(weir), 0);
}

START_TEST(restarts_and_hand_overs_under_load_lose_nothing) {
    if (!use_protocol(_i)) {
        return;
    }
    use_at_most_once(4);
    struct instance *weir = start_weir();
    for (int i = 0; i < 6; i++) {
        WAIT_UNTIL(feed() && running_partitions(weir, "main") == 4);
        struct instance *next = i % 2 == 0 ? start_weir() : NULL;
        WAIT_UNTIL(feed() && (next == NULL || running_partitions(next, "main") == 2));
        stop_while_feeding(weir);
        weir = next != NULL ? next : start_weir();
    }
    assert_each_started_once(fed);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("giving back");
    add_scenario(suite, a_stop_waits_for_the_commit_in_flight_and_takes_it_back, "");
    add_scenario(suite, a_call_that_is_killed_is_dead_lettered_and_the_rest_given_back, "sanitize");
    add_scenario(suite, a_dead_letter_that_cannot_be_written_is_the_only_loss_and_is_reported, "");
    add_scenario(suite, a_last_commit_that_cannot_be_made_is_reported_as_a_loss, "slow");
    add_scenario(suite, a_pause_gives_back_at_once, "");
    add_scenario(suite, no_more_is_passed_than_the_metadata_can_give_back, "slow");
    add_scenario(suite, a_refused_commit_is_repeated_before_the_partition_moves, "slow");
    add_scenario_loop(suite, restarts_and_hand_overs_under_load_lose_nothing, "slow",
                      PROTOCOL_RANGE + 1);
    return suite;
}
