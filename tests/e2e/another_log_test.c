/* A log that is not the one that the commit spoke of: truncated, created again, or a mirror. */
#include <signal.h>

#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/segments.h"

/* They end a batch, so the log can be cut after them. */
static void write_records(int partition, int count, const char *value) {
    for (int i = 0; i < count; i++) {
        PRODUCE(.partition = partition, .value = value);
    }
    flush_produced();
}

static int calls_labelled(int partition, const char *label) {
    struct logged_calls calls = all_calls();
    int count = 0;
    for (size_t i = 0; i < calls.count; i++) {
        count += calls.items[i].partition == partition && strcmp(calls.items[i].label, label) == 0;
    }
    return count;
}

static void stop_broker(void) {
    close_producer();
    close_admin();
    kill_broker();
}

static const struct {
    enum protocol protocol;
    const char *mode;
} setups[] = {
    {PROTOCOL_COOPERATIVE, "watermark"},
    {PROTOCOL_CONSUMER, "at-most-once"},
    {PROTOCOL_RANGE, "transaction"},
};

/* The new log ends after the commit, before it and at it. The last partition is not cut. */
START_TEST(records_written_after_a_truncation_all_run) {
    static const int new_records[] = {70, 20, 50, 5};
    if (!use_topic_ids() || !use_protocol(setups[_i].protocol)) {
        return;
    }
    use_private_broker();
    configure("commit", "mode = %s", setups[_i].mode);
    configure("retry", "topic = none");
    configure("retry", "attempts = 1");
    create_topic(the.topic, COUNT_OF(new_records));
    for (int i = 0; i < 8; i++) {
        write_records(i / 2, 50, "as=old");
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    stop_weir(weir);

    stop_broker();
    for (int partition = 0; partition < 3; partition++) {
        cut_log(the.topic, partition, 50);
    }
    restart_broker();
    for (int partition = 0; partition < 4; partition++) {
        write_records(partition, new_records[partition], "as=new");
    }
    weir = start_weir();
    for (int partition = 0; partition < 4; partition++) {
        WAIT_FOR_VALUE(calls_labelled(partition, "new"), new_records[partition]);
        WAIT_FOR_VALUE(committed_offset(the.group, the.topic, partition),
                       end_offset(the.topic, partition));
        ck_assert_int_eq(calls_labelled(partition, "old"), 100);
    }
    ck_assert_int_eq(metric_of(weir, "main", "offset_resets_total"), 3);
    ck_assert_int_eq(times_logged(weir, "the log went back from 100 to 50"), 3);
    stop_weir(weir);

    write_records(2, 1, "as=last");
    start_weir();
    WAIT_FOR_VALUE(calls_labelled(2, "last"), 1);
    ck_assert_int_eq(calls_labelled(2, "new"), 50);
}

/* The second partition has a new leader epoch too, but is not cut. */
START_TEST(finished_ranges_hold_only_for_the_records_that_they_were_written_for) {
    if (!use_topic_ids()) {
        return;
    }
    use_private_broker();
    configure("main", "drain = 200ms");
    create_topic(the.topic, 2);
    for (int partition = 0; partition < 2; partition++) {
        write_records(partition, 10, "as=old");
        write_records(partition, 1, "as=held wait-for=go");
        write_records(partition, 39, "as=old");
        write_records(partition, 50, "as=old");
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 198);
    stop_weir(weir);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 10);

    stop_broker();
    cut_log(the.topic, 0, 50);
    restart_broker();
    write_records(0, 70, "as=new");
    write_records(1, 70, "as=new");
    raise_flag("go");
    weir = start_weir();
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    for (int partition = 0; partition < 2; partition++) {
        ck_assert_int_eq(calls_labelled(partition, "new"), 70);
        ck_assert_int_eq(calls_labelled(partition, "old"), 99);
    }
    ck_assert_int_eq(times_logged(weir, "the log was truncated: from offset 50"), 1);
    ck_assert_int_eq(metric_of(weir, "main", "offset_resets_total"), 1);
}

/* The library has fetched up to 100, and the lane has read up to 10. Only the first partition gets
 * new records. */
START_TEST(a_truncation_ahead_of_a_running_lane_skips_nothing_below_it) {
    if (!use_topic_ids()) {
        return;
    }
    use_private_broker();
    configure("kafka", "session.timeout.ms = 120000");
    create_topic(the.topic, 2);
    write_records(0, 10, "as=old");
    write_records(1, 10, "as=old");
    struct instance *weir = START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    ck_assert_int_eq(weir_command(weir, WORDS("pause")).exit_status, 0);
    for (int partition = 0; partition < 2; partition++) {
        write_records(partition, 40, "as=old");
        write_records(partition, 50, "as=lost");
        WAIT_FOR_VALUE(number_in(partition_status(weir, the.topic, partition), "end"), 100);
    }

    stop_broker();
    cut_log(the.topic, 0, 50);
    cut_log(the.topic, 1, 50);
    restart_broker();
    write_records(0, 20, "as=new");
    WAIT_FOR_VALUE(number_in(partition_status(weir, the.topic, 0), "end"), 70);
    WAIT_FOR_VALUE(number_in(partition_status(weir, the.topic, 1), "end"), 50);
    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    ck_assert_int_eq(calls_labelled(0, "old"), 50);
    ck_assert_int_eq(calls_labelled(0, "new"), 20);
    ck_assert_int_eq(calls_labelled(1, "old"), 50);
}

