/* Routes in a running weir. A route that runs the scripted plugin labels its calls with its name.
 */
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/redis.h"
#include "tests/support/http/trial.h"

enum {
    ENDLESS = 100000,
};

static void add_route(const char *name) {
    const char *section = formatted("route.%s", name);
    configure(section, "when = header:type is %s", name);
    configure(section, "handler.script = as=%s", name);
}

static void add_app_route(const char *url) {
    configure("route.app", "when = header:type is app");
    configure("route.app", "handler = %s", url);
}

static void produce(const char *type, const char *key, const char *value) {
    PRODUCE(.key = key, .value = value, .headers = HEADERS({.name = "type", .value = type}));
    flush_produced();
}

static struct logged_call last_call_on(int64_t offset) {
    struct logged_calls calls = calls_on(0, offset);
    ck_assert_uint_gt(calls.count, 0);
    return calls.items[calls.count - 1];
}

static void expect_route(int64_t offset, const char *label) {
    struct logged_call call = last_call_on(offset);
    ck_assert_str_eq(call.label, label);
}

START_TEST(records_go_to_a_plugin_an_app_or_nowhere) {
    create_topic(the.topic, 1);
    add_route("own");
    add_app_route(app_start((struct app_options){0}));
    configure("route.noise", "when = json:/source is not web");
    configure("route.noise", "handler = ignore");
    produce("own", "k", "taken by the first that matches");
    produce("app", "k", "for the app");
    produce("other", "k", "{\"source\":\"bot\"}");
    produce("other", "k", "{\"source\":\"web\"}");
    produce("other", "k", "no JSON");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), 2);
    expect_route(0, "own");
    expect_route(3, "-");
    ck_assert_int_eq(app_request_count(), 1);
    ck_assert_str_eq(app_request(0).body, "for the app");
    ck_assert_int_eq(metric_of(weir, "main", "records_ignored_total"), 2);
    stop_weir(weir);
}
END_TEST

START_TEST(a_route_has_its_own_attempts_and_deadline) {
    create_topic(the.topic, 1);
    configure("retry", "attempts = 2");
    add_route("patient");
    configure("route.patient", "retry.attempts = 4");
    add_route("hasty");
    configure("route.hasty", "deadline = 50ms");
    configure("route.hasty", "retry.attempts = 1");
    produce("patient", "a", "fail");
    produce("other", "b", "sleep=200 fail");
    produce("hasty", "c", "wait-for=never");
    struct instance *weir = start_weir();
    WAIT_UNTIL(written_to(the.dlq_topic) == 3);
    struct messages letters = read_topic(the.dlq_topic);
    static const char *const expected[][3] = {
        {"patient", "4", "failed"}, {"default", "2", "failed"}, {"hasty", "1", "timeout"}};
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(header_text(copy_of(letters, 0, i), "weir.route"), expected[i][0]);
        ck_assert_str_eq(header_text(copy_of(letters, 0, i), "weir.attempts"), expected[i][1]);
        ck_assert_str_eq(header_text(copy_of(letters, 0, i), "weir.reason"), expected[i][2]);
    }
    expect_route(0, "patient");
    ck_assert_int_eq(calls_on(0, 1).items[0].cancel_reason, 0);
    stop_weir(weir);
}
END_TEST

START_TEST(only_an_inherited_id_is_shared_between_routes) {
    create_topic(the.topic, 1);
    use_redis("json:/id");
    add_route("heir");
    add_route("a");
    configure("route.a", "dedup.id = json:/id");
    add_route("b");
    configure("route.b", "dedup.id = json:/id");
    static const char *const types[] = {"other", "a", "b", "heir", "a"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        produce(types[i], "k", "{\"id\":1}");
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert(has_succeeded(0, 0) && has_succeeded(0, 1) && has_succeeded(0, 2));
    ck_assert_int_eq(count_calls(), 3);
    stop_weir(weir);
}
END_TEST

/* An ignored record in between must not release the key either. */
START_TEST(a_key_keeps_its_order_across_routes_through_a_retry_and_a_kill) {
    create_topic(the.topic, 1);
    configure("retry", "attempts = %d", ENDLESS);
    add_route("a");
    add_route("b");
    add_route("noise");
    configure("route.noise", "handler = ignore");
    raise_flag("broken");
    produce("a", "k", "fail-while=broken");
    produce("noise", "k", "");
    produce("b", "k", "");
    produce("b", "free", "");
    struct instance *weir = start_static("one", NULL);
    WAIT_UNTIL(has_succeeded(0, 3) && committed_offset(the.group, the.topic, 0) >= 1);
    kill_weir(weir);

    produce("other", "k", "");
    produce("other", "free", "");
    weir = start_static("one", NULL);
    WAIT_UNTIL(has_succeeded(0, 5));
    ck_assert_uint_eq(calls_on(0, 2).count + calls_on(0, 4).count, 0);
    lower_flag("broken");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 5);
    assert_key_order(ENDLESS);
    expect_route(0, "a");
    stop_weir(weir);
}
END_TEST

