/* Backoff, the envelope, and how long keys stay parked. */
#include <string.h>

#include "core/summary.h"
#include "tests/support/fake_lane.h"
#include "tests/support/suite.h"

static struct header text_header(const char *name, const char *value) {
    return (struct header){name, {value, value != NULL ? strlen(value) : 0}};
}

static void open_retry_lane(void) {
    fake.routing.reads_retry_topic = true;
    fake.routing.retries_in_place = true;
    fake_open(1);
}

static struct task *oldest(void) {
    return progress_oldest(&fake.partitions[0].progress);
}

static int64_t wait_ms(void) {
    return oldest()->due_ms - fake.scheduler.now_ms;
}

START_TEST(waits_follow_the_list_and_the_last_repeats) {
    static const int64_t waits_ms[] = {1000, 10000, 10000, 10000};
    fake.routing.retries_in_place = true;
    fake_open(1);
    fake_read(0, "a");
    for (size_t i = 0; i < COUNT_OF(waits_ms); i++) {
        fake_call(OUTCOME_FAILED);
        ck_assert_int_ge(wait_ms(), waits_ms[i]);
        ck_assert_int_le(wait_ms(), waits_ms[i] * 11 / 10);
        fake_advance(wait_ms() - 1);
        ck_assert_ptr_null(fake_start());
        fake_advance(1);
    }
    fake_call(OUTCOME_FAILED);
    ck_assert_int_eq(oldest()->destination, TO_DLQ);
}
END_TEST

START_TEST(attempts_and_the_wait_pass_to_the_next_owner) {
    fake.routing.retries_in_place = true;
    fake_open(2);
    fake_read(1, "a");
    fake_call(OUTCOME_FAILED);
    fake_advance(1100);
    fake_call(OUTCOME_FAILED);
    fake_advance(4000);
    struct checkpoint commit =
        progress_checkpoint(&fake.partitions[1].progress, fake.scheduler.now_ms);

    progress_start(&fake.partitions[0].progress, &commit);
    fake_read(0, "a");
    ck_assert_int_eq(oldest()->attempts, 2);
    ck_assert_int_eq(wait_ms() / 1000, 6);
}
END_TEST

START_TEST(a_forward_carries_one_bounded_envelope) {
    static const char *const expected[][2] = {
        {"weir.group", "g"},    {"weir.topic", "t"},        {"weir.partition", "0"},
        {"weir.offset", "0"},   {"weir.timestamp", "0"},    {"weir.version", "1"},
        {"weir.attempts", "1"}, {"weir.reason", "timeout"},
    };
    struct header headers[] = {text_header("weir.attempts", "4"), text_header("id", NULL),
                               text_header("weir.later", "x")};
    static char long_error[3000];
    memset(long_error, 0xff, sizeof long_error - 1);
    fake_open(1);
    fake_read_headers(headers, COUNT_OF(headers));
    router_call_ended(&fake.router, fake_start(), OUTCOME_TIMEOUT, long_error);

    struct forward forward;
    ck_assert(router_next_forward(&fake.router, FAKE_WALL_MS, &forward));
    ck_assert_uint_eq(forward.task->record.header_count, 1);
    ck_assert_uint_eq(forward.stamp.count, COUNT_OF(expected) + 2);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_str_eq(forward.stamp.headers[i].name, expected[i][0]);
        ck_assert_str_eq(forward.stamp.headers[i].value.data, expected[i][1]);
    }
    ck_assert_uint_eq(forward.stamp.headers[ENVELOPE_ERROR].value.size, RECORD_ERROR_MAX);
    ck_assert_uint_eq(strspn(forward.stamp.error, "?"), RECORD_ERROR_MAX);
    ck_assert_int_eq(strncmp(forward.stamp.headers[ENVELOPE_DUE].value.data, "1800000001", 10), 0);
}
END_TEST

static const char *const bad_numbers[] = {
    NULL, "", "-3", "99999999999999999999", "9223372036854775807999999999", "2x", " 2", "0x10",
};

