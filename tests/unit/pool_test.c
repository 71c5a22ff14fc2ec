/* The pool with a handler that behaves: verdicts, records, room, cancellation and stopping. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "tests/support/pool_rig.h"

static const struct {
    const char *script;
    enum outcome outcome;
    const char *error;
} verdicts[] = {
    {"say:ignored ok", OUTCOME_OK, NULL},
    {"say:first say:last retry", OUTCOME_FAILED, "last"},
    {"retry", OUTCOME_FAILED, "the handler returned WEIR_RETRY"},
    {"reject", OUTCOME_REJECTED, "the handler returned WEIR_REJECT"},
    {"unavailable", OUTCOME_UNAVAILABLE, "the handler returned WEIR_UNAVAILABLE"},
    {"zero", OUTCOME_FAILED, "returned 0, which is not a verdict"},
    {"say:why five", OUTCOME_FAILED, "returned 5, which is not a verdict: why"},
    {"say:a\xff"
     "b retry",
     OUTCOME_FAILED, "a?b"},
    {"sleep:1 retry", OUTCOME_FAILED, "slept=1"},
    {"setting:colour retry", OUTCOME_FAILED, "dark = red"},
    {"setting:size retry", OUTCOME_FAILED, "unset"},
    {"header:trace retry", OUTCOME_FAILED, "absent"},
};

/* On one worker, so that nothing may linger from the call before. */
START_TEST(verdicts_become_outcomes) {
    rig.lane->workers = 1;
    properties_add(&rig.config.handler_settings, "empty", "");
    properties_add(&rig.config.handler_settings, "colour", "dark = red");
    rig_start();
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        rig_expect(rig_submit(verdicts[i].script), verdicts[i].outcome, verdicts[i].error);
    }
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(long_errors_are_cut) {
    rig_start();
    struct test_job *task = rig_submit("ramble:70000 five");
    rig_expect(task, OUTCOME_FAILED, "not a verdict");
    ck_assert_uint_eq(strlen(task->error), RECORD_ERROR_MAX);
}

START_TEST(records_arrive_whole) {
    rig_start();
    const struct header headers[] = {
        {"a", {"1", 1}}, {"null", {NULL, 0}}, {"", {"", 0}}, {"a", {"\0\xff", 2}}};
    struct record record = {"describe", 7, 0, -1, .value = {"", 0}, headers, COUNT_OF(headers)};
    rig_expect(rig_submit_record(record, 3, false), OUTCOME_FAILED,
               "7@0 t-1 a3 null <> a=<1> null=null =<> a=<%00%ff>");
    record = (struct record){"describe", 0, 0, INT64_MAX, .key = {"", 0}};
    rig_expect(rig_submit_record(record, 1, true), OUTCOME_FAILED,
               "0@1 t9223372036854775807 a1 <> null");
}

START_TEST(header_look_up_finds_the_last) {
    rig_start();
    const struct header headers[] = {{"a", {"one", 3}}, {"a", {"two", 3}}, {"A", {"big", 3}}};
    struct record record = {
        .topic = "t", .value = {"header:a retry", 14}, .headers = headers, .header_count = 3};
    rig_expect(rig_submit_record(record, 1, false), OUTCOME_FAILED, "two");
}

/* What the kernel has allocated to this process's shared memory files. */
static long long shared_blocks(void) {
    long long blocks = 0;
    for (int fd = 0; fd < 64; fd++) {
        struct stat status;
        if (fcntl(fd, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_SEAL) && fstat(fd, &status) == 0) {
            blocks += status.st_blocks;
        }
    }
    return blocks;
}

static void pass_record_of(size_t size) {
    unsigned char *data = xmalloc(size);
    uint32_t hash = 0;
    for (size_t i = 0; i < size; i++) {
        data[i] = (unsigned char)(i ^ i >> 11);
        hash = hash * 31 + data[i];
    }
    const struct header header = {"after", {"it", 2}};
    struct record record = {"describe", 0, 0, 0, .key = {"k", 1}, {data, size}, &header, 1};
    char expected[64];
    snprintf(expected, sizeof expected, "<k> %zu#%x after=<it>", size, hash);
    rig_expect(rig_submit_record(record, 1, false), OUTCOME_FAILED, expected);
    free(data);
}

START_TEST(records_of_any_size_pass_and_give_their_memory_back) {
    rig_start();
    for (size_t size = 32 * 1024; size < 33 * 1024; size += 7) {
        pass_record_of(size);
    }
    long long before = shared_blocks();
    ck_assert_int_gt(before, 0);
    pass_record_of((size_t)100 << 20);
    ck_assert_int_eq(shared_blocks(), before);
}

static const int64_t worker_counts[] = {1, 64, 1000};

