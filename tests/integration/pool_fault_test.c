/* The pool with a handler that crashes, hangs or writes where it should not. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/pool_rig.h"

static const struct {
    const char *script;
    const char *error;
    bool named; /* the dying host can say which call it was in */
} crashes[] = {
    {"mark segfault", "died of SIGSEGV", true},
    {"mark abort", "died of SIGABRT", true},
    {"mark exit:3", "exited with status 3", true},
    {"mark exit:0", "exited with status 0", true},
    {"mark overflow", "died of SIGSEGV", true},
    {"mark overwrite", "died of SIGSEGV", true},
    {"mark vanish", "died of SIGABRT", true},
    {"mark _exit:0", "exited with status 0", false},
    {"mark thread", "died of SIGSEGV", false},
    {"mark scribble:0", "overwrote weir's shared memory", false},
    {"mark scribble:255", "overwrote weir's shared memory", false},
    {"mark scribble:68 block", "overwrote weir's shared memory", false},
    {"mark scribble-past-canary:82 block", "overwrote weir's shared memory", false},
    {"mark scribble-past-canary:0 block", "overwrote weir's shared memory", false},
};

START_TEST(only_the_record_that_crashes_alone_pays) {
    rig_start();
    struct test_job *innocents[] = {rig_submit("mark gate:go"), rig_submit("mark gate:go")};
    RUN_UNTIL(rig_count("run ") == 2);
    struct test_job *guilty = rig_submit(crashes[_i].script);
    if (crashes[_i].named) {
        /* It could not get its turn alone if the waiting innocents were suspects too. */
        RUN_UNTIL(guilty->ended);
    }
    RUN_UNTIL(rig_count("run 0") == 2);
    rig_touch("go");
    rig_expect(guilty, OUTCOME_CRASH, crashes[_i].error);
    rig_expect(innocents[0], OUTCOME_OK, NULL);
    rig_expect(innocents[1], OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run 1"), 2);
    ck_assert_int_eq(rig_count("run 2"), 2);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 2);
    rig_expect(rig_submit("ok"), OUTCOME_OK, NULL);
}

