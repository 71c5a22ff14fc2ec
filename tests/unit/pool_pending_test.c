/* Calls that go on after their handler has returned, and requests that are overdue. */
#include <weir.h>

#include "core/identity.h"
#include "pool/internal.h"
#include "tests/support/pool_rig.h"

static struct test_job *tasks[256];

#define SUBMIT(...)                                                                                \
    rig_submit_together((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})),  \
                        tasks)

static void start(int64_t workers, int64_t batch) {
    rig.config.plugin = RIG_PLUGIN("pending");
    rig.lane->workers = workers;
    rig.lane->group = "shop";
    rig.config.batch = batch;
    rig_start();
}

/* The pool then treats the plugin's calls as requests. */
static void start_as_http(int64_t workers, int64_t batch, int64_t deadline_ms) {
    rig.config.handler = "http://app";
    rig.lane->deadline_ms = deadline_ms;
    start(workers, batch);
}

static int64_t busy(void) {
    return pool_stats(rig.pool).busy_workers;
}

START_TEST(a_pending_call_ends_with_its_completion) {
    start(1, 1);
    rig_expect(rig_submit("ok"), OUTCOME_OK, NULL);
    rig_expect(rig_submit("early"), OUTCOME_OK, NULL);
    rig_expect(rig_submit("retry"), OUTCOME_FAILED, "WEIR_RETRY");
    rig_expect(rig_submit("reject"), OUTCOME_REJECTED, "WEIR_REJECT");
    struct test_job *task = rig_submit("emit");
    rig_expect(task, OUTCOME_OK, NULL);
    rig_expect_emits(task, 1, 3);
    ck_assert(!task->overloaded);
    task = rig_submit("busy");
    rig_expect(task, OUTCOME_UNAVAILABLE, "WEIR_UNAVAILABLE");
    ck_assert(task->overloaded);
}

START_TEST(workers_cost_no_threads_and_still_limit_the_calls) {
    start(10000, 1);
    ck_assert_int_eq(rig_count("open"), WEIR_PENDING_THREADS);
    while (pool_room(rig.pool) > 0) {
        rig_submit("go:ok");
    }
    ck_assert_int_gt(rig.submitted, 10000);
    RUN_UNTIL(busy() == 10000);
    pool_withdraw(rig.newest->job);
    rig_expect(rig.newest, OUTCOME_VOID, NULL);
    ck_assert_int_eq(busy(), 10000);
    rig_touch("go");
    RUN_UNTIL(rig.ended == rig.submitted);
    ck_assert_int_eq(rig_count("call"), rig.submitted - 1);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

/* For pending calls, and for calls that block. */
START_TEST(the_limit_can_fall_and_rise) {
    const char *script = _i == 0 ? "go:ok" : "gate:go";
    rig.config.adaptive = true;
    rig.config.plugin = _i == 0 ? RIG_PLUGIN("pending") : RIG_PLUGIN("script");
    rig.lane->workers = 8;
    rig_start();
    pool_limit_calls(rig.pool, 2);
    ck_assert_int_eq(pool_room(rig.pool), 4);
    SUBMIT(script, script, script, script, script, script);
    RUN_UNTIL(busy() >= 2);
    pool_withdraw(tasks[2]->job);
    rig_expect(tasks[2], OUTCOME_VOID, NULL);
    ck_assert_int_eq(busy(), 2);
    pool_limit_calls(rig.pool, 5);
    pool_flush(rig.pool);
    RUN_UNTIL(busy() == 5);
    rig_touch("go");
    RUN_UNTIL(rig.ended == rig.submitted);
}

START_TEST(the_deadline_and_cancellations_reach_a_pending_call) {
    rig.lane->deadline_ms = _i == 0 ? 50 : RIG_LONG_MS;
    start(2, 1);
    struct test_job *task = rig_submit("never:ok");
    if (_i == 0) {
        rig_expect(task, OUTCOME_TIMEOUT, "cancelled at the 50ms deadline");
    } else {
        RUN_UNTIL(busy() == 1);
        pool_cancel(task->job, CANCEL_REVOKED, RIG_LONG_MS);
        rig_expect(task, OUTCOME_VOID, NULL);
    }
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(a_call_that_is_never_completed_is_stuck) {
    rig.lane->deadline_ms = rig.lane->grace_ms = 50;
    start(2, 1);
    rig_expect(rig_submit("hang"), OUTCOME_TIMEOUT, "still running when its host was killed");
}

START_TEST(completing_twice_is_a_crash) {
    start(2, 1);
    rig_expect(rig_submit("twice"), OUTCOME_CRASH, "SIGABRT");
    ASSERT_CONTAINS(rig_read("log"), "completed a call twice");
}

START_TEST(a_crash_among_many_pending_calls_is_sifted_out) {
    const char *scripts[200];
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        scripts[i] = i == 150 ? "first:crash" : "second:ok";
    }
    start(1000, 1);
    rig_submit_together(scripts, COUNT_OF(scripts), tasks);
    RUN_UNTIL(busy() == 200);
    rig_touch("first");
    RUN_UNTIL(pool_stats(rig.pool).host_restarts == 1 && busy() >= 50);
    ck_assert_int_eq(busy(), 50);
    ck_assert_int_eq(rig.pool->suspects.job_count, 0);
    rig_touch("second");
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        rig_expect(tasks[i], i == 150 ? OUTCOME_CRASH : OUTCOME_OK, i == 150 ? "SIGSEGV" : NULL);
    }
    ck_assert_int_eq(job_call_limit(rig.pool), 1000);
}

