/* The concurrency limit, against model apps on a simulated clock. There is always a backlog. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "core/adaptive.h"
#include "tests/support/suite.h"

#define TICK_MS 10
#define GRACE_MS 60000
#define CALLS_MAX 30000
#define SERVERS_MAX 256

static struct app {
    int64_t call_ms;
    bool varies;      /* calls take an exponentially distributed time */
    int servers;      /* that take calls from one queue; 0 for any number */
    int64_t capacity; /* above which it refuses calls; 0 for none */
    int hang_every;
} app;

static struct model {
    struct adaptive adaptive;
    int64_t now_ms;
    unsigned seed;
    int64_t free_at_ms[SERVERS_MAX];
    struct {
        int64_t started_ms, ends_ms;
        bool overdue;
    } calls[CALLS_MAX];
    int64_t count, overdue;
    int64_t started, succeeded, refused, ever_overdue, longest_ms;
} model;

static void begin(int64_t workers, int64_t deadline_ms, struct app chosen) {
    app = chosen;
    model = (struct model){.now_ms = 1000000, .seed = 7};
    adaptive_configure(&model.adaptive, &(struct adaptive_settings){true, workers, deadline_ms});
}

static int64_t time_of_reply(void) {
    double chance = (rand_r(&model.seed) + 1.0) / (RAND_MAX + 1.0);
    int64_t took_ms = app.varies ? (int64_t)(-log(chance) * (double)app.call_ms) : app.call_ms;
    if (app.hang_every > 0 && model.started % app.hang_every == 0) {
        return NEVER;
    }
    int64_t *soonest = model.free_at_ms;
    for (int i = 1; i < app.servers; i++) {
        soonest = model.free_at_ms[i] < *soonest ? &model.free_at_ms[i] : soonest;
    }
    return app.servers == 0 ? model.now_ms + took_ms
                            : (*soonest = MAX(*soonest, model.now_ms) + took_ms);
}

static void end_calls(void) {
    int64_t deadline_ms = model.adaptive.settings.deadline_ms;
    for (int64_t i = model.count - 1; i >= 0; i--) {
        int64_t took_ms = model.now_ms - model.calls[i].started_ms;
        bool has_reply = model.now_ms >= model.calls[i].ends_ms;
        if (has_reply) {
            model.succeeded++;
            model.longest_ms = MAX(model.longest_ms, took_ms);
            adaptive_note_success(&model.adaptive, model.now_ms, took_ms * 1000);
        }
        if (has_reply || took_ms >= deadline_ms + GRACE_MS) {
            model.overdue -= model.calls[i].overdue;
            model.calls[i] = model.calls[--model.count];
        } else if (took_ms >= deadline_ms && !model.calls[i].overdue) {
            model.calls[i].overdue = true;
            model.overdue++;
            model.ever_overdue++;
            adaptive_note_timeouts(&model.adaptive, 1);
        }
    }
}

static void start_calls(void) {
    while (model.count - model.overdue < model.adaptive.limit) {
        if (app.capacity > 0 && model.count >= app.capacity) {
            model.refused++;
            adaptive_note_overload(&model.adaptive, model.now_ms);
            return;
        }
        model.started++;
        model.calls[model.count].started_ms = model.now_ms;
        model.calls[model.count].overdue = false;
        model.calls[model.count++].ends_ms = time_of_reply();
    }
}

/* Returns the mean limit. The counts are those of this run alone. */
static int64_t run_for(int64_t ms) {
    int64_t sum = 0;
    model.succeeded = model.refused = model.ever_overdue = model.longest_ms = 0;
    for (int64_t end_ms = model.now_ms + ms; model.now_ms < end_ms; model.now_ms += TICK_MS) {
        end_calls();
        if (model.now_ms >= model.adaptive.next_step_ms) {
            adaptive_step(&model.adaptive, model.now_ms, INT64_MAX, model.overdue);
        }
        start_calls();
        sum += model.adaptive.limit;
    }
    return sum / (ms / TICK_MS);
}

static const struct app healthy_apps[] = {
    {.call_ms = 10},   {.call_ms = 1000},  {.call_ms = 1000, .varies = true},
    {.call_ms = 9000}, {.call_ms = 25000}, {.call_ms = 8000, .varies = true},
};

START_TEST(a_healthy_app_reaches_workers_within_ten_seconds) {
    int64_t workers = _i % 2 == 0 ? 64 : 10000;
    begin(workers, 30000, healthy_apps[_i / 2]);
    int64_t most = 0;
    for (int i = 0; i < 20; i++) {
        run_for(500);
        most = MAX(most, model.adaptive.limit);
    }
    ck_assert_int_eq(most, workers);
    ck_assert_int_ge(run_for(workers == 64 ? 600000 : 60000), workers * 9 / 10);
}

static const struct {
    int64_t workers, deadline_ms;
    struct app app;
} small_apps[] = {
    {64, 2000, {.call_ms = 100, .servers = 2}},
    {64, 30000, {.call_ms = 100, .servers = 2}},
    {10000, 30000, {.call_ms = 100, .servers = 2}},
    {10000, 30000, {.call_ms = 100, .servers = 2, .varies = true}},
    {1000, 30000, {.call_ms = 500, .servers = 16}},
    {10000, 5000, {.call_ms = 200, .servers = 200}},
};