START_TEST(a_known_suspect_never_joins_the_others) {
    rig_start();
    struct test_job *innocent = rig_submit("mark gate:go");
    struct record record = {.topic = "orders", .value = {"mark abort", 10}};
    rig_expect(rig_submit_record(record, 2, true), OUTCOME_CRASH, "SIGABRT");
    rig_touch("go");
    rig_expect(innocent, OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run "), 2);
}

START_TEST(suspects_take_no_room_and_their_host_stops_when_idle) {
    rig_start();
    for (int i = 0; i < 20; i++) {
        rig_submit_record((struct record){.topic = "t", .value = {"mark gate:go", 12}}, 2, true);
    }
    pid_t host = rig_number_after("run 0 in ");
    ck_assert(pool_room(rig.pool) > 0);
    ck_assert_int_eq(pool_stats(rig.pool).busy_workers, 1);
    rig_touch("go");
    RUN_UNTIL(rig.ended == 20);
    RUN_UNTIL(!rig_is_alive(host));
    ck_assert_int_eq(rig_count("close own"), 1);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(a_result_written_just_before_death_counts) {
    rig.lane->workers = 1;
    rig_start();
    struct test_job *first = rig_submit("mark");
    rig_submit("mark block");
    /* The loop does not turn, so the pool learns of the death and the result together. */
    while (rig_count("run ") < 2) {
        usleep(1000);
    }
    pid_t host = rig_number_after("run 0 in ");
    kill(host, SIGKILL);
    while (rig_is_alive(host)) {
        usleep(1000);
    }
    rig_expect(first, OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run 0"), 1);
}

START_TEST(a_withdrawn_call_is_not_run_again) {
    rig_start();
    struct test_job *withdrawn = rig_submit("mark gate:never");
    RUN_UNTIL(rig_count("run 0") == 1);
    pool_withdraw(withdrawn->job);
    rig_expect(rig_submit("abort"), OUTCOME_CRASH, "SIGABRT");
    rig_expect(withdrawn, OUTCOME_VOID, NULL);
    ck_assert_int_eq(rig_count("run 0"), 1);
}

START_TEST(crashes_among_many_records_cost_the_others_nothing) {
    rig.lane->workers = 16;
    rig_start();
    while (rig.submitted < 3000) {
        RUN_UNTIL(pool_room(rig.pool) > 0);
        rig_submit(rig.submitted % 300 == 0 ? "segfault" : rig.submitted % 700 == 0 ? "_exit" : "");
    }
    RUN_UNTIL(rig.ended == rig.submitted);
    for (const struct test_job *task = rig.newest; task != NULL; task = task->older) {
        rig_expect(task, task->record.value.size > 0 ? OUTCOME_CRASH : OUTCOME_OK, NULL);
    }
}

START_TEST(a_long_call_finishes_although_others_keep_crashing) {
    rig.lane->deadline_ms = 2000;
    rig.lane->grace_ms = 100;
    rig_start();
    struct test_job *slow = rig_submit("mark sleep:500");
    for (int crashed = 0; !slow->ended; crashed++) {
        ck_assert_int_lt(crashed, 2000);
        struct test_job *crash = rig_submit("abort");
        RUN_UNTIL(crash->ended);
    }
    rig_expect(slow, OUTCOME_OK, NULL);
}

static const char *const hangs[] = {"mark fork spin", "mark fork block"};

START_TEST(a_stuck_call_ends_only_once_it_is_dead) {
    rig.lane->workers = 1;
    rig.lane->deadline_ms = 500;
    rig.lane->grace_ms = 50;
    rig_start();
    struct test_job *stuck = rig_submit(hangs[_i]);
    struct test_job *queued = rig_submit("mark");
    rig_expect(stuck, OUTCOME_TIMEOUT,
               "500ms deadline, and still running when its host was killed");
    pid_t host = rig_number_after("run 0 in ");
    ck_assert(!rig_is_alive(host));
    rig_expect(queued, OUTCOME_OK, NULL);
    ck_assert_int_ne(rig_number_after("run 1 in "), host);
    ck_assert_int_eq(rig_count("run "), 2);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 1);
    pid_t child = rig_number_after("child ");
    RUN_UNTIL(!rig_is_alive(child));
}

START_TEST(a_retired_host_finishes_its_other_calls) {
    rig.lane->deadline_ms = 100;
    rig.lane->grace_ms = 3000;
    rig_start();
    struct test_job *stuck = rig_submit("await mark block");
    pid_t old_host = rig_number_after("run 0 in ");
    rig_expect(rig_submit("sleep:0"), OUTCOME_OK, NULL);
    /* Halfway, so that this call is far from stuck when the first one is. */
    int64_t halfway_ms = clock_now_ms() + 1500;
    RUN_UNTIL(clock_now_ms() >= halfway_ms);
    struct test_job *other = rig_submit("mark gate:go");
    RUN_UNTIL(pool_stats(rig.pool).host_restarts == 1);
    ck_assert(!stuck->ended);
    rig_touch("go");
    rig_expect(other, OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run 2"), 1);
    ck_assert_int_eq(rig_number_after("run 2 in "), old_host);
    rig_expect(stuck, OUTCOME_TIMEOUT, "killed");
}

START_TEST(a_call_that_ignores_cancellation_is_killed) {
    rig.lane->grace_ms = _i == 0 ? 20 : RIG_LONG_MS;
    rig_start();
    struct test_job *innocent = rig_submit("mark gate:go");
    struct test_job *defiant = rig_submit("mark spin");
    RUN_UNTIL(rig_count("run ") == 2);
    pid_t host = rig_number_after("run 1 in ");
    pool_cancel(defiant->job, CANCEL_REVOKED, _i == 0 ? RIG_LONG_MS : 20);
    rig_expect(defiant, OUTCOME_VOID, NULL);
    ck_assert(!rig_is_alive(host));
    rig_touch("go");
    rig_expect(innocent, OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run 0"), 2);
}

static bool is_stopped(pid_t pid) {
    char command[96];
    snprintf(command, sizeof command, "! grep -h State: /proc/%d/task/*/status | grep -qv stopped",
             pid);
    return system(command) == 0;
}

START_TEST(a_frozen_host_is_replaced) {
    rig_start();
    pid_t host = rig_number_after("open in ");
    kill(host, SIGSTOP);
    RUN_UNTIL(is_stopped(host));
    rig_expect(rig_submit("mark"), OUTCOME_OK, NULL);
    ck_assert_int_ne(rig_number_after("run 0 in "), host);
    RUN_UNTIL(!rig_is_alive(host));
    ASSERT_CONTAINS(rig_read("log"), "stopped starting calls");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool faults");
    TCase *crashing = rig_case(suite, "crashes");
    tcase_add_loop_test(crashing, only_the_record_that_crashes_alone_pays, 0, COUNT_OF(crashes));
    tcase_add_test(crashing, a_known_suspect_never_joins_the_others);
    tcase_add_test(crashing, suspects_take_no_room_and_their_host_stops_when_idle);
    tcase_add_test(crashing, a_result_written_just_before_death_counts);
    tcase_add_test(crashing, a_withdrawn_call_is_not_run_again);
    tcase_add_test(crashing, crashes_among_many_records_cost_the_others_nothing);
    tcase_add_test(crashing, a_long_call_finishes_although_others_keep_crashing);

    TCase *hanging = rig_case(suite, "hangs");
    tcase_add_loop_test(hanging, a_stuck_call_ends_only_once_it_is_dead, 0, COUNT_OF(hangs));
    tcase_add_test(hanging, a_retired_host_finishes_its_other_calls);
    tcase_add_loop_test(hanging, a_call_that_ignores_cancellation_is_killed, 0, 2);
    tcase_add_test(hanging, a_frozen_host_is_replaced);
    return suite;
}