START_TEST(close_waits_for_pending_calls) {
    start(1, 1);
    struct test_job *task = rig_submit("go:ok");
    RUN_UNTIL(busy() == 1);
    pool_stop(rig.pool, RIG_LONG_MS);
    RUN_UNTIL(host_at(rig.pool->hosts.next)->slots.shared.flags->sleepers == 0);
    for (int i = 0; i < 20; i++) {
        rig_turn();
    }
    ck_assert_int_eq(rig_count("close"), 0);
    rig_touch("go");
    rig_expect(task, OUTCOME_OK, NULL);
    RUN_UNTIL(pool_state(rig.pool) == POOL_STOPPED);
    ck_assert_int_eq(rig_count("close"), 1);
}

START_TEST(a_record_has_its_idempotency_key) {
    start(1, 1);
    struct record record = {.topic = "orders", .value = {"id", 2}, .replay = true};
    char key[IDEMPOTENCY_KEY_SIZE];
    for (uint8_t id = 0; id < 2; id++) {
        record.identity.bytes[0] = id;
        struct test_job *task = rig_submit_record(record, 1, false);
        idempotency_key("shop", &task->record, key);
        rig_expect(task, OUTCOME_FAILED, key);
        ASSERT_CONTAINS(task->error, " replay");
    }
}

START_TEST(a_failure_that_records_share_costs_them_nothing) {
    start(1, 10);
    SUBMIT("ok", "own-reject", "retry", "own-ok", "emit");
    rig_expect(tasks[0], OUTCOME_OK, NULL);
    rig_expect(tasks[1], OUTCOME_REJECTED, "WEIR_REJECT");
    rig_expect(tasks[2], OUTCOME_FAILED, "WEIR_RETRY");
    rig_expect(tasks[3], OUTCOME_OK, NULL);
    rig_expect(tasks[4], OUTCOME_OK, NULL);
    rig_expect_emits(tasks[4], 1, 3);
    ck_assert_int_eq(rig_count("call 5"), 1);
    ck_assert_int_eq(rig_count("call 1"), 3);
}

START_TEST(a_record_may_be_left_for_another_call_unless_it_is_first) {
    start(1, 10);
    SUBMIT("ok", "ok", "leave");
    rig_expect(tasks[1], OUTCOME_OK, NULL);
    rig_expect(tasks[2], OUTCOME_FAILED, "not a verdict");
    ck_assert_int_eq(rig_count("call"), 2);

    SUBMIT("ok", "ok", "ok", "ok");
    RUN_UNTIL(rig.ended == rig.submitted);
    ck_assert_int_eq(rig_count("call 4"), 0);
}