START_TEST(a_small_app_is_kept_busy_and_is_not_flooded) {
    begin(small_apps[_i].workers, small_apps[_i].deadline_ms, small_apps[_i].app);
    run_for(120000);
    ck_assert_int_eq(model.ever_overdue, 0);
    ck_assert_int_ge(model.succeeded, app.servers * 120000 / app.call_ms * 9 / 10);
}

START_TEST(a_small_slow_app_recovers_from_the_first_flood) {
    begin(64, 30000, (struct app){.call_ms = 5000, .servers = 2});
    run_for(400000);
    run_for(600000);
    ck_assert_int_eq(model.ever_overdue, 0);
    ck_assert_int_ge(model.succeeded, 230);
}

START_TEST(the_limit_follows_an_app_that_is_scaled_down_and_up) {
    begin(1000, 2000, (struct app){.call_ms = 100, .servers = 256});
    ck_assert_int_ge(run_for(30000), 800);
    app.servers = 4;
    run_for(90000);
    ck_assert_int_le(run_for(30000), 30);
    ck_assert_int_eq(model.adaptive.reason, LIMIT_SLOW);
    ck_assert_int_ge(model.succeeded, 1100);
    app.servers = 256;
    run_for(10000);
    ck_assert_int_eq(model.adaptive.limit, 1000);
}

START_TEST(an_app_that_has_only_become_slower_gets_its_calls_back) {
    begin(64, 30000, (struct app){.call_ms = 100});
    run_for(10000);
    app.call_ms = 12000;
    run_for(90000);
    ck_assert_int_eq(run_for(300000), 64);
}

START_TEST(a_few_hung_calls_do_not_lower_the_limit) {
    begin(64, 2000, (struct app){.call_ms = 100, .hang_every = 100});
    run_for(5000);
    ck_assert_int_eq(run_for(60000), 64);
    ck_assert_int_gt(model.ever_overdue, 100);
}

START_TEST(an_app_that_hangs_gets_few_calls_until_it_answers) {
    begin(64, 2000, (struct app){.call_ms = 100});
    run_for(5000);
    app.hang_every = 1;
    run_for(20000);
    ck_assert_int_eq(run_for(20000), 2);
    ck_assert_int_eq(model.adaptive.reason, LIMIT_TIMEOUTS);
    app.hang_every = 0;
    run_for(10000);
    ck_assert_int_eq(model.adaptive.limit, 64);
}

START_TEST(an_app_that_refuses_is_asked_for_about_what_it_takes) {
    begin(64, 30000, (struct app){.call_ms = 100, .capacity = 10});
    run_for(10000);
    ck_assert_int_le(run_for(60000), 12);
    ck_assert_int_ge(model.succeeded, 4800);
    ck_assert_int_le(model.refused, model.succeeded / 20);
    app.capacity = 0;
    run_for(10000);
    ck_assert_int_eq(model.adaptive.limit, 64);
}

START_TEST(the_limit_rises_only_when_it_is_in_the_way) {
    begin(64, 30000, (struct app){0});
    for (int i = 0; i < 10; i++) {
        adaptive_step(&model.adaptive, model.now_ms += ADAPTIVE_STEP_MS, 7, 0);
    }
    ck_assert_int_eq(model.adaptive.limit, 8);
    ck_assert_int_eq(model.adaptive.reason, LIMIT_START);
}

START_TEST(a_reload_keeps_the_limit_within_the_workers) {
    begin(64, 30000, (struct app){.call_ms = 100});
    run_for(5000);
    adaptive_configure(&model.adaptive, &(struct adaptive_settings){true, 20, 30000});
    ck_assert_int_eq(model.adaptive.limit, 20);
    adaptive_configure(&model.adaptive, &(struct adaptive_settings){false, 500, 30000});
    ck_assert_int_eq(model.adaptive.limit, 500);
    ck_assert_int_eq(model.adaptive.reason, LIMIT_FIXED);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("adaptive concurrency");
    TCase *tests = tcase_create("limit");
    tcase_set_timeout(tests, 120);
    suite_add_tcase(suite, tests);
    tcase_add_loop_test(tests, a_healthy_app_reaches_workers_within_ten_seconds, 0,
                        2 * COUNT_OF(healthy_apps));
    tcase_add_loop_test(tests, a_small_app_is_kept_busy_and_is_not_flooded, 0,
                        COUNT_OF(small_apps));
    tcase_add_test(tests, a_small_slow_app_recovers_from_the_first_flood);
    tcase_add_test(tests, the_limit_follows_an_app_that_is_scaled_down_and_up);
    tcase_add_test(tests, an_app_that_has_only_become_slower_gets_its_calls_back);
    tcase_add_test(tests, a_few_hung_calls_do_not_lower_the_limit);
    tcase_add_test(tests, an_app_that_hangs_gets_few_calls_until_it_answers);
    tcase_add_test(tests, an_app_that_refuses_is_asked_for_about_what_it_takes);
    tcase_add_test(tests, the_limit_rises_only_when_it_is_in_the_way);
    tcase_add_test(tests, a_reload_keeps_the_limit_within_the_workers);
    return suite;
}
