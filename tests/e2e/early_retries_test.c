/* A mended handler works off its backlog at once. Every backoff here outlasts the
 * test, so a retry that runs was brought forward. */
#include "tests/support/e2e/letters.h"
#include "tests/support/http/app.h"

static void set_up(void) {
    create_topic(the.topic, 1);
    configure("retry", "backoff = 1h");
}

static void wait_for_retries(struct instance *weir, int count) {
    WAIT_FOR_VALUE(metric_of(weir, "retry", "buffered_records") +
                       metric_of(weir, "retry", "backlog_records"),
                   count);
}

static bool commit_has_history(void) {
    return strncmp(committed_metadata(the.retry_group, the.retry_topic, 0), "weir4:", 6) == 0;
}

START_TEST(a_new_version_brings_retries_forward_once_and_spends_no_attempt) {
    set_up();
    configure("handler", "version = bad");
    configure("retry", "attempts = 2");
    PRODUCE(.key = "a", .value = "fail-while=broken");
    PRODUCE(.key = "b", .value = "fail");
    raise_flag("broken");
    struct instance *weir = start_weir();
    wait_for_retries(weir, 2);
    ck_assert_str_eq(header_text(&read_topic(the.retry_topic).items[0], "weir.handler.version"),
                     "bad");

    lower_flag("broken");
    configure("handler", "version = good");
    reconfigure(weir);
    WAIT_UNTIL(has_succeeded(0, 0) && has_logged(weir, "an early attempt failed"));
    ck_assert(has_logged(weir, "handler version good, after bad"));
    stop_weir(weir);

    weir = start_weir();
    wait_for_retries(weir, 1);
    HOLDS_FOR(1500, calls_on(0, 1).count == 2 && written_to(the.dlq_topic) == 0);
    stop_weir(weir);

    /* Its header names this version, and the commit the one that has failed it since. */
    configure("handler", "version = bad");
    start_weir();
    WAIT_UNTIL(calls_on(0, 1).count == 3);
    ck_assert_int_eq(calls_on(0, 1).items[2].attempt, 2);
}
END_TEST

START_TEST(retries_in_the_backlog_come_forward_too) {
    set_up();
    configure("handler", "version = bad");
    configure("main", "breaker = off");
    configure("retry", "buffer.records = 50");
    produce_many(1000, "fail-while=broken");
    raise_flag("broken");
    struct instance *weir = start_weir();
    wait_for_retries(weir, 1000);
    ck_assert_int_gt(metric_of(weir, "retry", "backlog_records"), 900);

    lower_flag("broken");
    if (_i == 0) {
        configure("handler", "version = good");
        reconfigure(weir);
    } else {
        RUN(0, "retry", "--now");
    }
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 1000);
    ck_assert_int_eq(count_calls(), 2000);
}
END_TEST

static int most_calls_at_once(void) {
    struct logged_calls calls = all_calls();
    int most = 0;
    for (size_t i = 0; i < calls.count; i++) {
        int beside = 0;
        for (size_t j = 0; j <= i && calls.items[i].attempt > 1; j++) {
            beside += calls.items[j].ended_us > calls.items[i].started_us;
        }
        most = MAX(most, beside);
    }
    return most;
}

START_TEST(early_retries_get_the_main_lanes_workers_unless_the_retry_lane_has_a_limit) {
    set_up();
    configure("main", "workers = 20");
    configure("main", "breaker = off");
    unconfigure("retry", "workers");
    if (_i == 1) {
        configure("retry", "workers = 5");
    }
    produce_many(10, "fail*1");
    produce_many(40, "fail*1 wait-for=go");
    struct instance *weir = start_weir();
    wait_for_retries(weir, 50);
    RUN(0, "retry", "--now");
    WAIT_UNTIL(most_calls_at_once() >= (_i == 0 ? 20 : 5));
    HOLDS_FOR(500, _i == 0 || most_calls_at_once() == 5);
    raise_flag("go");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), 100);
    WAIT_UNTIL(_i == 1 || has_logged(weir, "back to 5 workers"));
    ck_assert_int_eq(metric_of(weir, "retry", "host_restarts_total"), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(an_apps_header_names_its_version) {
    set_up();
    configure("main", "handler = %s", app_start((struct app_options){0}));
    unconfigure("handler", NULL);
    app_force_reply("HTTP/1.1 500 Oops\r\nWeir-Version: 2\r\nContent-Length: 0\r\n\r\n");
    PRODUCE(.key = "a", .value = "x");
    struct instance *weir = start_weir();
    wait_for_retries(weir, 1);

    app_force_reply("HTTP/1.1 200 OK\r\nWeir-Version: 1\r\nContent-Length: 0\r\n\r\n");
    PRODUCE(.key = "b", .value = "x");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(app_request_count(), 3);
}
END_TEST

START_TEST(a_breaker_that_closes_brings_forward_the_run_that_opened_it) {
    set_up();
    configure("main", "breaker = 5");
    configure("main", "workers = 1");
    PRODUCE(.key = "poison", .value = "fail");
    PRODUCE(.key = "sound", .value = "sleep=20");
    raise_flag("down");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 1));
    produce_many(5, "fail-while=down");
    wait_for_retries(weir, 6);
    ck_assert_int_eq(metric_of(weir, "main", "breaker_opens_total"), 1);

    lower_flag("down");
    PRODUCE(.key = "probe", .value = "");
    WAIT_FOR_VALUE(count_succeeded(), 7);
    HOLDS_FOR(300, calls_on(0, 0).count == 1);
}
END_TEST

