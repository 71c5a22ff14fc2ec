/* What the simulation does not pin down: shares, turns, pace and the breaker's timing. */
#include "tests/support/fake_lane.h"
#include "tests/support/suite.h"

static int64_t watermark(void) {
    return progress_watermark(&fake.partitions[0].progress);
}

static int start_all(void) {
    int count = 0;
    while (fake_start() != NULL) {
        count++;
    }
    return count;
}

static void advance_to_next_event(void) {
    fake_advance(scheduler_next_ms(&fake.scheduler) - fake.scheduler.now_ms);
}

START_TEST(the_watermark_crosses_holes_but_no_unfinished_record) {
    fake_open(1);
    fake_read(0, "a");
    progress_seek(&fake.partitions[0].progress, 7);
    fake_read(0, "b");
    progress_seek(&fake.partitions[0].progress, 20);
    struct task *first = fake_start();
    fake_call(OUTCOME_OK);
    ck_assert_int_eq(watermark(), 0);
    fake_end(first, OUTCOME_OK);
    ck_assert_int_eq(watermark(), 20);
}
END_TEST

START_TEST(a_log_that_goes_back_voids_what_was_known_above) {
    fake_open(1);
    struct progress *progress = &fake.partitions[0].progress;
    struct checkpoint start = {.offset = 100};
    checkpoint_add_range(&start, (struct range){101, 200});
    progress_start(progress, &start);
    fake_read(0, "a");

    progress_seek(progress, 0);
    ck_assert_int_eq(watermark(), 0);
    ck_assert_int_eq(fake_start()->offset, 100); /* it is not lost */
    ck_assert(progress_read(progress, 0, -1));
    ck_assert(progress_read(progress, 150, -1));
}
END_TEST

START_TEST(ordering_decides_what_runs_at_once) {
    static const int expected[] = {
        [ORDERING_KEY] = 5, [ORDERING_PARTITION] = 1, [ORDERING_NONE] = 8};
    static const char *const keys[] = {"a", "a", "b", "b", "", "", NULL, NULL};
    fake.scheduling.ordering = (enum ordering)_i;
    fake_open(1);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        fake_read(0, keys[i]);
    }
    ck_assert_int_eq(start_all(), expected[_i]);
}
END_TEST

START_TEST(a_busy_partition_leaves_the_others_their_reserves) {
    fake_open(4);
    ck_assert_int_eq(fake_fill(0, "a"), 625);
    for (int i = 1; i < 4; i++) {
        ck_assert_int_eq(fake_fill(i, "a"), 125);
    }
}
END_TEST

START_TEST(room_for_a_burst_is_judged_as_if_it_had_been_read) {
    fake_open(4);
    const struct buffer *buffer = &fake.scheduler.buffer;
    struct load share = fake.partitions[0].load;
    ck_assert(buffer_has_room_after(buffer, share, (struct load){624, 1}));
    ck_assert(!buffer_has_room_after(buffer, share, (struct load){625, 1}));
    ck_assert(!buffer_has_room_after(buffer, share, (struct load){1, buffer->limit.bytes}));
}
END_TEST

START_TEST(bytes_bound_the_buffer_but_any_record_gets_through) {
    fake.scheduling.buffer.bytes = 1;
    fake_open(2);
    ck_assert_int_eq(fake_fill(0, "a"), 1);
    ck_assert_int_eq(fake_fill(1, "a"), 1);
}
END_TEST

START_TEST(partitions_take_turns) {
    fake_open(2);
    fake_fill(0, NULL);
    fake_read(1, NULL);
    ck_assert_int_eq(fake_start()->record.partition, 0);
    ck_assert_int_eq(fake_start()->record.partition, 1);
}
END_TEST

START_TEST(the_rate_is_even_and_idle_time_earns_no_burst) {
    fake.route.rate = 300;
    fake_open(1);
    fake_advance(60000);
    fake_fill(0, NULL);
    ck_assert_int_le(start_all(), 4);
    int total = 0;
    for (int ms = 0; ms < 2000; ms++) {
        fake_advance(1);
        int count = start_all();
        ck_assert_int_le(count, 1);
        total += count;
    }
    ck_assert_int_eq(total, 600);
}
END_TEST

START_TEST(an_outage_is_probed_ever_more_rarely_on_fresh_records) {
    static const int64_t waits_ms[] = {100, 200, 400, 800, 1600, 3200, 5000, 5000};
    fake_open(1);
    int count = fake_fill(0, NULL);
    for (int i = 0; i < 3; i++) {
        fake_call(OUTCOME_UNAVAILABLE);
    }
    for (size_t i = 0; i < COUNT_OF(waits_ms); i++) {
        fake_advance(waits_ms[i] - 1);
        ck_assert_ptr_null(fake_start());
        fake_advance(1);
        struct task *probe = fake_start();
        ck_assert_int_eq(probe->setbacks, 0);
        /* With nothing new there, the far end is tried only once. */
        ck_assert_int_eq(probe->offset > count - 10, i == 0);
        ck_assert_ptr_null(fake_start());
        fake_end(probe, OUTCOME_UNAVAILABLE);
    }
    ck_assert_int_eq(fake_forward_all(), 0);
}
END_TEST

