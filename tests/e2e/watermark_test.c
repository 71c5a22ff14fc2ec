/* The committed offset never passes unfinished work, and always reaches the end of the log. */
#include "tests/support/e2e.h"

enum {
    PARTITIONS = 8,
    RECORDS = 20000,
};

/* The commits are read first, so that the ledger cannot be behind them. */
static void assert_commits_cover_only_successes(void) {
    int64_t committed[PARTITIONS];
    for (int partition = 0; partition < PARTITIONS; partition++) {
        committed[partition] = committed_offset(the.group, the.topic, partition);
    }
    static bool succeeded[PARTITIONS][RECORDS / PARTITIONS + 1];
    struct logged_calls calls = all_calls();
    for (size_t i = 0; i < calls.count; i++) {
        const struct logged_call *call = &calls.items[i];
        succeeded[call->partition][call->offset] |= call->verdict == WEIR_OK;
    }
    for (int partition = 0; partition < PARTITIONS; partition++) {
        int64_t watermark = 0;
        while (succeeded[partition][watermark]) {
            watermark++;
        }
        ck_assert_int_le(committed[partition], watermark);
    }
}

static bool is_safely_committed(void) {
    assert_commits_cover_only_successes();
    return all_is_committed();
}

static void join_while_buffers_are_full(const char *assignor, int records) {
    create_topic(the.topic, PARTITIONS);
    produce_many(records, "wait-for=go sleep=20");
    configure("kafka", "partition.assignment.strategy = %s", assignor);
    configure("main", "workers = 4");
    configure("main", "revoke.drain = 100ms");
    configure("main", "buffer.records = %d", records / 10);
    struct instance *first = start_weir();
    WAIT_UNTIL(metric_of(first, "main", "buffered_records") >= records / 10 * 3 / 4 &&
               running_partitions(first, "main") == PARTITIONS);
    for (int partition = 0; partition < PARTITIONS; partition++) {
        WAIT_UNTIL(number_in(partition_status(first, the.topic, partition), "unfinished") > 0);
    }

    /* A short backlog would be gone before the second joins, unless it waits. */
    if (records == RECORDS) {
        raise_flag("go");
    }
    struct instance *second = start_weir();
    WAIT_FOR_VALUE(running_partitions(second, "main"), PARTITIONS / 2);
    raise_flag("go");
    WAIT_LONG_UNTIL(240, is_safely_committed());

    ck_assert_int_eq(count_succeeded(), records);
    ck_assert_int_gt(metric_of(second, "main", "records_handled_total"), 0);
    /* What was dropped at the revocation was read twice, and never forwarded. */
    ck_assert_int_gt(metric_of(first, "main", "records_consumed_total") +
                         metric_of(second, "main", "records_consumed_total"),
                     records);
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);
    stop_weir(first);
    stop_weir(second);
}

START_TEST(a_rebalance_drops_buffered_work_without_finishing_it) {
    join_while_buffers_are_full(_i == 0 ? "cooperative-sticky" : "range", RECORDS / 25);
}
END_TEST

START_TEST(a_rebalance_at_size_loses_nothing) {
    join_while_buffers_are_full("cooperative-sticky", RECORDS);
}
END_TEST

START_TEST(back_pressure_outlasts_the_poll_interval) {
    create_topic(the.topic, 2);
    produce_many(2000, "wait-for=go");
    configure("kafka", "max.poll.interval.ms = 6000");
    configure("main", "buffer.records = 50");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 8);
    int64_t rebalances = metric_of(weir, "main", "rebalances_total");

    HOLDS_FOR(9000, stable_members(the.group) == 1);
    ck_assert_int_le(metric_of(weir, "main", "buffered_records"), 50);
    ck_assert_int_eq(lag_of(the.group, the.topic), 2000);

    raise_flag("go");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), 2000);
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), rebalances);
    stop_weir(weir);
}
END_TEST

static void write_transaction(const char *value, void (*end)(void)) {
    begin_transaction();
    for (int i = 0; i < 5; i++) {
        PRODUCE(.value = value);
    }
    end();
}

START_TEST(lag_reaches_zero_across_transaction_markers) {
    create_topic(the.topic, 1);
    write_transaction("as=committed", commit_transaction);
    write_transaction("as=aborted", abort_transaction);
    write_transaction("as=committed", commit_transaction);
    struct instance *weir = start_weir();

    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 3 * (5 + 1));
    ck_assert_int_eq(lag_of(the.group, the.topic), 0);

    /* Now the log grows by nothing that the handler may see. */
    write_transaction("as=aborted", abort_transaction);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 4 * (5 + 1));
    stop_weir(weir);

    struct logged_calls calls = all_calls();
    ck_assert_uint_eq(calls.count, 10);
    for (size_t i = 0; i < calls.count; i++) {
        ck_assert_str_eq(calls.items[i].label, "committed");
    }
}
END_TEST

/* The cleaner leaves the newest segment alone, and only a write starts another. */
static bool is_compacted(void) {
    PRODUCE(.key = "tick", .value = "");
    struct messages left = read_topic(the.topic);
    return left.items[2].offset == 99;
}

START_TEST(lag_reaches_zero_across_compacted_gaps) {
    create_topic_with(
        the.topic, 1,
        WORDS("cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0"));
    for (int i = 0; i < 100; i++) {
        PRODUCE(.key = i == 0 ? "first" : i == 50 ? "middle" : "rewritten", .value = "");
    }
    WAIT_UNTIL(is_compacted());
    struct instance *weir = start_weir();

    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    ck_assert(has_succeeded(0, 0) && has_succeeded(0, 50) && has_succeeded(0, 99));
    ck_assert_uint_eq(calls_on(0, 1).count, 0);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("watermark");
    add_scenario_loop(suite, a_rebalance_drops_buffered_work_without_finishing_it, "sanitize", 2);
    add_scenario(suite, a_rebalance_at_size_loses_nothing, "slow");
    add_scenario(suite, back_pressure_outlasts_the_poll_interval, "slow");
    add_scenario(suite, lag_reaches_zero_across_transaction_markers, "sanitize");
    add_scenario(suite, lag_reaches_zero_across_compacted_gaps, "");
    return suite;
}