/* The retry lane has committed past the cut, and is away while the log grows again. */
START_TEST(a_truncated_retry_topic_neither_strands_a_key_nor_frees_one_early) {
    if (!use_topic_ids()) {
        return;
    }
    use_private_broker();
    configure("kafka", "session.timeout.ms = 120000");
    create_topic(the.topic, 1);
    struct instance *weir = START_WEIR(.lane = "main");
    struct instance *retries = START_WEIR(.lane = "retry");
    write_records(0, 5, "fail*1");
    WAIT_UNTIL(all_is_committed());
    stop_weir(retries);
    PRODUCE(.key = "lost", .value = "fail*1");
    PRODUCE(.key = "lost", .value = "");
    WAIT_FOR_VALUE(end_offset(the.retry_topic, 0), 6);
    HOLDS_FOR(2500, calls_on(0, 6).count == 0);

    stop_broker();
    cut_log(the.retry_topic, 0, 0);
    restart_broker();
    WAIT_UNTIL(has_logged(weir, "1 parked keys go on without theirs"));
    PRODUCE(.key = "new", .value = "fail*1");
    PRODUCE(.key = "new", .value = "");
    WAIT_FOR_VALUE(end_offset(the.retry_topic, 0), 1);
    HOLDS_FOR(1000, calls_on(0, 8).count == 0);
    START_WEIR(.lane = "retry");
    WAIT_UNTIL(has_succeeded(0, 6) && has_succeeded(0, 7) && has_succeeded(0, 8));
}

static void create_again(const char *topic) {
    close_producer();
    close_admin();
    delete_topic(topic);
    create_topic(topic, 1);
}

START_TEST(a_new_topic_with_a_lower_leader_epoch_is_read) {
    if (!use_topic_ids() || !use_protocol(_i)) {
        return;
    }
    use_private_broker();
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    stop_broker();
    restart_broker();
    write_records(0, 100, "as=old fail*1");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());

    signal_weir(weir, SIGSTOP); /* so that it never sees them missing */
    create_again(the.topic);
    create_again(the.retry_topic);
    write_records(0, 199, "as=new");
    write_records(0, 1, "as=retried fail*1");
    signal_weir(weir, SIGCONT);
    WAIT_FOR_VALUE(calls_labelled(0, "new"), 199);
    WAIT_FOR_VALUE(calls_labelled(0, "retried"), 2);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(calls_labelled(0, "new"), 199);
    stop_weir(weir);
}

/* The second partition's commit has ranges, which were not translated with its offset. */
START_TEST(a_commit_that_was_copied_to_a_mirror_is_trusted_for_its_offset) {
    configure("main", "drain = 200ms");
    create_topic(the.topic, 2);
    write_records(0, 30, "as=old");
    write_records(1, 10, "as=old");
    write_records(1, 1, "wait-for=never");
    write_records(1, 19, "as=old");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 59);
    stop_weir(weir);
    const char *metadata[] = {committed_metadata(the.group, the.topic, 0),
                              committed_metadata(the.group, the.topic, 1)};

    close_producer();
    close_admin();
    use_private_broker();
    create_topic(the.topic, 2);
    write_records(0, 35, "as=mirrored");
    write_records(1, 35, "as=mirrored");
    set_committed(the.group, the.topic, 0, 30, metadata[0]);
    set_committed(the.group, the.topic, 1, 10, metadata[1]);
    weir = start_weir();
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    ck_assert_int_eq(calls_labelled(0, "mirrored"), 5);
    ck_assert_int_eq(calls_labelled(1, "mirrored"), 25);
    ck_assert_int_eq(metric_of(weir, "main", "offset_resets_total"), 0);
}

START_TEST(a_stored_commit_of_version_2_counts_whole) {
    char *metadata = keep(file_contents("tests/fixtures/v2/commit-metadata", 0));
    metadata[strcspn(metadata, "\n")] = '\0';
    configure("retry", "attempts = 5");
    create_topic(the.topic, 1);
    write_records(0, 101, "");
    set_committed(the.group, the.topic, 0, 10, metadata);
    start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), 3);
    ck_assert(has_succeeded(0, 10) && has_succeeded(0, 100));
    ck_assert_int_eq(calls_on(0, 50).items[0].attempt, 4);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("another log");
    add_scenario_loop(suite, records_written_after_a_truncation_all_run, "slow", COUNT_OF(setups));
    add_scenario(suite, finished_ranges_hold_only_for_the_records_that_they_were_written_for,
                 "slow");
    add_scenario(suite, a_truncation_ahead_of_a_running_lane_skips_nothing_below_it, "slow");
    add_scenario(suite, a_truncated_retry_topic_neither_strands_a_key_nor_frees_one_early, "slow");
    add_scenario_loop(suite, a_new_topic_with_a_lower_leader_epoch_is_read, "slow", 2);
    add_scenario(suite, a_commit_that_was_copied_to_a_mirror_is_trusted_for_its_offset, "slow");
    add_scenario(suite, a_stored_commit_of_version_2_counts_whole, "sanitize");
    return suite;
}
