/* What the core does for dedup stores, emitted records and the commit modes. */
#include <string.h>

#include "core/summary.h"
#include "core/trace.h"
#include "lane/commit.h"
#include "tests/support/fake_lane.h"
#include "tests/support/suite.h"

static struct progress *progress(void) {
    return &fake.partitions[0].progress;
}

static void succeed_with_emits(struct task *task) {
    task_set_emits(task, (struct bytes){"bytes", 5});
    fake_end(task, OUTCOME_OK);
}

START_TEST(a_store_outage_opens_the_breaker_at_once_and_any_answer_ends_it) {
    fake_open(1);
    fake_read(0, "a");
    for (int i = 0; i < 20; i++) {
        fake_call(OUTCOME_OUTAGE);
        ck_assert_int_eq(fake_breaker(), BREAKER_OPEN);
        ck_assert_ptr_null(fake_start());
        fake_advance(5000);
    }
    ck_assert_int_eq(progress_oldest(progress())->attempts, 0);
    fake_call(OUTCOME_DUPLICATE);
    ck_assert_int_eq(fake_breaker(), BREAKER_RAMPING);
    ck_assert_int_eq(progress_watermark(progress()), 1);
}
END_TEST

START_TEST(a_record_whose_copy_is_running_waits_for_as_long_as_it_takes) {
    fake_open(1);
    fake_read(0, "a");
    for (int i = 0; i < 200; i++) {
        fake_call(OUTCOME_BUSY);
        ck_assert_ptr_null(fake_start());
        fake_advance(1000);
    }
    ck_assert_int_eq(progress_oldest(progress())->attempts, 0);
    ck_assert_int_eq(fake_breaker(), BREAKER_CLOSED);
}
END_TEST

START_TEST(a_dependency_can_ask_for_rest) {
    fake_open(1);
    fake_read(0, "a");
    fake_call(OUTCOME_UNAVAILABLE);
    router_defer(&fake.router, progress_oldest(progress()), 30000);
    fake_advance(29999);
    ck_assert_ptr_null(fake_start());
    fake_advance(1);
    ck_assert_ptr_nonnull(fake_start());
}
END_TEST

START_TEST(emits_hold_the_key_and_count_toward_the_buffer_until_acknowledged) {
    fake_open(1);
    fake_read(0, "a");
    fake_read(0, "a");
    int64_t bytes = fake.scheduler.buffer.used.bytes;
    succeed_with_emits(fake_start());
    ck_assert_int_eq(fake.scheduler.buffer.used.bytes, bytes + 5);
    ck_assert_ptr_null(fake_start());

    ck_assert_int_eq(fake_forward_all(), 1);
    ck_assert_int_eq(fake.scheduler.buffer.used.bytes, bytes / 2);
    ck_assert_int_eq(fake_start()->offset, 1);
}
END_TEST

/* The next owner would run it again, after later records of its key. */
START_TEST(a_keys_lag_starts_above_a_record_that_was_skipped_out_of_turn) {
    fake_open(1);
    fake_read(0, "a");
    uint64_t key = progress_oldest(progress())->order.hash;
    struct arrival arrival = {{.topic = "orders", .offset = 1, .key = {"a", 1}},
                              .leader_epoch = -1};
    struct task *task = router_admit(&fake.router, &fake.partitions[0], &arrival, FAKE_WALL_MS);
    ck_assert(router_skip(&fake.router, task));
    ck_assert_int_eq(progress_key_lag_from(progress(), key), 0);

    ck_assert_int_eq(fake_forward_all(), 1);
    ck_assert_int_eq(progress_watermark(progress()), 0);
    ck_assert_int_eq(progress_key_lag_from(progress(), key), 2);
}
END_TEST

static int64_t staged_offset(void) {
    struct checkpoint checkpoint = progress_staged_checkpoint(progress(), fake.scheduler.now_ms);
    ck_assert_uint_eq(checkpoint.finished_count, 0);
    checkpoint_clear(&checkpoint);
    return checkpoint.offset;
}

