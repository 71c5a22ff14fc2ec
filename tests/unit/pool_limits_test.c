/* The pool under the system's limits, and with a handler that leaks what they count. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pool/internal.h"
#include "tests/support/limited.h"
#include "tests/support/pool_rig.h"

#define MB (1 << 20)

static const struct {
    int resource, limit;
    const char *one, *most, *all, *logged;
} leaks[] = {
    {RLIMIT_NOFILE, 100, "leak-descriptors", "mark leak-descriptors:85",
     "mark leak-descriptors:1000", "running out of descriptors"},
    {RLIMIT_NPROC, 100, "leak-threads", "mark leak-threads:85", "mark leak-threads:1000",
     "running out of threads"},
};

static void start_limited(int kind) {
    if (leaks[kind].resource == RLIMIT_NPROC) {
        count_tasks_apart();
    }
    limit_self(leaks[kind].resource, leaks[kind].limit);
    rig_start();
}

START_TEST(a_leak_costs_no_record_an_attempt) {
    start_limited(_i);
    while (rig.submitted < 400) {
        RUN_UNTIL(pool_room(rig.pool) > 0);
        rig_submit(leaks[_i].one);
    }
    for (const struct test_job *task = rig.newest; task != NULL; task = task->older) {
        rig_expect(task, OUTCOME_OK, NULL);
    }
    ASSERT_CONTAINS(rig_read("log"), leaks[_i].logged);
}

START_TEST(a_host_is_replaced_before_a_call_fails) {
    start_limited(_i);
    rig_expect(rig_submit(leaks[_i].most), OUTCOME_OK, NULL);
    pid_t host = rig_number_after("run 0 in ");
    RUN_UNTIL(!rig_is_alive(host));
    ASSERT_CONTAINS(rig_read("log"), leaks[_i].logged);
    rig_expect(rig_submit(leaks[_i].one), OUTCOME_OK, NULL);
}

START_TEST(a_record_that_uses_up_a_host_by_itself_pays) {
    start_limited(_i);
    rig_expect(rig_submit(leaks[_i].all), OUTCOME_FAILED, "the system has no more");
    rig_expect(rig_submit(leaks[_i].one), OUTCOME_OK, NULL);
}

START_TEST(at_most_once_runs_no_starved_call_again) {
    rig.config.commit_mode = COMMIT_AT_MOST_ONCE;
    start_limited(_i);
    rig_expect(rig_submit(leaks[_i].all), OUTCOME_FAILED, "the system has no more");
    rig_expect(rig_submit(leaks[_i].one), OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run 0"), 1);
}

START_TEST(a_failure_with_room_to_spare_is_the_records_own) {
    start_limited(_i);
    rig_expect(rig_submit("leak-threads:10 leak-descriptors:10 retry"), OUTCOME_FAILED, "RETRY");
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

static struct test_job *submit_padded(const char *script, size_t size) {
    static char values[4][16 * MB];
    char *value = values[rig.submitted % 4];
    snprintf(value, size, "%s", script);
    return rig_submit_record((struct record){.topic = "orders", .value = {value, size}}, 1, false);
}

/* The limit leaves room for about 13 MB of records. */
START_TEST(large_records_take_turns_under_a_limit_on_file_size) {
    limit_self(RLIMIT_FSIZE, 42 * MB);
    rig_start();
    struct test_job *tasks[] = {
        submit_padded("mark gate:first emit:1", 5 * MB),
        submit_padded("mark gate:second emit:2", 5 * MB),
        submit_padded("mark emit:3", 4 * MB),
        submit_padded("mark emit:4", 40000),
    };
    RUN_UNTIL(rig_count("run ") == 2);
    rig_touch("first");
    rig_expect(tasks[2], OUTCOME_OK, NULL);
    rig_touch("second");
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        rig_expect(tasks[i], OUTCOME_OK, NULL);
        rig_expect_emits(tasks[i], 1, i + 1);
    }
    rig_expect(submit_padded("ok", 16 * MB), OUTCOME_FAILED, "limit on file size of 42MB");
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(large_emits_arrive_whole_and_leave_no_pages_behind) {
    static const char *const scripts[] = {"emit:3000",    "emit:3000000", "emit:70000",
                                          "emit:9000000", "emit:5000",    "emit:1000000"};
    if (_i > 0) {
        limit_self(RLIMIT_FSIZE, 42 * MB);
    }
    rig.config.batch = _i == 2 ? 3 : 1;
    rig_start();
    struct test_job *tasks[COUNT_OF(scripts)];
    rig_submit_together(scripts, COUNT_OF(scripts), tasks);
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        rig_expect(tasks[i], OUTCOME_OK, NULL);
        rig_expect_emits(tasks[i], 1, (size_t)atoi(strchr(scripts[i], ':') + 1));
    }
    rig_expect(submit_padded("ok", 5 * MB), OUTCOME_OK, NULL);
    const struct shared *shared = &rig.pool->ordinary.in_service->slots.shared;
    ck_assert_int_eq(lseek(shared->fd, shared->spill.overflow.offset, SEEK_DATA), -1);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool limits");
    TCase *leaking = rig_case(suite, "leaks");
    tcase_add_loop_test(leaking, a_leak_costs_no_record_an_attempt, 0, COUNT_OF(leaks));
    tcase_add_loop_test(leaking, a_host_is_replaced_before_a_call_fails, 0, COUNT_OF(leaks));
    tcase_add_loop_test(leaking, a_record_that_uses_up_a_host_by_itself_pays, 0, COUNT_OF(leaks));
    tcase_add_loop_test(leaking, at_most_once_runs_no_starved_call_again, 0, COUNT_OF(leaks));
    tcase_add_loop_test(leaking, a_failure_with_room_to_spare_is_the_records_own, 0,
                        COUNT_OF(leaks));

    TCase *files = rig_case(suite, "file size");
    tcase_add_test(files, large_records_take_turns_under_a_limit_on_file_size);
    tcase_add_loop_test(files, large_emits_arrive_whole_and_leave_no_pages_behind, 0, 3);
    return suite;
}
