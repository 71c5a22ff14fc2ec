/* [commit] mode = at-most-once. */
#include <stdlib.h>

#include "tests/support/e2e.h"

static void use_at_most_once(int partitions) {
    create_topic(the.topic, partitions);
    configure("commit", "mode = at-most-once");
    configure("commit", "interval = 1h");
    unconfigure("retry", "attempts");
}

static int compare_positions(const void *left, const void *right) {
    const struct logged_call *a = left;
    const struct logged_call *b = right;
    return a->partition != b->partition ? a->partition - b->partition
                                        : (int)(a->offset - b->offset);
}

static void assert_nothing_started_twice(void) {
    struct logged_calls calls = all_calls();
    size_t size = calls.count * sizeof *calls.items;
    struct logged_call *sorted = memcpy(keep(malloc(size)), calls.items, size);
    qsort(sorted, calls.count, sizeof *sorted, compare_positions);
    for (size_t i = 1; i < calls.count; i++) {
        if (compare_positions(&sorted[i - 1], &sorted[i]) == 0) {
            ck_abort_msg("offset %lld started twice", (long long)sorted[i].offset);
        }
    }
}

START_TEST(nothing_starts_before_its_commit_is_acknowledged) {
    use_mock_cluster();
    use_at_most_once(1);
    enum {
        REFUSALS = 5
    };
    for (int i = 0; i < REFUSALS; i++) {
        const int16_t offset_commit = 8;
        rd_kafka_mock_push_request_errors(mock_cluster(), offset_commit, 1,
                                          RD_KAFKA_RESP_ERR_INVALID_COMMIT_OFFSET_SIZE);
    }
    PRODUCE(.value = "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 1);
    ck_assert_int_eq(metric_of(weir, "main", "commit_failures_total"), REFUSALS);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 1);
    stop_weir(weir);
}
END_TEST

START_TEST(commits_for_an_old_topic_let_nothing_of_the_new_one_start) {
    use_at_most_once(1);
    produce_many(100, "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 100);
    signal_weir(weir, SIGSTOP); /* so that it never sees the topic missing */
    delete_topic(the.topic);
    create_topic(the.topic, 1);
    produce_many(5, "");
    signal_weir(weir, SIGCONT);
    WAIT_FOR_VALUE(count_calls(), 105);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 5);
    stop_weir(weir);
}
END_TEST

START_TEST(every_kind_of_failure_is_dead_lettered_after_one_call) {
    use_at_most_once(1);
    PRODUCE(.key = "bystander", .value = "hang");
    PRODUCE(.key = "k", .value = "fail");
    PRODUCE(.key = "k", .value = "unavailable");
    PRODUCE(.key = "k", .value = "wait-for=go segv");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 4);
    raise_flag("go");
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 4);
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 4);
}
END_TEST

START_TEST(a_drain_gives_back_what_has_not_started) {
    use_at_most_once(1);
    PRODUCE(.key = "a", .value = "wait-for=go");
    PRODUCE(.key = "a", .value = "");
    PRODUCE(.key = "b", .value = "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 3);
    signal_weir(weir, SIGTERM);
    WAIT_UNTIL(has_logged(weir, "draining"));
    raise_flag("go");
    ck_assert_int_eq(exit_status_of(weir), 0);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 1);

    weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 3);
    stop_weir(weir);
    ck_assert_int_eq(lag_of(the.group, the.topic), 0);
    assert_nothing_started_twice();
}
END_TEST

START_TEST(crashes_and_rebalances_start_nothing_twice) {
    enum {
        RECORDS = 6000,
        STOPS = 4
    };
    use_at_most_once(4);
    configure("commit", "interval = 100ms");
    configure("main", "rate = 150");
    for (int i = 0; i < RECORDS; i++) {
        PRODUCE(.partition = i % 4, .key = formatted("k%d", i % 37), .value = "sleep=20");
    }
    struct instance *weirs[] = {start_weir(), start_weir()};
    for (int stop = 0; stop < STOPS; stop++) {
        WAIT_LONG_UNTIL(120, count_calls() > (stop + 1) * RECORDS / (2 * STOPS));
        (stop == 2 ? stop_weir : kill_weir)(weirs[stop % 2]);
        weirs[stop % 2] = start_weir();
    }
    WAIT_LONG_FOR_VALUE(120, lag_of(the.group, the.topic), 0);
    stop_weir(weirs[0]);
    stop_weir(weirs[1]);
    assert_nothing_started_twice();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("at-most-once");
    add_scenario(suite, nothing_starts_before_its_commit_is_acknowledged, "");
    add_scenario(suite, commits_for_an_old_topic_let_nothing_of_the_new_one_start, "");
    add_scenario(suite, every_kind_of_failure_is_dead_lettered_after_one_call, "");
    add_scenario(suite, a_drain_gives_back_what_has_not_started, "sanitize");
    add_scenario(suite, crashes_and_rebalances_start_nothing_twice, "slow");
    return suite;
}