START_TEST(retry_now_needs_no_instance_and_never_runs_twice) {
    set_up();
    if (_i == 1) {
        configure("retry", "topic = none");
    }
    PRODUCE(.key = "a", .value = "fail");
    struct instance *weir = start_weir();
    WAIT_UNTIL(_i == 1 ? has_logged(weir, "attempt 1 of") : written_to(the.retry_topic) == 1);
    stop_weir(weir);

    ASSERT_MENTIONS(RUN(0, "retry", "--now").output, "due now");
    weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "an early attempt failed") && (_i == 1 || commit_has_history()));
    stop_weir(weir);

    weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, _i == 1 ? "main" : "retry", "buffered_records"), 1);
    HOLDS_FOR(1000, count_calls() == 2);
    RUN(0, "retry", "--now");
    WAIT_UNTIL(count_calls() == 3);
    ck_assert_int_eq(calls_on(0, 0).items[2].attempt, 2);
}
END_TEST

START_TEST(retry_now_can_be_narrowed) {
    set_up();
    configure("tenant", "id = header:tenant");
    configure("route.refunds", "when = key is refund*");
    configure("route.refunds", "handler = %s", test_plugin("scripted"));
    PRODUCE(.key = "refund", .value = "fail*1", .headers = HEADERS({"tenant", .value = "acme"}));
    PRODUCE(.key = "order", .value = "fail*1", .headers = HEADERS({"tenant", .value = "acme"}));
    PRODUCE(.key = "order", .value = "fail*1", .headers = HEADERS({"tenant", .value = "zeta"}));
    struct instance *weir = start_weir();
    wait_for_retries(weir, 3);

    ASSERT_MENTIONS(RUN(2, "retry", "--now", "--route", "refund").errors, "no route named refund");
    ASSERT_MENTIONS(RUN(2, "retry").errors, "--now");
    RUN(0, "retry", "--now", "--route", "Refunds");
    WAIT_UNTIL(has_succeeded(0, 0));
    RUN(0, "retry", "--now", "--tenant", "zeta");
    WAIT_UNTIL(has_succeeded(0, 2));
    HOLDS_FOR(300, !has_succeeded(0, 1));
}
END_TEST

START_TEST(a_replay_runs_before_the_later_retries_of_its_key) {
    set_up();
    configure("retry", "attempts = 2");
    create_topic(the.dlq_topic, 1);
    PRODUCE(.key = "order", .value = "as=created");
    PRODUCE(.key = "order", .value = "as=paid fail-while=missing");
    set_committed(the.group, the.topic, 0, 1, NULL);
    DEAD_LETTER(.offset = 0, .key = "order", .value = "as=created");
    raise_flag("missing");
    struct instance *weir = start_weir();
    wait_for_retries(weir, 1);

    /* A main lane that finds both must hold the key for the one that finishes last. */
    stop_weir(weir);
    ck_assert_int_eq(replay_all(), 1);
    PRODUCE(.key = "order", .value = "as=shipped");
    weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 0) && has_logged(weir, "an early attempt failed"));
    HOLDS_FOR(1000, calls_on(0, 2).count == 0);

    lower_flag("missing");
    RUN(0, "retry", "--now");
    WAIT_UNTIL(has_succeeded(0, 2));
    ck_assert(has_succeeded(0, 1));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("early_retries");
    add_scenario(suite, a_new_version_brings_retries_forward_once_and_spends_no_attempt, "");
    add_scenario_loop(suite, retries_in_the_backlog_come_forward_too, "slow", 2);
    add_scenario_loop(suite,
                      early_retries_get_the_main_lanes_workers_unless_the_retry_lane_has_a_limit,
                      "slow sanitize", 2);
    add_scenario(suite, an_apps_header_names_its_version, "");
    add_scenario(suite, a_breaker_that_closes_brings_forward_the_run_that_opened_it, "");
    add_scenario_loop(suite, retry_now_needs_no_instance_and_never_runs_twice, "slow sanitize", 2);
    add_scenario(suite, retry_now_can_be_narrowed, "");
    add_scenario(suite, a_replay_runs_before_the_later_retries_of_its_key, "sanitize");
    return suite;
}