START_TEST(the_neighbours_of_a_good_probe_go_first) {
    fake_open(1);
    int count = fake_fill(0, NULL);
    for (int i = 0; i < 3; i++) {
        fake_call(OUTCOME_UNAVAILABLE);
    }
    fake_advance(100);
    for (int i = 1; i <= 100; i++) {
        struct task *task = fake_start();
        ck_assert_int_eq(task->offset, count - i);
        fake_end(task, OUTCOME_OK);
    }
}
END_TEST

START_TEST(a_late_fresh_record_is_probed_before_those_that_were) {
    fake_open(1);
    for (int i = 0; i < 3; i++) {
        fake_read(0, NULL);
        fake_call(OUTCOME_UNAVAILABLE);
    }
    fake_advance(1000);
    fake_read(0, NULL);
    ck_assert_int_eq(fake_start()->offset, 3);
}
END_TEST

START_TEST(each_false_alarm_doubles_the_records_that_open_the_breaker_for_a_while) {
    static const int records[] = {3, 6, 12, 3};
    fake_open(1);
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        fake_advance(i == 3 ? 10000 : 0);
        fake_fill(0, NULL);
        int count = 0;
        for (; fake_breaker() != BREAKER_OPEN; count++) {
            fake_call(OUTCOME_UNAVAILABLE);
        }
        ck_assert_int_eq(count, records[i]);
        fake_advance(100);
        fake_call(OUTCOME_OK);
    }
}
END_TEST

START_TEST(recovery_ramps_up) {
    fake.route.breaker = 2;
    fake_open(1);
    fake_fill(0, NULL);
    fake_call(OUTCOME_FAILED);
    fake_call(OUTCOME_TIMEOUT);
    ck_assert_int_eq(fake_breaker(), BREAKER_OPEN);
    advance_to_next_event();
    fake_call(OUTCOME_OK);
    for (int window = 2; window < fake.route.workers; window *= 2) {
        start_all();
        ck_assert_int_eq(fake.scheduler.running, window);
        advance_to_next_event();
    }
    ck_assert_int_eq(fake_breaker(), BREAKER_CLOSED);
}
END_TEST

START_TEST(poison_does_not_open_the_breaker) {
    fake.route.breaker = 2;
    fake.routing.retries_in_place = true;
    fake_open(1);
    for (int i = 0; i < 10; i++) {
        fake_read(0, NULL);
        fake_call(OUTCOME_REJECTED);
    }
    fake_read(0, NULL);
    for (int i = 0; i < fake.route.attempts; i++) {
        fake_call(OUTCOME_FAILED);
        fake_advance(11000);
    }
    ck_assert_int_eq(fake_breaker(), BREAKER_CLOSED);
    ck_assert_int_eq(fake_forward_all(), 11);
}
END_TEST

START_TEST(a_lone_unavailable_record_waits_until_others_succeed) {
    fake_open(1);
    fake_read(0, NULL);
    for (int i = 0; i < 100; i++) {
        fake_call(OUTCOME_UNAVAILABLE);
        fake_advance(5000);
    }
    ck_assert_int_eq(fake_breaker(), BREAKER_CLOSED);

    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(fake_forward_all(), 0);
        struct task *lone = fake_start();
        fake_read(0, NULL);
        fake_call(OUTCOME_OK);
        fake_end(lone, OUTCOME_UNAVAILABLE);
        fake_advance(5000);
    }
    ck_assert_int_eq(fake_forward_all(), 1);
    ck_assert_int_eq(fake.metrics.records_retried_total, 1);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("scheduler");
    tcase_add_checked_fixture(cases, fake_setup, fake_teardown);
    tcase_add_test(cases, the_watermark_crosses_holes_but_no_unfinished_record);
    tcase_add_test(cases, a_log_that_goes_back_voids_what_was_known_above);
    tcase_add_loop_test(cases, ordering_decides_what_runs_at_once, 0, 3);
    tcase_add_test(cases, a_busy_partition_leaves_the_others_their_reserves);
    tcase_add_test(cases, room_for_a_burst_is_judged_as_if_it_had_been_read);
    tcase_add_test(cases, bytes_bound_the_buffer_but_any_record_gets_through);
    tcase_add_test(cases, partitions_take_turns);
    tcase_add_test(cases, the_rate_is_even_and_idle_time_earns_no_burst);
    tcase_add_test(cases, an_outage_is_probed_ever_more_rarely_on_fresh_records);
    tcase_add_test(cases, a_late_fresh_record_is_probed_before_those_that_were);
    tcase_add_test(cases, the_neighbours_of_a_good_probe_go_first);
    tcase_add_test(cases, each_false_alarm_doubles_the_records_that_open_the_breaker_for_a_while);
    tcase_add_test(cases, recovery_ramps_up);
    tcase_add_test(cases, poison_does_not_open_the_breaker);
    tcase_add_test(cases, a_lone_unavailable_record_waits_until_others_succeed);
    Suite *suite = suite_create("scheduler");
    suite_add_tcase(suite, cases);
    return suite;
}
