/* The scheduler starts no calls whose emits there would be no room for, and never deadlocks. */
#include "core/emits.h"
#include "tests/support/fake_lane.h"
#include "tests/support/suite.h"

enum {
    LIMIT = 500000,
    EMIT_BYTES = 100000,
};

static void open_lane(int partitions, bool transactional) {
    fake.scheduling.buffer = (struct load){1000, 2 * (int64_t)LIMIT};
    fake.routing.transactional = transactional;
    fake.routing.retries_in_place = transactional;
    fake_open(partitions);
}

static void read_many(int partition, const char *key, int count) {
    for (int i = 0; i < count; i++) {
        fake_read(partition, key);
    }
}

static void succeed_emitting(struct task *task, int count, size_t size) {
    static const char zeros[LIMIT];
    struct emits_builder builder = {0};
    struct error error;
    for (int i = 0; i < count; i++) {
        struct emit emit = {.topic = "out", .value = {zeros, size}};
        ck_assert_int_eq(emits_add(&builder, &emit, &error), 0);
    }
    task_set_emits(task, emits_bytes(&builder));
    emits_free(&builder);
    fake_end(task, OUTCOME_OK);
}

static int run_all_that_may(void) {
    int count = 0;
    for (struct task *task; (task = fake_start()) != NULL; count++) {
        succeed_emitting(task, 1, EMIT_BYTES);
    }
    return count;
}

static void commit_staged(int partition) {
    for (struct task *task;
         (task = progress_oldest(&fake.partitions[partition].progress)) != NULL &&
         task->state == TASK_STAGED;) {
        router_staged_committed(&fake.router, task);
    }
}

START_TEST(calls_go_on_once_emits_are_acknowledged) {
    open_lane(1, false);
    read_many(0, NULL, 100);
    for (int round = 0; round < 3; round++) {
        ck_assert_int_eq(run_all_that_may(), LIMIT / EMIT_BYTES);
        ck_assert_int_eq(scheduler_next_ms(&fake.scheduler), NEVER);
        ck_assert_int_eq(fake_forward_all(), LIMIT / EMIT_BYTES);
    }
    ck_assert_int_eq(fake.scheduler.emitted.used.bytes, 0);
}
END_TEST

START_TEST(tiny_emits_count_with_their_bookkeeping) {
    open_lane(1, false);
    read_many(0, NULL, 2);
    succeed_emitting(fake_start(), 2000, 1);
    ck_assert_ptr_null(fake_start());
}
END_TEST

START_TEST(a_partition_without_emits_goes_on_beside_one_that_has_filled_the_limit) {
    open_lane(2, false);
    read_many(0, NULL, 10);
    succeed_emitting(fake_start(), 1, LIMIT);
    read_many(1, NULL, 10);
    for (int i = 0; i < 10; i++) {
        struct task *task = fake_start();
        ck_assert_ptr_eq(task->partition, &fake.partitions[1]);
        ck_assert_ptr_null(fake_start());
        fake_end(task, OUTCOME_OK);
    }
}
END_TEST

START_TEST(the_records_that_a_transaction_awaits_run_beyond_the_limit) {
    open_lane(1, true);
    read_many(0, "slow", 20);
    read_many(0, NULL, 20);
    struct task *oldest = fake_start();
    ck_assert_int_eq(run_all_that_may(), LIMIT / EMIT_BYTES);
    fake_end(oldest, OUTCOME_VOID);

    for (int round = 0; progress_oldest(&fake.partitions[0].progress) != NULL; round++) {
        ck_assert_int_lt(round, 20);
        ck_assert_int_gt(run_all_that_may(), 0);
        ck_assert_int_le(fake.scheduler.emitted.used.bytes, LIMIT + LIMIT / 2 + 2 * EMIT_BYTES);
        commit_staged(0);
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("emit limit");
    tcase_add_checked_fixture(cases, fake_setup, fake_teardown);
    tcase_add_test(cases, calls_go_on_once_emits_are_acknowledged);
    tcase_add_test(cases, tiny_emits_count_with_their_bookkeeping);
    tcase_add_test(cases, a_partition_without_emits_goes_on_beside_one_that_has_filled_the_limit);
    tcase_add_test(cases, the_records_that_a_transaction_awaits_run_beyond_the_limit);
    Suite *suite = suite_create("emit limit");
    suite_add_tcase(suite, cases);
    return suite;
}