START_TEST(a_batch_waits_to_fill) {
    rig.config.batch_wait_ms = RIG_LONG_MS;
    start(4, 3);
    for (int i = 0; i < 7; i++) {
        tasks[i] = rig_submit("ok");
        rig_turn();
    }
    RUN_UNTIL(rig.ended == 6);
    ck_assert_int_eq(rig_count("call 3"), 2);
    ck_assert_int_eq(rig_count("call"), 2);
    pool_withdraw(tasks[6]->job);
    rig_expect(tasks[6], OUTCOME_VOID, NULL);

    rig.config.batch_wait_ms = 20;
    rig_expect(rig_submit("ok"), OUTCOME_OK, NULL);
}

START_TEST(an_overdue_request_frees_its_worker_and_its_late_reply_counts) {
    start_as_http(1, 1, 30);
    SUBMIT("go:ok", "go:reject", "left");
    rig_expect(tasks[2], OUTCOME_FAILED, "");
    ck_assert_int_le(atoi(tasks[2]->error), 30);
    ck_assert_int_eq(rig.ended, 1);
    ck_assert_int_eq(rig.pool->overdue_calls.now, 2);
    ck_assert_int_eq(busy(), 0);
    ck_assert_int_eq(pool_room_to_start(rig.pool), 1);
    rig_touch("go");
    rig_expect(tasks[0], OUTCOME_OK, NULL);
    rig_expect(tasks[1], OUTCOME_REJECTED, "WEIR_REJECT");
    ck_assert_int_eq(rig.pool->overdue_calls.now, 0);
    ck_assert_uint_eq(host_at(rig.pool->hosts.next)->slots.shared.flags->permits_taken, 0);
}

START_TEST(a_request_times_out_at_the_end_of_grace) {
    rig.lane->grace_ms = 60;
    start_as_http(1, 1, 20);
    struct test_job *task = rig_submit("never:ok");
    rig_expect(task, OUTCOME_TIMEOUT, "the 20ms deadline and 60ms of grace");
    ck_assert_int_ge(task->duration_us, 80000);
}

START_TEST(overdue_requests_are_capped) {
    int64_t batch = _i + 1;
    start_as_http(2, batch, 10);
    for (int64_t most = (2 * OVERDUE_PER_WORKER + 4) * batch; rig.submitted < most;) {
        RUN_UNTIL(pool_room(rig.pool) >= batch);
        rig_submit_together((const char *[]){"go:ok", "go:ok"}, (size_t)batch, tasks);
    }
    RUN_UNTIL(busy() == 2);
    for (int64_t until_ms = clock_now_ms() + 50; clock_now_ms() < until_ms;) {
        rig_turn();
    }
    ck_assert_int_eq(rig.pool->overdue_calls.now, 2 * OVERDUE_PER_WORKER);
    ck_assert_int_eq(pool_room(rig.pool), 0);
    rig_touch("go");
    RUN_UNTIL(rig.ended == rig.submitted);
    ck_assert_int_eq(rig.pool->overdue_jobs, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pending calls");
    TCase *calls = rig_case(suite, "calls");
    tcase_add_test(calls, a_pending_call_ends_with_its_completion);
    tcase_add_test(calls, workers_cost_no_threads_and_still_limit_the_calls);
    tcase_add_loop_test(calls, the_limit_can_fall_and_rise, 0, 2);
    tcase_add_loop_test(calls, the_deadline_and_cancellations_reach_a_pending_call, 0, 2);
    tcase_add_test(calls, a_call_that_is_never_completed_is_stuck);
    tcase_add_test(calls, completing_twice_is_a_crash);
    tcase_add_test(calls, a_crash_among_many_pending_calls_is_sifted_out);
    tcase_add_test(calls, close_waits_for_pending_calls);
    tcase_add_test(calls, a_record_has_its_idempotency_key);

    TCase *batches = rig_case(suite, "batches");
    tcase_add_test(batches, a_failure_that_records_share_costs_them_nothing);
    tcase_add_test(batches, a_record_may_be_left_for_another_call_unless_it_is_first);
    tcase_add_test(batches, a_batch_waits_to_fill);

    TCase *overdue = rig_case(suite, "overdue");
    tcase_add_test(overdue, an_overdue_request_frees_its_worker_and_its_late_reply_counts);
    tcase_add_test(overdue, a_request_times_out_at_the_end_of_grace);
    tcase_add_loop_test(overdue, overdue_requests_are_capped, 0, 2);
    return suite;
}