START_TEST(bad_headers_count_as_absent) {
    struct header headers[] = {
        text_header("weir.topic", "orders"),
        text_header("weir.partition", bad_numbers[_i]),
        text_header("weir.offset", "7"),
        text_header("weir.attempts", "3"),
        text_header("weir.attempts", bad_numbers[_i]),
        text_header("weir.due", bad_numbers[_i]),
    };
    open_retry_lane();
    fake_read_headers(headers, COUNT_OF(headers));
    const struct task *task = fake_start();
    ck_assert_int_eq(task->attempts, 1);
    ck_assert_str_eq(task->record.topic, "t");
    ck_assert_int_eq(task->record.offset, 0);
}
END_TEST

START_TEST(no_due_time_outlasts_the_backoff) {
    struct header headers[] = {text_header("weir.attempts", "1"),
                               text_header("weir.due", "9223372036854775807")};
    open_retry_lane();
    fake_read_headers(headers, COUNT_OF(headers));
    ck_assert_int_eq(wait_ms(), 1100);
}
END_TEST

START_TEST(another_groups_record_is_passed_over) {
    struct header header = text_header("weir.group", "g2");
    open_retry_lane();
    fake_read_headers(&header, 1);
    ck_assert_ptr_null(fake_start());
    ck_assert_int_eq(progress_watermark(&fake.partitions[0].progress), 1);
}
END_TEST

static void park(const char *key) {
    fake_read(0, key);
    fake_call(OUTCOME_FAILED);
    ck_assert_int_eq(fake_forward_all(), 1);
}

START_TEST(later_records_wait_in_memory_until_they_crowd_the_buffer) {
    fake_open(1);
    park("hot");
    for (int i = 0; i < 250; i++) {
        fake_read(0, "hot");
    }
    ck_assert_int_eq(fake_forward_all(), 0);
    ck_assert_ptr_null(fake_start());

    fake_fill(0, "hot");
    ck_assert_int_eq(fake_forward_all(), 750);
    ck_assert_int_eq(fake.metrics.records_followed_total, 750);
    fake_read(0, "other");
    ck_assert_int_eq(fake_start()->offset, 1001);
}
END_TEST

/* The retry lane keeps up, but its commit is always two seconds behind a key that crowds the
 * buffer in less than one. */
START_TEST(a_hot_key_returns_while_its_traffic_goes_on) {
    fake_open(1);
    park("hot");
    int64_t ends[64] = {0};
    size_t step = 0;
    for (; fake.router.parking.keys > 0; step++) {
        ck_assert_uint_lt(step, COUNT_OF(ends));
        fake_fill(0, "hot");
        fake_forward_all();
        ends[step] = fake.retry_end;
        fake_advance(250);
        fake_retry_commit(step >= 8 ? ends[step - 8] : 0);
    }
    ck_assert_int_gt(fake.metrics.records_followed_total, 1000);
    ck_assert_int_eq(fake_start()->offset, fake.retry_end);
}
END_TEST

START_TEST(at_the_cap_a_failure_waits_with_its_watermark) {
    fake.routing.parked_keys = 1;
    fake_open(1);
    park("a");
    fake_read(0, "b");
    fake_call(OUTCOME_FAILED);
    ck_assert_int_eq(fake_forward_all(), 0);
    ck_assert_ptr_nonnull(strstr(oldest()->obstacle, "parked.keys"));

    fake_retry_commit(1);
    fake_advance(100);
    ck_assert_int_eq(fake_forward_all(), 1);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("retry");
    tcase_add_checked_fixture(cases, fake_setup, fake_teardown);
    tcase_add_test(cases, waits_follow_the_list_and_the_last_repeats);
    tcase_add_test(cases, attempts_and_the_wait_pass_to_the_next_owner);
    tcase_add_test(cases, a_forward_carries_one_bounded_envelope);
    tcase_add_loop_test(cases, bad_headers_count_as_absent, 0, COUNT_OF(bad_numbers));
    tcase_add_test(cases, no_due_time_outlasts_the_backoff);
    tcase_add_test(cases, another_groups_record_is_passed_over);
    tcase_add_test(cases, later_records_wait_in_memory_until_they_crowd_the_buffer);
    tcase_add_test(cases, a_hot_key_returns_while_its_traffic_goes_on);
    tcase_add_test(cases, at_the_cap_a_failure_waits_with_its_watermark);
    Suite *suite = suite_create("retry");
    suite_add_tcase(suite, cases);
    return suite;
}