/* With _i = 1 it is down from the start. */
START_TEST(an_app_that_is_down_stops_no_other_route) {
    create_topic(the.topic, 1);
    add_app_route(app_reserve((struct app_options){0}));
    if (_i == 0) {
        app_listen();
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    if (_i == 0) {
        app_stop();
    }
    for (int i = 0; i < 10; i++) {
        produce("app", formatted("k%d", i), "");
    }
    WAIT_UNTIL(_i == 0 ? has_logged(weir, "breaker open") : status_mentions(weir, "route app: "));
    produce("other", "k0", "");
    produce_many(20, "");
    flush_produced();
    WAIT_FOR_VALUE(count_succeeded(), 20);
    ck_assert_uint_eq(calls_on(0, 10).count, 0);

    app_listen();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(app_request_count(), 10);
    ck_assert_int_eq(count_succeeded(), 21);
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(a_route_has_its_own_breaker) {
    create_topic(the.topic, 1);
    configure("retry", "backoff = 1h");
    add_route("touchy");
    configure("route.touchy", "breaker = 2");
    struct instance *weir = start_weir();
    produce_many(5, "fail");
    WAIT_FOR_VALUE(written_to(the.retry_topic), 5);
    ck_assert_int_eq(metric_of(weir, "main", "breaker_opens_total"), 0);
    produce("touchy", "a", "fail");
    produce("touchy", "b", "fail");
    WAIT_UNTIL(has_logged(weir, "route touchy: breaker open"));
    ck_assert_int_eq(metric_of(weir, "main", "breaker_opens_total"), 1);
    stop_weir(weir);
}
END_TEST

static struct logged_call call_of_type(const char *type) {
    int64_t offset = end_offset(the.topic, 0);
    produce(type, NULL, "");
    WAIT_UNTIL(has_succeeded(0, offset));
    return last_call_on(offset);
}

START_TEST(a_reload_keeps_the_hosts_of_untouched_routes) {
    create_topic(the.topic, 1);
    add_route("changed");
    add_route("kept");
    struct instance *weir = start_weir();
    pid_t changed = call_of_type("changed").host, kept = call_of_type("kept").host;
    pid_t fallback = call_of_type("added").host;
    ck_assert(changed != kept && kept != fallback);

    add_route("added");
    configure("route.changed", "workers = 2");
    reconfigure(weir);
    WAIT_UNTIL(process_is_gone(changed));
    ck_assert_int_ne(call_of_type("added").host, fallback);
    changed = call_of_type("changed").host;
    ck_assert_int_eq(call_of_type("kept").host, kept);

    /* Its running call finishes, and the record behind that takes the default route. */
    produce("changed", "k", "stall-until=go");
    produce("changed", "k", "");
    WAIT_FOR_VALUE(count_calls(), 7);
    unconfigure("route.changed", NULL);
    configure("route.kept", "when = header:type is kept, moved");
    reconfigure(weir);
    ck_assert_int_eq(call_of_type("moved").host, kept);
    ck_assert_uint_eq(calls_on(0, 7).count, 0);
    raise_flag("go");
    WAIT_UNTIL(all_is_committed() && process_is_gone(changed));
    ck_assert_int_eq(last_call_on(7).host, fallback);
    ck_assert_int_eq(count_calls(), 9);
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), 1);
    stop_weir(weir);
}
END_TEST

START_TEST(a_waiting_retry_takes_the_route_that_a_reload_gives_it) {
    create_topic(the.topic, 1);
    configure("retry", "attempts = %d", ENDLESS);
    produce("late", "k", "fail");
    produce("other", "k", "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 1);
    add_route("late");
    configure("route.late", "handler = ignore");
    reconfigure(weir);
    WAIT_UNTIL(all_is_committed());
    ck_assert(has_succeeded(0, 1));
    ck_assert_int_eq(metric_of(weir, "retry", "records_ignored_total"), 1);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("routes");
    add_scenario(suite, records_go_to_a_plugin_an_app_or_nowhere, "");
    add_scenario(suite, a_route_has_its_own_attempts_and_deadline, "");
    add_scenario(suite, only_an_inherited_id_is_shared_between_routes, "");
    add_scenario(suite, a_key_keeps_its_order_across_routes_through_a_retry_and_a_kill, "slow");
    add_scenario_loop(suite, an_app_that_is_down_stops_no_other_route, "slow", 2);
    add_scenario(suite, a_route_has_its_own_breaker, "slow");
    add_scenario(suite, a_reload_keeps_the_hosts_of_untouched_routes, "slow sanitize");
    add_scenario(suite, a_waiting_retry_takes_the_route_that_a_reload_gives_it, "slow");
    return suite;
}
