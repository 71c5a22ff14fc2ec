/* A host that has to go while its successor is slow to open, and the time that hooks are given. */
#include "tests/support/pool_rig.h"

/* Returns the host, once its call is stuck and a successor is opening. */
static pid_t get_stuck(const char *script, int64_t grace_ms) {
    rig.lane->deadline_ms = 200;
    rig.lane->grace_ms = grace_ms;
    rig_start();
    rig_touch("open-hangs");
    rig_submit(script);
    RUN_UNTIL(rig_count("open in ") == 2 * rig.lane->workers);
    return rig_number_after("run 0 in ");
}

START_TEST(a_host_with_a_stuck_call_serves_until_its_successor_does) {
    static const struct topic_partition partition = {"a", 0};
    pid_t old_host = get_stuck("mark block", 1500);
    struct test_job *stuck = rig.newest;
    pool_assign(rig.pool, &partition, 1);
    rig_expect(rig_submit("mark"), OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_number_after("run 1 in "), old_host);
    RUN_UNTIL(rig_count("assigned") == 1);
    struct error opening;
    ck_assert(pool_is_serving(rig.pool) && pool_describe_opening(rig.pool, &opening));

    rig_remove("open-hangs");
    rig_expect(stuck, OUTCOME_TIMEOUT, "killed");
    rig_expect(rig_submit("mark"), OUTCOME_OK, NULL);
    ck_assert_int_ne(rig_number_after("run 2 in "), old_host);
    ck_assert(!pool_describe_opening(rig.pool, &opening));
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 1);
}

START_TEST(a_stuck_call_is_killed_although_no_successor_is_ready) {
    pid_t old_host = get_stuck("mark block", 300);
    struct test_job *stuck = rig.newest;
    while (!stuck->ended) {
        struct test_job *other = rig_submit("sleep:5");
        RUN_UNTIL(other->ended || stuck->ended);
    }
    rig_expect(stuck, OUTCOME_TIMEOUT, "killed");
    ck_assert(!rig_is_alive(old_host) && !pool_is_serving(rig.pool));
    rig_remove("open-hangs");
    for (const struct test_job *task = rig.newest; task != stuck; task = task->older) {
        rig_expect(task, OUTCOME_OK, NULL);
    }
}

START_TEST(a_host_whose_stuck_call_returns_is_not_killed_for_it) {
    pid_t old_host = get_stuck("mark gate:go", 800);
    int64_t past_limit_ms = clock_now_ms() + 1100;
    rig_touch("go");
    rig_expect(rig.newest, OUTCOME_OK, NULL);
    RUN_UNTIL(clock_now_ms() >= past_limit_ms);
    rig_expect(rig_submit("mark"), OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_number_after("run 1 in "), old_host);
    pool_stop(rig.pool, RIG_LONG_MS);
    RUN_UNTIL(pool_state(rig.pool) == POOL_STOPPED);
    ck_assert_int_eq(rig_count("close own"), rig.lane->workers);
}

START_TEST(at_most_once_starts_no_call_in_a_host_that_will_be_killed) {
    rig.config.commit_mode = COMMIT_AT_MOST_ONCE;
    pid_t old_host = get_stuck("mark block", 500);
    struct test_job *other = rig_submit("mark");
    RUN_UNTIL(!rig_is_alive(old_host));
    rig_remove("open-hangs");
    rig_expect(other, OUTCOME_OK, NULL);
    ck_assert_int_ne(rig_number_after("run 1 in "), old_host);
}

START_TEST(a_close_hook_that_uses_all_its_time_is_not_killed) {
    rig_touch("close-tells");
    rig_touch("close-lingers");
    rig_start();
    pool_stop(rig.pool, 300);
    RUN_UNTIL(pool_state(rig.pool) == POOL_STOPPED);
    ck_assert_int_le(rig_number_after("time for close "), 300);
    ck_assert_int_eq(rig_count("close own"), rig.lane->workers);
}

START_TEST(an_open_hook_that_uses_all_its_time_is_heard) {
    rig.config.open_timeout_ms = 2000;
    rig_touch("open-lingers");
    rig_touch("open-waits");
    rig_start();
    ASSERT_CONTAINS(pool_problem(rig.pool), "the app is not up");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool succession");
    TCase *stuck = rig_case(suite, "stuck");
    tcase_add_test(stuck, a_host_with_a_stuck_call_serves_until_its_successor_does);
    tcase_add_test(stuck, a_stuck_call_is_killed_although_no_successor_is_ready);
    tcase_add_test(stuck, a_host_whose_stuck_call_returns_is_not_killed_for_it);
    tcase_add_test(stuck, at_most_once_starts_no_call_in_a_host_that_will_be_killed);

    TCase *hooks = rig_case(suite, "hooks");
    tcase_add_test(hooks, a_close_hook_that_uses_all_its_time_is_not_killed);
    tcase_add_test(hooks, an_open_hook_that_uses_all_its_time_is_heard);
    return suite;
}
