/* Neither a record's timestamp nor the wall clock decides how long anything waits. */
#include <inttypes.h>

#include "tests/support/e2e.h"

#define HOUR_MS INT64_C(3600000)
#define DAY_MS (24 * HOUR_MS)

static void assert_stamped_since(const struct message *copy, int64_t since_ms,
                                 int64_t original_ms) {
    ck_assert_int_eq(header_number(copy, "weir.timestamp"), original_ms);
    ck_assert_int_ge(copy->timestamp_ms, since_ms);
    ck_assert_int_le(copy->timestamp_ms, clock_wall_ms());
}

START_TEST(copies_carry_the_forwarding_time) {
    const int64_t began_ms = clock_wall_ms();
    const int64_t stamps_ms[] = {1, began_ms - 8 * DAY_MS, began_ms + DAY_MS};
    create_topic_with(the.topic, 1,
                      WORDS("retention.ms=-1", "message.timestamp.after.max.ms=999999999"));
    for (size_t i = 0; i < COUNT_OF(stamps_ms); i++) {
        PRODUCE(.value = "fail", .timestamp_ms = stamps_ms[i]);
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);

    struct messages retries = read_topic(the.retry_topic), dead = read_topic(the.dlq_topic);
    for (int offset = 0; offset < (int)COUNT_OF(stamps_ms); offset++) {
        const struct message *retry = copy_of(retries, 0, offset);
        assert_stamped_since(retry, began_ms, stamps_ms[offset]);
        assert_stamped_since(copy_of(dead, 0, offset), began_ms, stamps_ms[offset]);
        /* The backoff is 100 ms, and jitter adds up to a tenth. */
        ck_assert_int_ge(header_number(retry, "weir.due"), began_ms + 100);
        ck_assert_int_le(header_number(retry, "weir.due"), retry->timestamp_ms + 110);

        struct logged_calls calls = calls_on(0, offset);
        ck_assert_uint_eq(calls.count, 3);
        ck_assert_int_eq(calls.items[2].timestamp_ms, stamps_ms[offset]);
    }
}
END_TEST

START_TEST(a_due_time_years_ahead_waits_only_the_backoff) {
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    const char *due = formatted("%" PRId64, clock_wall_ms() + 5 * 365 * DAY_MS);
    PRODUCE(.topic = the.retry_topic, .key = "a", .value = "",
            .headers =
                HEADERS({"weir.version", "1", 0}, {"weir.group", the.group, 0},
                        {"weir.topic", the.topic, 0}, {"weir.partition", "0", 0},
                        {"weir.offset", "41", 0}, {"weir.attempts", "1", 0}, {"weir.due", due, 0}));
    /* Waiting for the longest backoff, not this attempt's, would be too long as well. */
    configure("retry", "backoff = 100ms, 1h");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 41));
    ck_assert_int_eq(calls_on(0, 41).items[0].attempt, 2);
    stop_weir(weir);
}
END_TEST

START_TEST(a_step_of_the_wall_clock_moves_no_deadline_or_backoff) {
    const int64_t step_ms = _i == 0 ? HOUR_MS : -HOUR_MS;
    create_topic(the.topic, 1);
    configure("main", "deadline = 3s");
    configure("retry", "backoff = 100ms, 3s");
    const char *shim = test_plugin("clock_step");
    struct instance *weir =
        START_WEIR(.environment = WORDS(formatted("LD_PRELOAD=%s", shim),
                                        formatted("CLOCK_STEP_FLAG=%s", in_folder("step")),
                                        formatted("CLOCK_STEP_SECONDS=%" PRId64, step_ms / 1000)));

    /* The step comes while one record waits for its third attempt and another is running. */
    PRODUCE(.value = "fail*2");
    WAIT_FOR_VALUE(count_verdicts(WEIR_RETRY), 2);
    PRODUCE(.value = "wait-for=never*1");
    WAIT_UNTIL(calls_on(0, 1).count > 0);
    raise_flag("step");
    PRODUCE(.value = "fail*1");
    WAIT_FOR_VALUE(count_succeeded(), 3);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(metric_of(weir, "main", "assignments_lost_total"), 0);
    stop_weir(weir);

    const struct logged_call *waited = calls_on(0, 0).items, *cancelled = calls_on(0, 1).items;
    ck_assert_int_ge(waited[2].started_us - waited[1].ended_us, 2900000);
    ck_assert_int_eq(cancelled->cancel_reason, WEIR_CANCEL_DEADLINE);
    ck_assert_int_ge(cancelled->ended_us - cancelled->started_us, 2000000);

    /* weir did see the step. */
    const struct message *copy = copy_of(read_topic(the.retry_topic), 0, 2);
    ck_assert_int_lt(llabs(header_number(copy, "weir.due") - clock_wall_ms() - step_ms),
                     HOUR_MS / 4);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("clock");
    add_scenario(suite, copies_carry_the_forwarding_time, "");
    add_scenario(suite, a_due_time_years_ahead_waits_only_the_backoff, "");
    add_scenario_loop(suite, a_step_of_the_wall_clock_moves_no_deadline_or_backoff, "slow", 2);
    return suite;
}
