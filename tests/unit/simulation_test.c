/* SEED=n replays one seed, and SEEDS=n runs that many. */
#include <stdlib.h>

#include "tests/support/sim.h"
#include "tests/support/suite.h"

#define DEFAULT_SEEDS 2000

static unsigned number_from(const char *variable, unsigned otherwise) {
    const char *text = getenv(variable);
    return text != NULL ? (unsigned)strtoul(text, NULL, 10) : otherwise;
}

START_TEST(guarantees_hold_under_random_faults) {
    struct sim_coverage coverage = {0};
    if (getenv("SEED") != NULL) {
        sim_run(number_from("SEED", 0), &coverage);
        return;
    }
    unsigned seeds = number_from("SEEDS", DEFAULT_SEEDS);
    for (unsigned seed = 1; seed <= seeds; seed++) {
        sim_run(seed, &coverage);
    }
    /* A simulation that stopped reaching these would pass for the wrong reason. */
    ck_assert_int_gt(coverage.parked, seeds);
    ck_assert_int_gt(coverage.followed, seeds);
    ck_assert_int_gt(coverage.already_finished, seeds);
    ck_assert_int_gt(coverage.crashes, seeds);
    ck_assert_int_gt(coverage.revokes, seeds);
    ck_assert_int_gt(coverage.late_writes, seeds);
    ck_assert_int_gt(coverage.breaker_opens, seeds / 2);
}
END_TEST

START_TEST(every_record_runs_whatever_becomes_of_the_log) {
    struct sim_log_coverage coverage = {0};
    if (getenv("SEED") != NULL) {
        sim_run_logs(number_from("SEED", 0), &coverage);
        return;
    }
    unsigned seeds = number_from("SEEDS", DEFAULT_SEEDS);
    for (unsigned seed = 1; seed <= seeds; seed++) {
        sim_run_logs(seed, &coverage);
    }
    ck_assert_int_gt(coverage.truncations, seeds);
    ck_assert_int_gt(coverage.new_topics, seeds / 4);
    ck_assert_int_gt(coverage.mirrors, seeds / 4);
    ck_assert_int_gt(coverage.doubts, seeds);
    ck_assert_int_gt(coverage.outdated_ranges, seeds / 20);
    ck_assert_int_gt(coverage.spared, seeds);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("seeds");
    tcase_set_timeout(cases, 0); /* every seed is bounded in steps */
    tcase_add_test(cases, guarantees_hold_under_random_faults);
    Suite *suite = suite_create("simulation");
    suite_add_tcase(suite, cases);
    cases = tcase_create("logs");
    tcase_set_timeout(cases, 0);
    tcase_add_test(cases, every_record_runs_whatever_becomes_of_the_log);
    suite_add_tcase(suite, cases);
    return suite;
}