START_TEST(a_transaction_covers_the_staged_prefix) {
    fake.routing.transactional = true;
    fake.routing.retries_in_place = true;
    fake_open(1);
    fake_read(0, "a");
    fake_read(0, "b");
    fake_read(0, "a");
    struct task *first = fake_start();
    struct task *slow = fake_start();
    succeed_with_emits(first);
    fake_call(OUTCOME_OK);
    ck_assert_int_eq(fake_forward_all(), 0);
    ck_assert_int_eq(staged_offset(), 1);
    ck_assert_int_eq(progress_watermark(progress()), 0);

    router_staged_committed(&fake.router, first);
    fake_end(slow, OUTCOME_REJECTED);
    ck_assert_int_eq(staged_offset(), 3);
    router_staged_failed(&fake.router, slow, false, "refused");
    ck_assert_int_eq(staged_offset(), 1);
    fake_advance(100);
    ck_assert_int_eq(staged_offset(), 3);
    router_staged_committed(&fake.router, slow);
    ck_assert_int_eq(fake.scheduler.staged.bytes, 0);
    ck_assert_int_eq(fake.scheduler.buffer.used.bytes, 0);
}
END_TEST

static const struct {
    const char *header, *id;
} traces[] = {
    {"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "0af7651916cd43dd8448eb211c80319c"},
    {"00-0af7651916cd43dd8448eb211c80319\n-b7ad6b7169203331-01", ""},
    {"00-0af7651916cd43dd8448eb211c80319c", ""},
    {"", ""},
};

START_TEST(only_a_well_formed_trace_id_is_taken) {
    struct header header = {"TraceParent", {traces[_i].header, strlen(traces[_i].header)}};
    char id[TRACE_ID_SIZE];
    trace_id_of(&(struct record){.headers = &header, .header_count = 1}, id);
    ck_assert_str_eq(id, traces[_i].id);
}
END_TEST

/* A log that was cut has grown back to the group's offset. Only an offset that moves proves a
 * transaction, so one round takes it back, and a revoke must wait for the next. */
START_TEST(a_round_that_only_takes_the_offset_back_is_partial) {
    static struct lane_context context = {.settings.commit_mode = COMMIT_TRANSACTION};
    struct owned_set set = {.context = &context};
    struct owned_partition owned = {.set = &set, .committed.offset = 1, .in_round = true};
    struct round round;
    fake_open(0);
    scheduler_init(&context.scheduler, &fake.scheduling);
    scheduler_add_partition(&context.scheduler, &owned.partition);
    progress_read(&owned.partition.progress, 0, -1);
    struct task *task = task_new(&(struct record){.topic = "t"});
    scheduler_add(&owned.partition, task);
    partition_let_in(&owned.partition);
    task_stage(task, TO_DLQ);
    commit_init(&round, &set);

    struct checkpoint checkpoint = round.rules->checkpoint(&round, &owned);
    ck_assert_int_eq(checkpoint.offset, 0);
    round.number = 7;
    round.state = ROUND_COMMITTING;
    round.rules->take_answer(&round, &(struct commit_answer){COMMIT_DONE});
    ck_assert_int_eq(round.partial_round, 7);
    scheduler_remove_partition(&owned.partition);
    scheduler_free(&context.scheduler);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("modes");
    tcase_add_checked_fixture(cases, fake_setup, fake_teardown);
    tcase_add_test(cases, a_store_outage_opens_the_breaker_at_once_and_any_answer_ends_it);
    tcase_add_test(cases, a_record_whose_copy_is_running_waits_for_as_long_as_it_takes);
    tcase_add_test(cases, a_dependency_can_ask_for_rest);
    tcase_add_test(cases, emits_hold_the_key_and_count_toward_the_buffer_until_acknowledged);
    tcase_add_test(cases, a_keys_lag_starts_above_a_record_that_was_skipped_out_of_turn);
    tcase_add_test(cases, a_transaction_covers_the_staged_prefix);
    TCase *tracing = tcase_create("trace");
    tcase_add_loop_test(tracing, only_a_well_formed_trace_id_is_taken, 0, COUNT_OF(traces));
    tcase_add_test(cases, a_round_that_only_takes_the_offset_back_is_partial);
    Suite *suite = suite_create("modes");
    suite_add_tcase(suite, cases);
    suite_add_tcase(suite, tracing);
    return suite;
}
