/* weir pause, resume and skip. */
#include <stdlib.h>

#include "tests/support/e2e.h"

static void steer(const struct instance *weir, const char *const *arguments) {
    struct printed printed = weir_command(weir, arguments);
    ck_assert_msg(printed.exit_status == 0, "%s", printed.errors);
}

static void assert_refused(const struct instance *weir, const char *const *arguments, int status,
                           const char *cause) {
    struct printed printed = weir_command(weir, arguments);
    ck_assert_int_eq(printed.exit_status, status);
    ck_assert_msg(strstr(printed.errors, cause) != NULL, "%s", printed.errors);
}

START_TEST(a_partition_and_a_lane_pause_within_the_group) {
    create_topic(the.topic, 2);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "retry") + running_partitions(weir, "main"), 4);
    steer(weir, WORDS("pause", the.topic, "0"));
    steer(weir, WORDS("pause", "--lane", "Retry"));
    PRODUCE(.partition = 0, .value = "");
    PRODUCE(.partition = 1, .value = "fail*1");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 1), 1);
    HOLDS_FOR(500, count_calls() == 1);
    assert_refused(weir, WORDS("resume", the.retry_topic, "1"), 1, "--lane retry");

    steer(weir, WORDS("resume", "--lane", "retry"));
    WAIT_UNTIL(has_succeeded(1, 0));
    ck_assert_uint_eq(calls_on(0, 0).count, 0);
    steer(weir, WORDS("resume"));
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), 1);
    stop_weir(weir);
}
END_TEST

START_TEST(a_pause_outlasts_a_rebalance) {
    create_topic(the.topic, 2);
    configure("kafka", "partition.assignment.strategy = range");
    struct instance *weir = START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 2);
    steer(weir, WORDS("pause", the.topic, "0"));
    struct instance *visitor = START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(running_partitions(visitor, "main"), 1);
    stop_weir(visitor);
    produce_many(2, "");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 1), 1);
    HOLDS_FOR(500, count_calls() == 1);
    steer(weir, WORDS("resume", the.topic, "0"));
    WAIT_FOR_VALUE(count_succeeded(), 2);
    stop_weir(weir);
}
END_TEST

START_TEST(a_skipped_record_frees_its_key) {
    bool in_retry_lane = _i == 1;
    create_topic(the.topic, 1);
    configure("retry", "backoff = 1h");
    if (!in_retry_lane) {
        configure("retry", "topic = none");
    }
    PRODUCE(.key = "a", .value = "fail");
    PRODUCE(.key = "a", .value = "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, "main", "calls_failed_total"), 1);
    WAIT_UNTIL(!in_retry_lane || metric_of(weir, "retry", "buffered_records") == 1);
    assert_refused(weir, WORDS("skip", the.topic, "0", "1"), 1, "earlier record of its key");
    assert_refused(weir, WORDS("skip", the.topic, "0", "2"), 1, "no such unfinished record");
    assert_refused(weir, WORDS("skip", the.topic, "0", "1x"), 2, "must be a number");
    assert_refused(weir, WORDS("pause", the.topic, "7"), 1, "does not hold");

    steer(weir, WORDS("skip", the.topic, "0", "0"));
    const struct message *dead = copy_of(read_topic(the.dlq_topic), 0, 0);
    ck_assert_str_eq(header_text(dead, "weir.reason"), "skipped");
    ck_assert_str_eq(dead->value, "fail");
    WAIT_UNTIL(has_succeeded(0, 1));
    stop_weir(weir);
}
END_TEST

START_TEST(a_running_record_is_skipped_only_after_its_call) {
    create_topic(the.topic, 1);
    PRODUCE(.key = "a", .value = "wait-for=go fail");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 1);
    const char *program = BUILD_DIR "/weir";
    child_start((struct child_options){
        .arguments = WORDS(program, "skip", "-c", weir->config_path, the.topic, "0", "0"),
        .output = in_folder("skip.log")});
    WAIT_UNTIL(has_logged(weir, "skipping"));
    HOLDS_FOR(200, written_to(the.dlq_topic) == 0);
    raise_flag("go");
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
    ck_assert_int_eq(written_to(the.retry_topic), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(a_skip_that_comes_after_the_write_to_the_retry_topic_says_so) {
    create_topic(the.topic, 1);
    configure("retry", "backoff = 1h");
    configure("kafka", "linger.ms = 5000");
    PRODUCE(.key = "a", .value = "fail");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, "main", "calls_failed_total"), 1);
    struct printed printed = weir_command(weir, WORDS("skip", the.topic, "0", "0"));
    ck_assert_int_eq(printed.exit_status, 0);
    bool was_skipped =
        written_to(the.dlq_topic) == 1; /* if the machine is slower than the linger */
    ck_assert_ptr_nonnull(strstr(printed.output, was_skipped ? "Skipped" : "to the retry topic"));
}
END_TEST

START_TEST(a_record_too_big_for_the_dead_letter_topic_is_skipped_as_a_pointer) {
    enum {
        SIZE = 200000
    };
    create_topic(the.topic, 1);
    create_topic_with(the.dlq_topic, 1, WORDS("max.message.bytes=2000"));
    if (_i == 1) {
        configure("commit", "mode = transaction");
        configure("retry", "topic = none");
    }
    configure("handler", "script = reject");
    configure("kafka", "compression.type = none");
    const char *trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    PRODUCE(.key = "a", .value = keep(calloc(1, SIZE)), .value_size = SIZE,
            .headers = HEADERS(
                {.name = "traceparent", .value = formatted("00-%s-00f067aa0ba902b7-01", trace)}));
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, "weir skip"));
    ck_assert_int_eq(metric_of(weir, "main", "records_large_total"), 1);
    ck_assert(has_logged(weir, formatted("@0 trace=%s: a record of", trace)));

    steer(weir, WORDS("skip", the.topic, "0", "0"));
    const struct message *dead = copy_of(read_topic(the.dlq_topic), 0, 0);
    ck_assert_str_eq(header_text(dead, "weir.pointer"), "1");
    ck_assert_str_eq(dead->key, "a");
    ck_assert_ptr_null(dead->value);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("steering");
    add_scenario(suite, a_partition_and_a_lane_pause_within_the_group, "sanitize");
    add_scenario(suite, a_pause_outlasts_a_rebalance, "");
    add_scenario_loop(suite, a_skipped_record_frees_its_key, "sanitize", 2);
    add_scenario(suite, a_running_record_is_skipped_only_after_its_call, "");
    add_scenario_loop(suite, a_record_too_big_for_the_dead_letter_topic_is_skipped_as_a_pointer, "",
                      2);
    add_scenario(suite, a_skip_that_comes_after_the_write_to_the_retry_topic_says_so, "");
    return suite;
}
