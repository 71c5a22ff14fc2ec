/* The rules of at-most-once delivery. */
#include "core/spending.h"
#include "tests/support/fake_lane.h"
#include "tests/support/suite.h"

static struct progress *progress(void) {
    return &fake.partitions[0].progress;
}

static void open_lane(void) {
    fake.scheduling.buffer = (struct load){100000, INT32_MAX};
    fake_open(1);
}

/* A started record, and then waiting ones of its key, each followed by that many finished ones. */
static struct task *scatter(int waiting, int between) {
    fake_read(0, "slow");
    struct task *first = fake_start();
    first->started = true;
    for (int i = 0; i < waiting; i++) {
        fake_read(0, "slow");
        progress_seek(progress(), progress()->position + between);
    }
    return first;
}

/* What the next owner would read. */
static struct checkpoint stored(int64_t spent, size_t size) {
    char text[CHECKPOINT_TEXT_SIZE];
    struct checkpoint checkpoint = spending_checkpoint(progress(), spent, size);
    checkpoint_write(&checkpoint, text, size);
    checkpoint_clear(&checkpoint);
    return checkpoint_read(checkpoint.offset, text, strlen(text));
}

START_TEST(only_what_has_not_started_is_given_back) {
    open_lane();
    scatter(2, 1);
    fake_read(0, "other");
    fake_start()->started = true;
    struct checkpoint checkpoint = stored(0, CHECKPOINT_TEXT_SIZE);
    for (int64_t offset = 0; offset < 7; offset++) {
        ck_assert_int_eq(checkpoint_has_finished(&checkpoint, offset),
                         offset != 1 && offset != 3 && offset != 6);
    }
    checkpoint_clear(&checkpoint);
    ck_assert_int_eq(spending_losses(progress(), 1).unstarted, 0);
    ck_assert_int_eq(spending_losses(progress(), 6).unstarted, 2);
    ck_assert_int_eq(spending_losses(progress(), 1).unwritten, 2);
}
END_TEST

START_TEST(a_commit_has_the_epoch_of_the_record_at_its_offset) {
    open_lane();
    scatter(3, 1);
    LIST_EACH (link, &progress()->unfinished) {
        task_by_offset(link)->leader_epoch = 10 + (int32_t)task_by_offset(link)->offset;
    }
    struct checkpoint checkpoint = spending_checkpoint(progress(), 2, CHECKPOINT_TEXT_SIZE);
    ck_assert_int_eq(checkpoint.offset, 3);
    ck_assert_int_eq(checkpoint.leader_epoch, 13);
    checkpoint_clear(&checkpoint);
}
END_TEST

static const int gaps[] = {1, 31, 32, 33, 1023, 1024, 40000, 2000000};

START_TEST(whatever_there_was_room_for_can_be_given_back) {
    open_lane();
    scatter(0, 0);
    int64_t tasks = 1;
    for (; spending_has_room(progress(), tasks, CHECKPOINT_TEXT_SIZE); tasks++) {
        fake_read(0, "slow");
        progress_seek(progress(), progress()->position + gaps[_i]);
    }
    ck_assert_int_gt(tasks, 500);
    struct checkpoint checkpoint = stored(0, CHECKPOINT_TEXT_SIZE);
    ck_assert_int_eq(checkpoint.offset, 1);
    ck_assert_int_eq((int64_t)checkpoint.finished_count, tasks - 1);
    checkpoint_clear(&checkpoint);
}
END_TEST

static const size_t small_sizes[] = {1, 64, 512, CHECKPOINT_TEXT_SIZE};

START_TEST(what_does_not_fit_is_lost_and_not_repeated) {
    open_lane();
    scatter(3000, 1);
    struct checkpoint checkpoint = stored(0, small_sizes[_i]);
    int64_t given_back = 0;
    for (int64_t offset = 0; offset < progress()->position; offset++) {
        bool finished = checkpoint_has_finished(&checkpoint, offset);
        ck_assert(finished || offset % 2 == 1);
        given_back += !finished;
    }
    ck_assert_int_ge(given_back, (int64_t)small_sizes[_i] / 2 - 64);
    ck_assert_int_eq(spending_losses(progress(), checkpoint.offset).unstarted, 3000 - given_back);
    checkpoint_clear(&checkpoint);
}
END_TEST

START_TEST(inherited_ranges_that_do_not_fit_are_not_dropped) {
    open_lane();
    struct checkpoint inherited = NO_CHECKPOINT;
    inherited.offset = 0;
    for (int64_t offset = 1; offset < 400; offset += 2) {
        checkpoint_add_range(&inherited, (struct range){offset, offset + 1});
    }
    progress_start(progress(), &inherited);
    struct checkpoint checkpoint = stored(0, 128);
    for (int64_t offset = 1; offset < 400; offset += 2) {
        ck_assert(checkpoint_has_finished(&checkpoint, offset));
    }
    ck_assert(!checkpoint_has_finished(&checkpoint, 398));
    ck_assert_int_eq(spending_losses(progress(), checkpoint.offset).unstarted,
                     checkpoint.offset / 2);
    checkpoint_clear(&checkpoint);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("spending");
    tcase_add_checked_fixture(cases, fake_setup, fake_teardown);
    tcase_add_test(cases, only_what_has_not_started_is_given_back);
    tcase_add_test(cases, a_commit_has_the_epoch_of_the_record_at_its_offset);
    tcase_add_loop_test(cases, whatever_there_was_room_for_can_be_given_back, 0, COUNT_OF(gaps));
    tcase_add_loop_test(cases, what_does_not_fit_is_lost_and_not_repeated, 0,
                        COUNT_OF(small_sizes));
    tcase_add_test(cases, inherited_ranges_that_do_not_fit_are_not_dropped);
    Suite *suite = suite_create("spending");
    suite_add_tcase(suite, cases);
    return suite;
}
