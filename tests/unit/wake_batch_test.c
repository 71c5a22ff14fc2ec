/* How many jobs the parent lets a worker keep to itself, and when it takes that back. */
#include "pool/wake_batch.h"

#include "tests/support/suite.h"

static struct shared shared;
static struct wake_batch wake_batch;
static int collections;

static void collect(struct wake_batch *unused) {
    (void)unused;
    collections++;
}

static void set_up(void) {
    ck_assert_int_eq(shared_create(&shared, 1, INT64_MAX), 0);
    wake_batch_init(&wake_batch, EV_DEFAULT, &shared, collect);
}

static uint32_t size_after(int calls, int64_t took_us) {
    for (int i = 0; i < calls; i++) {
        wake_batch_note_call(&wake_batch, took_us);
    }
    wake_batch_publish(&wake_batch);
    return shared.ring->wake_batch;
}

START_TEST(a_wake_batch_is_a_tenth_of_a_millisecond_of_calls) {
    ck_assert_uint_eq(size_after(1000, 0), 0);
    ck_assert(!ev_is_active(&wake_batch.silence));
    ck_assert_uint_eq(size_after(20000, 10), 9);
    ck_assert_uint_eq(size_after(20000, 1), 90);
    ck_assert_uint_eq(size_after(20000, 100), 0);
}

START_TEST(one_long_call_ends_it_for_a_while) {
    ck_assert_uint_gt(size_after(20000, 1), 0);
    ck_assert_uint_eq(size_after(1, INT64_MAX), 0);
    ck_assert_uint_eq(size_after(20000, 1), 90);
}

START_TEST(lulls_end_it_although_no_call_returns) {
    uint32_t size = size_after(20000, 1);
    for (int lulls = 1; size > 0; lulls++) {
        shared.flags->sleepers = shared.flags->spinning = 1;
        shared.flags->waking = 0;
        ev_run(EV_DEFAULT, 0);
        ck_assert_int_eq(collections, lulls);
        ck_assert_uint_eq(shared.ring->wake_batch, 0);
        ck_assert_uint_eq(shared.flags->waking, 1);
        uint32_t next = size_after(0, 0);
        ck_assert_uint_eq(next, size / 2);
        size = next;
    }
    ck_assert_int_eq(collections, 7);
}

START_TEST(a_host_without_jobs_has_no_silence) {
    size_after(20000, 1);
    wake_batch_idle(&wake_batch);
    wake_batch_note_wakeup(&wake_batch);
    ev_run(EV_DEFAULT, 0);
    ck_assert_int_eq(collections, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("wake batch");
    TCase *tests = tcase_create("wake batch");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, a_wake_batch_is_a_tenth_of_a_millisecond_of_calls);
    tcase_add_test(tests, one_long_call_ends_it_for_a_while);
    tcase_add_test(tests, lulls_end_it_although_no_call_returns);
    tcase_add_test(tests, a_host_without_jobs_has_no_silence);
    suite_add_tcase(suite, tests);
    return suite;
}
