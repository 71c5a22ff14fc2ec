/* Batches: how they fill, and what one record can cost the others. */
#include "tests/support/pool_rig.h"

static struct test_job *tasks[64];

#define SUBMIT(...)                                                                                \
    rig_submit_together((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})),  \
                        tasks)

static void start(int64_t workers, int64_t batch) {
    rig.lane->workers = workers;
    rig.config.batch = batch;
    rig_start();
}

START_TEST(each_record_has_its_own_verdict_error_and_emits) {
    start(1, 10);
    SUBMIT("emit:3", "blame:mine reject", "emit:1 say:ours retry", "zero", "emit:5000",
           "emit-to:a/b");
    rig_expect(tasks[0], OUTCOME_OK, NULL);
    rig_expect(tasks[1], OUTCOME_REJECTED, "mine");
    rig_expect(tasks[2], OUTCOME_FAILED, "ours");
    rig_expect(tasks[3], OUTCOME_FAILED, "not a verdict");
    rig_expect(tasks[4], OUTCOME_OK, NULL);
    rig_expect(tasks[5], OUTCOME_FAILED, "weir_emit refused");
    rig_expect_emits(tasks[0], 1, 3);
    rig_expect_emits(tasks[2], 0, 0);
    rig_expect_emits(tasks[4], 1, 5000);
    ck_assert_int_eq(rig_count("batch of"), 1);
}

START_TEST(an_emit_for_no_record_of_the_batch_is_no_success) {
    start(1, 10);
    SUBMIT("ok", "emit-astray");
    rig_expect(tasks[1], OUTCOME_FAILED, "not one of this call's");
}

START_TEST(a_lone_record_does_not_wait_for_company) {
    start(4, 100);
    rig_expect(rig_submit("ok"), OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("batch of 1 "), 1);
}

START_TEST(batches_are_full_under_a_backlog) {
    start(4, 50);
    while (rig.submitted < 2000) {
        const char *scripts[50];
        for (size_t i = 0; i < COUNT_OF(scripts); i++) {
            scripts[i] = "gate:go";
        }
        if (pool_room(rig.pool) == 0) {
            ck_assert_int_ge(rig.submitted, 400);
            rig_touch("go");
        }
        RUN_UNTIL(pool_room(rig.pool) >= 50);
        rig_submit_together(scripts, 50, tasks);
    }
    RUN_UNTIL(rig.ended == 2000);
    ck_assert_int_eq(rig_count("batch of 50 "), 40);
}

START_TEST(a_batch_keeps_one_worker_busy_and_leaves_out_the_withdrawn) {
    start(1, 3);
    SUBMIT("mark gate:go", "ok", "ok", "mark", "mark", "mark");
    RUN_UNTIL(rig_count("run 0") == 1);
    ck_assert_int_eq(pool_stats(rig.pool).busy_workers, 1);
    pool_withdraw(tasks[3]->job);
    rig_touch("go");
    rig_expect(tasks[3], OUTCOME_VOID, NULL);
    rig_expect(tasks[5], OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("batch of 2 from 4"), 1);
}

static const struct {
    const char *script;
    enum outcome outcome;
    const char *error;
} bad_records[] = {
    {"await retry", OUTCOME_TIMEOUT, "deadline"},
    {"spin", OUTCOME_TIMEOUT, "still running"},
    {"segfault", OUTCOME_CRASH, "SIGSEGV"},
    {"_exit:3", OUTCOME_CRASH, "status 3"},
};

START_TEST(a_bad_record_costs_its_neighbours_nothing) {
    if (bad_records[_i].outcome == OUTCOME_TIMEOUT) {
        rig.lane->deadline_ms = 1000;
        rig.lane->grace_ms = _i == 0 ? RIG_LONG_MS : 100;
    }
    start(2, 10);
    SUBMIT("heed", bad_records[_i].script, "heed", "heed");
    rig_expect(tasks[1], bad_records[_i].outcome, bad_records[_i].error);
    rig_expect(tasks[0], OUTCOME_OK, NULL);
    rig_expect(tasks[2], OUTCOME_OK, NULL);
    rig_expect(tasks[3], OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("batch of 4"), 1);
    ck_assert_int_eq(rig_count("batch of 1"), rig_count("batch of") - 1);
}

START_TEST(cancelling_any_record_stops_the_call_and_the_others_run_again) {
    start(1, 10);
    SUBMIT("mark", "mark await retry", "heed mark", "heed mark");
    RUN_UNTIL(rig_count("run 1") == 1);
    pool_cancel(tasks[1]->job, CANCEL_REVOKED, RIG_LONG_MS);
    rig_expect(tasks[1], OUTCOME_VOID, NULL);
    rig_expect(tasks[0], OUTCOME_OK, NULL);
    rig_expect(tasks[2], OUTCOME_OK, NULL);
    rig_expect(tasks[3], OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run 0"), 1);
    ck_assert_int_eq(rig_count("cancelled 2"), 1);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(a_batch_entry_alone_serves_single_records) {
    rig.config.plugin = RIG_PLUGIN("batch_only");
    start(1, 1);
    SUBMIT("", "");
    rig_expect(tasks[0], OUTCOME_REJECTED, "1 of 1");
    rig_expect(tasks[1], OUTCOME_REJECTED, "1 of 1");
}

START_TEST(batches_without_a_batch_entry_are_refused) {
    rig.config.plugin = RIG_PLUGIN("level_one");
    start(1, 2);
    ck_assert_int_eq(pool_state(rig.pool), POOL_FAILED);
    ASSERT_CONTAINS(pool_problem(rig.pool), "pool_level_one.so takes one record at a time");
}

START_TEST(at_most_once_repeats_no_part_of_a_batch) {
    rig.config.commit_mode = COMMIT_AT_MOST_ONCE;
    if (bad_records[_i].outcome == OUTCOME_TIMEOUT) {
        rig.lane->deadline_ms = 500;
        rig.lane->grace_ms = _i == 0 ? RIG_LONG_MS : 100;
    }
    start(2, 10);
    SUBMIT(bad_records[_i].script, "heed");
    rig_expect(tasks[0], bad_records[_i].outcome, bad_records[_i].error);
    rig_expect(tasks[1], bad_records[_i].outcome, bad_records[_i].error);
    ck_assert_int_eq(rig_count("batch of"), 1);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool batches");
    TCase *tests = rig_case(suite, "filling");
    tcase_set_tags(tests, "sanitize");
    tcase_add_test(tests, each_record_has_its_own_verdict_error_and_emits);
    tcase_add_test(tests, an_emit_for_no_record_of_the_batch_is_no_success);
    tcase_add_test(tests, a_lone_record_does_not_wait_for_company);
    tcase_add_test(tests, batches_are_full_under_a_backlog);
    tcase_add_test(tests, a_batch_keeps_one_worker_busy_and_leaves_out_the_withdrawn);
    tcase_add_test(tests, cancelling_any_record_stops_the_call_and_the_others_run_again);
    tcase_add_test(tests, a_batch_entry_alone_serves_single_records);
    tcase_add_test(tests, batches_without_a_batch_entry_are_refused);

    tests = rig_case(suite, "faults");
    tcase_add_loop_test(tests, a_bad_record_costs_its_neighbours_nothing, 0, COUNT_OF(bad_records));
    tcase_add_loop_test(tests, at_most_once_repeats_no_part_of_a_batch, 0, COUNT_OF(bad_records));
    return suite;
}