START_TEST(every_job_ends_once) {
    rig.lane->workers = worker_counts[_i];
    rig_start();
    while (rig.submitted < 50000) {
        RUN_UNTIL(pool_room(rig.pool) > 0);
        rig_submit(rig.submitted % 100 == 0 ? "reject" : "ok");
    }
    RUN_UNTIL(rig.ended == rig.submitted);
    int64_t wrong = 0;
    for (const struct test_job *task = rig.newest; task != NULL; task = task->older) {
        wrong += task->outcome != (task->record.offset % 100 == 0 ? OUTCOME_REJECTED : OUTCOME_OK);
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_eq(pool_stats(rig.pool).busy_workers, 0);
}

START_TEST(no_job_waits_while_a_worker_sleeps) {
    rig.lane->workers = 32;
    rig_start();
    for (int i = 0; i < 31; i++) {
        rig_submit("gate:go");
    }
    for (int i = 0; i < 200; i++) {
        rig_expect(rig_submit("ok"), OUTCOME_OK, NULL);
    }
    RUN_UNTIL(pool_stats(rig.pool).busy_workers == 31);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

static int fill_room(const char *script) {
    int count = 0;
    for (; pool_room(rig.pool) > 0; count++) {
        rig_submit(script);
    }
    RUN_UNTIL(rig.ended == rig.submitted);
    return count;
}

START_TEST(room_follows_the_speed_of_calls) {
    rig_start();
    ck_assert_int_eq(fill_room("sleep:1"), 8);
    RUN_UNTIL(fill_room("ok") > 32);
    ck_assert_int_le(fill_room("sleep:1"), 256);
    ck_assert_int_eq(fill_room("sleep:1"), 8);
}

/* The worker that meets the slow call has been keeping results and jobs to itself. */
START_TEST(a_slow_call_after_many_quick_ones_holds_up_nothing) {
    rig_start();
    for (int round = 0; round < 5; round++) {
        for (int64_t enough = rig.ended + 8000; rig.ended < enough;) {
            fill_room("ok");
        }
        struct test_job *tasks[5];
        rig_submit_together((const char *[]){"ok", "gate:go", "ok", "gate:go", "ok"}, 5, tasks);
        RUN_UNTIL(tasks[0]->ended && tasks[2]->ended && tasks[4]->ended);
        ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
        RUN_UNTIL(pool_stats(rig.pool).busy_workers == 2);
        rig_touch("go");
        RUN_UNTIL(rig.ended == rig.submitted);
        rig_remove("go");
    }
}

START_TEST(time_in_the_queue_is_not_counted) {
    rig.lane->workers = 1;
    rig.lane->deadline_ms = 1500;
    rig_start();
    rig_submit("await");
    struct test_job *queued = rig_submit("sleep:1 retry");
    rig_expect(queued, OUTCOME_FAILED, "slept=1");
}

START_TEST(time_left_counts_down_from_the_deadline) {
    rig_start();
    struct test_job *task = rig_submit("sleep:5 left retry");
    rig_expect(task, OUTCOME_FAILED, "");
    ck_assert_int_le(atoi(task->error), RIG_LONG_MS - 5);
    ck_assert_int_gt(atoi(task->error), RIG_LONG_MS / 2);
}

START_TEST(late_verdicts) {
    rig.lane->deadline_ms = 30;
    rig_start();
    rig_expect(rig_submit("await ok"), OUTCOME_OK, NULL);
    rig_expect(rig_submit("await say:down unavailable"), OUTCOME_UNAVAILABLE, "down");
    rig_expect(rig_submit("await reject"), OUTCOME_TIMEOUT, "cancelled at the 30ms deadline");
    rig_expect(rig_submit("sleep:99999 retry"), OUTCOME_TIMEOUT, "deadline: slept=0");
    rig_expect(rig_submit("poll:-1 retry"), OUTCOME_TIMEOUT, "deadline");
    ck_assert_int_eq(rig_count("cancelled 1 with 0 left"), 3);
    ck_assert_int_eq(rig_count("ready 1 for 1"), 1);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(a_cancelled_call_is_told_why) {
    rig_start();
    struct test_job *sleeper = rig_submit("mark await reject");
    struct test_job *poller = rig_submit("poll:0 mark poll:-1 retry");
    struct test_job *succeeder = rig_submit("mark await ok");
    RUN_UNTIL(rig_count("run ") == 3);
    pool_cancel(sleeper->job, (enum cancel_reason)_i, RIG_LONG_MS);
    pool_cancel(poller->job, (enum cancel_reason)_i, RIG_LONG_MS);
    pool_cancel(succeeder->job, (enum cancel_reason)_i, RIG_LONG_MS);
    rig_expect(sleeper, OUTCOME_VOID, NULL);
    rig_expect(poller, OUTCOME_VOID, NULL);
    rig_expect(succeeder, OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_number_after("cancelled "), _i);
    ck_assert_int_eq(rig_number_after("ready 1 for "), _i);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(a_cancellation_does_not_reach_the_next_call) {
    rig.lane->workers = 1;
    rig_start();
    struct test_job *first = rig_submit("mark poll:-1 retry");
    RUN_UNTIL(rig_count("run ") == 1);
    pool_cancel(first->job, CANCEL_LOST, RIG_LONG_MS);
    rig_expect(first, OUTCOME_VOID, NULL);
    rig_expect(rig_submit("poll:10"), OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("ready 0 for 0"), 1);
}

START_TEST(withdrawal_stops_only_unstarted_jobs) {
    rig.lane->workers = 1;
    rig_start();
    struct test_job *running = rig_submit("mark gate:go reject");
    RUN_UNTIL(rig_count("run 0") == 1);
    /* More than the host has slots for. */
    for (int i = 0; i < 200; i++) {
        pool_withdraw(rig_submit("mark")->job);
    }
    pool_withdraw(running->job);
    ck_assert_int_eq(rig.ended, 0);
    rig_expect(rig.newest, OUTCOME_VOID, NULL);
    ck_assert_int_eq(rig.ended, 200);

    struct test_job *later = rig_submit("mark");
    rig_touch("go");
    rig_expect(running, OUTCOME_REJECTED, "");
    rig_expect(later, OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run "), 2);
}

START_TEST(stopping_finishes_calls_and_closes_workers) {
    rig.lane->workers = 2;
    rig_start();
    struct test_job *running = rig_submit("mark gate:go");
    rig_submit("mark gate:go");
    struct test_job *queued = rig_submit("mark");
    RUN_UNTIL(rig_count("run ") == 2);
    pool_stop(rig.pool, RIG_LONG_MS);
    ck_assert(pool_room(rig.pool) == 0);
    rig_expect(queued, OUTCOME_VOID, NULL);
    rig_touch("go");
    RUN_UNTIL(pool_state(rig.pool) == POOL_STOPPED);
    ck_assert(running->ended && running->outcome == OUTCOME_OK);
    ck_assert_int_eq(rig_count("open in"), 2);
    ck_assert_int_eq(rig_count("close own"), 2);
    ck_assert_str_eq(rig_read("log"), "");
}

START_TEST(stopping_kills_what_does_not_stop) {
    rig_touch("close-hangs");
    rig_start();
    struct test_job *task = rig_submit("mark block");
    pid_t host = rig_number_after("run 0 in ");
    pool_stop(rig.pool, 50);
    RUN_UNTIL(pool_state(rig.pool) == POOL_STOPPED);
    ck_assert(task->ended && task->outcome == OUTCOME_VOID);
    ck_assert(!rig_is_alive(host));
}

START_TEST(the_handler_logs_through_weir) {
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_JSON);
    rig_start();
    rig_expect(rig_submit("log:0 log:2 segfault"), OUTCOME_CRASH, "SIGSEGV");
    ASSERT_CONTAINS(rig_read("log"),
                    "\"level\":\"warn\",\"lane\":\"main\",\"topic\":\"orders\",\"partition\":0,"
                    "\"offset\":0,\"message\":\"handler: a line\\\\x0aat level 2\"");
    ck_assert_ptr_null(strstr(rig_read("log"), "at level 0"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool");
    TCase *calls = rig_case(suite, "calls");
    tcase_add_test(calls, verdicts_become_outcomes);
    tcase_add_test(calls, long_errors_are_cut);
    tcase_add_test(calls, records_arrive_whole);
    tcase_add_test(calls, header_look_up_finds_the_last);
    tcase_add_test(calls, records_of_any_size_pass_and_give_their_memory_back);
    tcase_add_loop_test(calls, every_job_ends_once, 0, COUNT_OF(worker_counts));
    tcase_add_test(calls, no_job_waits_while_a_worker_sleeps);
    tcase_add_test(calls, room_follows_the_speed_of_calls);
    tcase_add_test(calls, a_slow_call_after_many_quick_ones_holds_up_nothing);
    tcase_add_test(calls, the_handler_logs_through_weir);

    TCase *cancellation = rig_case(suite, "cancellation");
    tcase_add_test(cancellation, time_in_the_queue_is_not_counted);
    tcase_add_test(cancellation, time_left_counts_down_from_the_deadline);
    tcase_add_test(cancellation, late_verdicts);
    tcase_add_loop_test(cancellation, a_cancelled_call_is_told_why, CANCEL_REVOKED,
                        CANCEL_SHUTDOWN + 1);
    tcase_add_test(cancellation, a_cancellation_does_not_reach_the_next_call);
    tcase_add_test(cancellation, withdrawal_stops_only_unstarted_jobs);
    tcase_add_test(cancellation, stopping_finishes_calls_and_closes_workers);
    tcase_add_test(cancellation, stopping_kills_what_does_not_stop);
    return suite;
}
