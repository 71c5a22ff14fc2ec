/* Tenants' shares of the workers, and what a commit says of records that are far behind. */
#include <string.h>

#include "base/alloc.h"
#include "core/summary.h"
#include "tests/support/fake_lane.h"
#include "tests/support/suite.h"

#define WORKERS 8
#define RUN_MS 20000

static struct route *route(void) {
    return fake.scheduler.current_routes[0];
}

static struct progress *progress(void) {
    return &fake.partitions[0].progress;
}

static void open_with_tenants(void) {
    fake.route.workers = WORKERS;
    fake.route.tenant.is_on = true;
    fake_open(1);
}

static struct task *read_for(uint64_t tenant) {
    struct arrival arrival = {{"t", .offset = progress()->position}, .leader_epoch = -1};
    struct task *task = router_admit(&fake.router, &fake.partitions[0], &arrival, FAKE_WALL_MS);
    task->knows_key = true;
    task_set_route(task, route(), &(struct tenant){tenant, 1, "t"});
    router_let_in(&fake.router, task->partition);
    return task;
}

/* Each tenant always has work, and its calls take that long. Gives the worker time that each got.
 */
static void serve(const int64_t *call_ms, size_t count, int64_t *served_ms) {
    struct task *calls[WORKERS] = {0};
    int64_t left_ms[WORKERS] = {0};
    for (size_t i = 0; i < count * 2 * WORKERS; i++) {
        read_for(i % count);
    }
    for (int ms = 0; ms < RUN_MS; ms++, fake_advance(1)) {
        for (int i = 0; i < WORKERS; i++) {
            if (calls[i] != NULL && left_ms[i] == 0) {
                struct flow *flow = calls[i]->share->flow;
                flow_note_duration(flow, 1000 * call_ms[flow->tenant.hash]);
                read_for(flow->tenant.hash);
                fake_end(calls[i], OUTCOME_OK);
                calls[i] = NULL;
            }
            if (calls[i] == NULL && (calls[i] = fake_start()) != NULL) {
                left_ms[i] = call_ms[calls[i]->share->flow->tenant.hash];
            }
            if (calls[i] != NULL) {
                served_ms[calls[i]->share->flow->tenant.hash]++;
                left_ms[i]--;
            }
        }
    }
}

START_TEST(a_slow_tenant_and_a_quick_one_get_equal_time) {
    int64_t served_ms[2] = {0};
    open_with_tenants();
    serve((int64_t[]){200, 10}, 2, served_ms);
    ck_assert_int_eq(served_ms[0] + served_ms[1], WORKERS * RUN_MS);
    ck_assert_int_lt(llabs(served_ms[0] - served_ms[1]), WORKERS * RUN_MS / 20);
}
END_TEST

START_TEST(a_lone_tenant_gets_every_worker_that_its_limits_allow) {
    static const struct {
        struct tenant_settings limits;
        int64_t busy_workers;
    } cases[] = {{{0}, WORKERS}, {{.workers = 3}, 3}, {{.rate = 20}, 2}};
    int64_t served_ms = 0;
    fake.route.tenant = cases[_i].limits;
    open_with_tenants();
    serve(&(int64_t){100}, 1, &served_ms);
    ck_assert_int_lt(llabs(served_ms - cases[_i].busy_workers * RUN_MS), RUN_MS / 50);
}
END_TEST

START_TEST(a_flow_is_freed_once_its_rate_has_nothing_against_it) {
    fake.route.tenant.rate = 1;
    open_with_tenants();
    for (uint64_t tenant = 0; tenant < 500; tenant++) {
        read_for(tenant);
        fake_call(OUTCOME_OK);
    }
    ck_assert_uint_eq(progress()->shares.of_tenants.count, 0);
    read_for(0);
    ck_assert_ptr_null(fake_start());
    fake_advance(1000);
    ck_assert_uint_eq(route()->tenants.count, 1);
    fake_call(OUTCOME_OK);
    fake_advance(1000);
    ck_assert_uint_eq(route()->tenants.count + route()->resting.count, 0);
}
END_TEST

START_TEST(a_record_that_changes_its_flow_is_new_to_that_breaker) {
    open_with_tenants();
    struct task *task = read_for(1);
    fake_call(OUTCOME_UNAVAILABLE);
    ck_assert(task->mark.unavailable);
    task_forget_route(task);
    task_set_route(task, route(), &(struct tenant){2, 1, "t"});
    ck_assert(!task->mark.unavailable);
}
END_TEST

