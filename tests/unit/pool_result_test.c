/* What a call leaves besides its verdict, and calls that may not be repeated. */
#include <stdio.h>

#include "tests/support/pool_rig.h"

/* Around the size that fits in shared memory, and near the limit. */
static const size_t sizes[] = {0, 985, 986, 987, 100000, 8000000};

START_TEST(emits_of_any_size_arrive) {
    char script[64];
    snprintf(script, sizeof script, "emit:%zu", sizes[_i]);
    rig_start();
    struct test_job *task = rig_submit(script);
    rig_expect(task, OUTCOME_OK, NULL);
    rig_expect_emits(task, 1, sizes[_i]);
    task = rig_submit("ok");
    rig_expect(task, OUTCOME_OK, NULL);
    rig_expect_emits(task, 0, 0);
}

START_TEST(only_a_success_has_emits) {
    rig.lane->workers = 1;
    rig_start();
    struct test_job *failed = rig_submit("emit:4 retry");
    struct test_job *next = rig_submit("emit:2 emit:2 emit-astray emit:2");
    rig_expect(failed, OUTCOME_FAILED, NULL);
    rig_expect_emits(failed, 0, 0);
    rig_expect(next, OUTCOME_OK, NULL);
    rig_expect_emits(next, 4, 7);
}

START_TEST(a_refused_emit_fails_the_call) {
    rig_start();
    struct test_job *task = rig_submit("emit:1 emit-to:a/b say:fine ok");
    rig_expect(task, OUTCOME_FAILED, "weir_emit refused a message: its topic is not a legal name");
    rig_expect_emits(task, 0, 0);
    rig_expect(rig_submit("emit:9000000 emit:9000000"), OUTCOME_FAILED, "16MB");
}

START_TEST(the_duration_is_the_calls) {
    rig.lane->workers = 1;
    rig_start();
    struct test_job *slow = rig_submit("sleep:20 gate:go");
    struct test_job *unstarted = rig_submit("ok");
    pool_withdraw(unstarted->job);
    rig_touch("go");
    rig_expect(slow, OUTCOME_OK, NULL);
    ck_assert_int_ge(slow->duration_us, 20000);
    ck_assert_int_eq(unstarted->duration_us, -1);
}

static const struct {
    const char *script;
    int64_t ms;
} waits[] = {
    {"after:1500 unavailable", 1500},         {"unavailable", 0},   {"after:-5 unavailable", 0},
    {"after:2000000000 unavailable", 600000}, {"after:1500 ok", 0},
};

START_TEST(a_requested_wait_is_passed_on) {
    rig.lane->workers = 1;
    rig_start();
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        struct test_job *task = rig_submit(waits[i].script);
        RUN_UNTIL(task->ended);
        ck_assert_int_eq(task->retry_after_ms, waits[i].ms);
    }
}

START_TEST(settings_can_be_listed_and_there_is_no_connection_without_postgres) {
    rig_start();
    rig_expect(rig_submit("name:0 retry"), OUTCOME_FAILED, "folder");
    rig_expect(rig_submit("name:1 retry"), OUTCOME_FAILED, "no more");
    rig_expect(rig_submit("connection retry"), OUTCOME_FAILED, "no connection");
}

#define TRACE "0123456789abcdef0123456789abcdef"

START_TEST(a_log_line_has_the_records_trace) {
    static const char parent[] = "00-" TRACE "-0123456789abcdef-01";
    struct header header = {"traceparent", {parent, sizeof parent - 1}};
    rig_start();
    struct record record = {
        .topic = "t", .value = {"log:2", 5}, .headers = &header, .header_count = 1};
    rig_expect(rig_submit_record(record, 1, false), OUTCOME_OK, NULL);
    RUN_UNTIL(strstr(rig_read("log"), "a line") != NULL);
    ASSERT_CONTAINS(rig_read("log"), TRACE);
}

static void start_at_most_once(void) {
    rig.config.commit_mode = COMMIT_AT_MOST_ONCE;
    rig.lane->workers = 2;
    rig_start();
}

START_TEST(a_crash_ends_the_started_calls_and_spares_the_rest) {
    start_at_most_once();
    struct test_job *bystander = rig_submit("mark gate:never");
    struct test_job *culprit = rig_submit("mark gate:go segfault");
    RUN_UNTIL(rig_count("run") == 2);
    struct test_job *waiting = rig_submit("mark");
    if (_i == 1) {
        pool_withdraw(bystander->job);
    }
    rig_touch("go");
    rig_expect(culprit, OUTCOME_CRASH, "SIGSEGV");
    rig_expect(bystander, OUTCOME_FAILED, "no fault of this record; with mode = at-most-once");
    rig_expect(waiting, OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run"), 3);
}

START_TEST(only_a_call_that_never_started_is_void) {
    start_at_most_once();
    struct test_job *polite = rig_submit("mark await say:interrupted retry");
    struct test_job *defiant = rig_submit("mark block");
    RUN_UNTIL(rig_count("run") == 2);
    struct test_job *waiting = rig_submit("mark");
    pool_cancel(waiting->job, CANCEL_REVOKED, RIG_LONG_MS);
    pool_cancel(polite->job, CANCEL_REVOKED, RIG_LONG_MS);
    rig_expect(waiting, OUTCOME_VOID, NULL);
    rig_expect(polite, OUTCOME_FAILED, "interrupted");
    pool_cancel(defiant->job, CANCEL_SHUTDOWN, 0);
    rig_expect(defiant, OUTCOME_FAILED, "its host was killed during the call");
    ck_assert_int_eq(rig_count("run"), 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool results");
    TCase *tests = rig_case(suite, "results");
    tcase_set_tags(tests, "sanitize");
    tcase_add_loop_test(tests, emits_of_any_size_arrive, 0, COUNT_OF(sizes));
    tcase_add_test(tests, only_a_success_has_emits);
    tcase_add_test(tests, a_refused_emit_fails_the_call);
    tcase_add_test(tests, the_duration_is_the_calls);
    tcase_add_test(tests, a_requested_wait_is_passed_on);
    tcase_add_test(tests, settings_can_be_listed_and_there_is_no_connection_without_postgres);
    tcase_add_test(tests, a_log_line_has_the_records_trace);

    tests = rig_case(suite, "at most once");
    tcase_add_loop_test(tests, a_crash_ends_the_started_calls_and_spares_the_rest, 0, 2);
    tcase_add_test(tests, only_a_call_that_never_started_is_void);
    return suite;
}
