/* What the router does with a record that a topic refuses. */
#include "tests/support/fake_lane.h"
#include "tests/support/suite.h"

static struct task *next_forward(void) {
    struct forward forward;
    return router_next_forward(&fake.router, FAKE_WALL_MS, &forward) ? forward.task : NULL;
}

START_TEST(a_skipped_record_is_tried_whole_again_after_its_pointer_fails) {
    fake_open(1);
    fake_read(0, "a");
    fake_call(OUTCOME_REJECTED);
    struct task *task = next_forward();
    router_forward_failed(&fake.router, task, true, "refused");
    ck_assert(router_skip(&fake.router, task));

    router_forward_failed(&fake.router, next_forward(), true, "refused");
    ck_assert(task->as_pointer);
    ck_assert_ptr_null(task->obstacle);

    router_forward_failed(&fake.router, next_forward(), true, "refused again");
    ck_assert(!task->as_pointer);
    ck_assert_str_eq(task->obstacle, "refused again");
    ck_assert_ptr_null(next_forward());
    fake_advance(5000);
    ck_assert_int_eq(fake_forward_all(), 1);
    ck_assert_int_eq(fake.metrics.records_skipped_total, 1);
}
END_TEST

START_TEST(many_refused_records_are_sent_again_a_few_at_a_time) {
    fake.scheduling.buffer = (struct load){1000, 1000000};
    fake_open(1);
    for (int i = 0; i < 400; i++) {
        fake_read(0, NULL);
        fake_call(OUTCOME_REJECTED);
        router_forward_failed(&fake.router, next_forward(), true, "refused");
    }
    for (int second = 0; second < 2; second++) {
        fake_advance(1000);
        ck_assert_int_eq(fake_forward_all(), 200);
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("refusal");
    tcase_add_checked_fixture(cases, fake_setup, fake_teardown);
    tcase_add_test(cases, a_skipped_record_is_tried_whole_again_after_its_pointer_fails);
    tcase_add_test(cases, many_refused_records_are_sent_again_a_few_at_a_time);
    Suite *suite = suite_create("refusal");
    suite_add_tcase(suite, cases);
    return suite;
}