static void leave_in_log(struct task *task) {
    share_fall_behind(task->share);
    stubs_append(&progress()->stubs, stub_of(task, task->share, fake.scheduler.now_ms));
    task->is_leaving = true;
    partition_drop_leaving(task->partition);
}

static struct checkpoint commit_and_read(void) {
    char text[CHECKPOINT_TEXT_SIZE];
    struct checkpoint own = progress_checkpoint(progress(), fake.scheduler.now_ms);
    checkpoint_write(&own, text, sizeof text);
    checkpoint_clear(&own);
    return checkpoint_read(own.offset, text, strlen(text));
}

START_TEST(a_flow_that_is_behind_takes_one_lag_however_many_its_records) {
    open_with_tenants();
    for (int i = 0; i < 5000; i++) {
        leave_in_log(read_for(1));
        read_for(2);
        fake_call(OUTCOME_OK);
    }
    struct checkpoint commit = commit_and_read();
    const struct stubs *stubs = &progress()->stubs;
    ck_assert_int_eq(commit.offset, 0);
    ck_assert_uint_eq(commit.lag_count, 1);
    ck_assert_int_eq(checkpoint_lag_of(&commit, stubs->items[0].share->flow->id), 0);
    ck_assert(checkpoint_in_range(&commit, 9999) && !checkpoint_has_finished(&commit, 0));
    checkpoint_clear(&commit);
}
END_TEST

/* Offset 0 stands for a record that is fetched again after its tenant's share has been freed. */
START_TEST(a_lag_covers_nothing_that_a_freed_share_has_finished) {
    open_with_tenants();
    struct task *old = read_for(2);
    task_forget_route(old);
    read_for(1);
    fake_call(OUTCOME_OK);
    task_set_route(old, route(), &(struct tenant){1, 1, "t"});
    ck_assert_int_eq(progress_lag_from(progress(), old->share), 2);
}
END_TEST

START_TEST(a_keys_lag_covers_nothing_that_an_earlier_owner_may_have_finished) {
    fake_open(1);
    checkpoint_add_range(&progress()->inherited, (struct range){10, 50});
    checkpoint_add_lag(&progress()->inherited, 7, 20);
    ck_assert_int_eq(progress_key_lag_from(progress(), 7), 20);
    ck_assert_int_eq(progress_key_lag_from(progress(), 8), 50);
}
END_TEST

/* With a gap, the next owner would repeat a retry after a later one of its key had run. */
START_TEST(retries_that_overflow_a_commit_are_left_out_from_one_offset_on) {
    enum {
        WAITING = 3000
    };
    fake.scheduling.buffer = (struct load){2 * WAITING, INT32_MAX};
    fake_open(1);
    progress()->has_no_lags = true;
    for (int i = 0; i < WAITING; i++) {
        fake_read(0, NULL);
        task_run_after(fake_start(), 600000);
        fake_read(0, NULL);
        fake_call(OUTCOME_OK);
    }
    struct checkpoint commit = commit_and_read();
    int64_t told = (int64_t)commit.finished_count;
    ck_assert(told > 2000 && told < WAITING);
    int wrong = 0;
    for (int64_t i = 0; i < WAITING; i++) {
        wrong += checkpoint_has_finished(&commit, 2 * i);
        wrong += checkpoint_has_finished(&commit, 2 * i + 1) != (i < told);
    }
    ck_assert_int_eq(wrong, 0);
    checkpoint_clear(&commit);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("flows");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, fake_setup, fake_teardown);
    tcase_add_test(cases, a_slow_tenant_and_a_quick_one_get_equal_time);
    tcase_add_loop_test(cases, a_lone_tenant_gets_every_worker_that_its_limits_allow, 0, 3);
    tcase_add_test(cases, a_flow_is_freed_once_its_rate_has_nothing_against_it);
    tcase_add_test(cases, a_record_that_changes_its_flow_is_new_to_that_breaker);
    tcase_add_test(cases, a_flow_that_is_behind_takes_one_lag_however_many_its_records);
    tcase_add_test(cases, a_lag_covers_nothing_that_a_freed_share_has_finished);
    tcase_add_test(cases, a_keys_lag_covers_nothing_that_an_earlier_owner_may_have_finished);
    tcase_add_test(cases, retries_that_overflow_a_commit_are_left_out_from_one_offset_on);
    Suite *suite = suite_create("flows");
    suite_add_tcase(suite, cases);
    return suite;
}
