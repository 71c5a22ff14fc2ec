/* Nobody waits behind another's backlog: what cannot run soon is left in the log. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/postgres.h"

#define FLOOD 3000

static void use_tenants(void) {
    create_topic(the.topic, 1);
    configure("tenant", "id = header:tenant");
    configure("main", "buffer.records = 200");
    configure("main", "workers = 4");
}

static void produce_for(const char *tenant, int count, int keys, const char *script) {
    for (int i = 0; i < count; i++) {
        PRODUCE(.key = formatted("%s%d", tenant, i % keys), .value = script,
                .headers = HEADERS({.name = "tenant", .value = tenant}));
    }
}

static int succeeded_as(const char *label) {
    struct logged_calls calls = all_calls();
    int count = 0;
    for (size_t i = 0; i < calls.count; i++) {
        count += calls.items[i].verdict == WEIR_OK && strcmp(calls.items[i].label, label) == 0;
    }
    return count;
}

START_TEST(a_flood_delays_only_its_own_tenant) {
    use_tenants();
    produce_for("a", FLOOD, 50, "as=flood sleep=5");
    produce_for("b", 10, 10, "as=other");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(succeeded_as("other"), 10);
    ck_assert_int_lt(succeeded_as("flood"), FLOOD - 400);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), FLOOD + 10);
    ck_assert_int_gt(metric_of(weir, "main", "records_refetched_total"), FLOOD / 2);
    assert_key_order(3);
    stop_weir(weir);
}
END_TEST

/* Without tenants. The hot key's first call hangs, or all its calls take a while. */
START_TEST(a_slow_hot_key_delays_only_itself) {
    create_topic(the.topic, 1);
    configure("main", "buffer.records = 200");
    configure("main", "deadline = 10m");
    PRODUCE(.key = "hot", .value = _i == 0 ? "as=hot wait-for=go" : "as=hot");
    for (int i = 1; i < FLOOD / 2; i++) {
        PRODUCE(.key = "hot", .value = _i == 0 ? "as=hot" : "as=hot sleep=5");
    }
    for (int i = 0; i < 10; i++) {
        PRODUCE(.key = formatted("cold%d", i), .value = "as=cold");
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(succeeded_as("cold"), 10);
    ck_assert_int_lt(succeeded_as("hot"), FLOOD / 2 - 400);
    raise_flag("go");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), FLOOD / 2 + 10);
    ck_assert_int_lt(metric_of(weir, "main", "records_refetched_total"), FLOOD);
    assert_key_order(3);
    stop_weir(weir);
}
END_TEST

/* More gaps than ranges could list, so only a lag tells the next owner what is finished. */
START_TEST(a_tenant_that_is_down_waits_through_a_restart) {
    use_tenants();
    raise_flag("down");
    for (int i = 0; i < FLOOD; i++) {
        produce_for("a", 1, 1, "as=down unavailable-while=down");
        PRODUCE(.key = formatted("k%d", i % 40), .value = "as=down unavailable-while=down",
                .headers = HEADERS({.name = "tenant", .value = "a"}));
        PRODUCE(.key = formatted("k%d", i % 40), .value = "as=other",
                .headers = HEADERS({.name = "tenant", .value = "b"}));
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(succeeded_as("other"), FLOOD);
    stop_weir(weir);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 0);
    ck_assert_ptr_nonnull(strstr(committed_metadata(the.group, the.topic, 0), "weir3:"));

    lower_flag("down");
    weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    ck_assert_int_eq(succeeded_as("other"), FLOOD);
    ck_assert_int_eq(succeeded_as("down"), 2 * FLOOD);
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);
}
END_TEST

START_TEST(long_retries_leave_room_for_a_short_one) {
    create_topic(the.topic, 1);
    configure("main", "breaker = off");
    configure("retry", "buffer.records = 100");
    configure("retry", "backoff = 100ms, 1h");
    produce_many(1000, "fail");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2000);
    PRODUCE(.key = "k", .value = "fail*1");
    PRODUCE(.key = "k", .value = "as=follower");
    flush_produced();
    WAIT_FOR_VALUE(succeeded_as("follower"), 1);
    ck_assert_int_ge(metric_of(weir, "retry", "backlog_records"), 900);
    WAIT_FOR_VALUE(metric_of(weir, "main", "parked_keys"), 1000);
    stop_weir(weir);
}
END_TEST

START_TEST(a_parked_key_leaves_its_followers_in_the_log) {
    create_topic(the.topic, 1);
    configure("main", "buffer.records = 2000");
    configure("retry", "attempts = 1000");
    raise_flag("down");
    PRODUCE(.key = "hot", .value = "fail-while=down");
    for (int i = 0; i < 15000; i++) {
        PRODUCE(.key = "hot", .value = "");
    }
    produce_many(20, "as=other fail*1");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(succeeded_as("other"), 20);
    ck_assert_int_lt(metric_of(weir, "main", "records_followed_total"), 5000);
    lower_flag("down");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_verdicts(WEIR_OK), 15021);
    stop_weir(weir);
}
END_TEST

/* Returns how many records of the default route are free to run. Its keys that begin with `s` are
 * shared with the route `a`, which is down. */
static int begin_with_a_route_down(void) {
    create_topic(the.topic, 1);
    configure("main", "buffer.records = 200");
    configure("route.a", "when = header:type is a");
    configure("route.a", "handler.script = unavailable-while=down");
    raise_flag("down");
    for (int i = 0; i < 1000; i++) {
        PRODUCE(.key = formatted("s%d", i % 100), .value = "as=down",
                .headers = HEADERS({.name = "type", .value = "a"}));
        PRODUCE(.key = formatted("s%d", i % 100), .value = "as=shared");
        PRODUCE(.key = formatted("f%d", i % 100), .value = "as=free");
    }
    return 1000;
}

static void assert_each_ran_once_in_order(struct instance *weir) {
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), written_to(the.topic));
    ck_assert_int_eq(count_verdicts(WEIR_OK), count_succeeded());
    assert_key_order(3);
    WAIT_FOR_VALUE(metric_of(weir, "main", "backlog_records"), 0);
    stop_weir(weir);
}

START_TEST(a_route_that_is_down_holds_only_the_keys_that_it_shares) {
    int count = begin_with_a_route_down();
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(succeeded_as("free"), count);
    ck_assert_int_eq(count_succeeded(), count);
    lower_flag("down");
    assert_each_ran_once_in_order(weir);
}
END_TEST

/* The records go to another route, or to the default one. */
START_TEST(a_reload_reroutes_the_backlog) {
    int count = begin_with_a_route_down();
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(succeeded_as("free"), count);
    unconfigure("route.a", NULL);
    if (_i == 1) {
        configure("route.b", "when = header:type is a");
    }
    reconfigure(weir);
    assert_each_ran_once_in_order(weir);
}
END_TEST

static void produce_on_route(const char *tenant, int count, const char *value) {
    for (int i = 0; i < count; i++) {
        PRODUCE(.key = formatted("k%d", i % 101), .value = value,
                .headers =
                    HEADERS({.name = "tenant", .value = tenant}, {.name = "type", .value = "a"}));
    }
}

/* A pause leaves one tenant's many records in the route's backlog, between those of another. */
static void start_behind_in_route(const char *value) {
    use_tenants();
    configure("route.a", "when = header:type is a");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    ck_assert_int_eq(weir_command(weir, WORDS("pause", "--route", "a")).exit_status, 0);
    produce_on_route("few", 10, "as=other");
    produce_on_route("many", FLOOD, value);
    produce_on_route("few", 10, "as=other");
    PRODUCE(.value = "as=free");
    WAIT_FOR_VALUE(succeeded_as("free"), 1);
    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
}

START_TEST(a_tenant_that_is_down_holds_up_nobody_in_its_routes_backlog) {
    raise_flag("down");
    start_behind_in_route("as=down unavailable-while=down");
    WAIT_FOR_VALUE(succeeded_as("other"), 20);
    lower_flag("down");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(succeeded_as("down"), FLOOD);
    ck_assert_int_eq(count_verdicts(WEIR_OK), FLOOD + 21);
}
END_TEST

START_TEST(a_flood_holds_up_nobody_in_its_routes_backlog) {
    start_behind_in_route("as=flood sleep=10");
    WAIT_FOR_VALUE(succeeded_as("other"), 20);
    ck_assert_int_lt(succeeded_as("flood"), FLOOD - 400);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), FLOOD + 21);
}
END_TEST

/* In each partition the tenants a and b are down, and c is not. */
static void produce_mixed(int partitions, int each) {
    static const char *const tenants[] = {"a", "c", "b", "c"};
    raise_flag("down");
    for (int i = 0; i < 2 * each; i++) {
        const char *tenant = tenants[i % 4];
        for (int partition = 0; partition < partitions; partition++) {
            PRODUCE(.partition = partition, .key = formatted("%s%d", tenant, i % 101),
                    .value = i % 2 == 0 ? "as=down unavailable-while=down" : "as=other",
                    .headers = HEADERS({.name = "tenant", .value = tenant}));
        }
    }
}

START_TEST(a_rebalance_hands_over_the_flows_that_are_behind) {
    create_topic(the.topic, 2);
    configure("tenant", "id = header:tenant");
    configure("main", "buffer.records = 200");
    produce_mixed(2, FLOOD);
    struct instance *first = start_weir();
    WAIT_FOR_VALUE(succeeded_as("other"), 2 * FLOOD);
    struct instance *second = start_weir();
    wait_for_shares("main", 2, MEMBERS(first, second));
    produce_mixed(2, 100);
    flush_produced();
    WAIT_UNTIL(count_succeeded() == 2 * (FLOOD + 100));
    lower_flag("down");
    assert_each_ran_once_in_order(second);
}
END_TEST

/* It is killed while it works off the backlog. With _i = 1 the commits are in Postgres. */
START_TEST(a_kill_with_flows_behind_loses_nothing_and_repeats_little) {
    use_tenants();
    if (_i == 1) {
        use_postgres();
        configure("dedup", "store = postgres");
        configure("dedup", "id = position");
        configure("commit", "mode = postgres");
    }
    int each = _i == 0 ? FLOOD : FLOOD / 3;
    produce_mixed(1, each / 2);
    produce_for("a", 1, 1, "wait-for=killed");
    produce_mixed(1, each / 2);
    struct instance *weir = start_static("one", NULL);
    WAIT_FOR_VALUE(succeeded_as("other"), each);
    lower_flag("down");
    WAIT_UNTIL(committed_offset(the.group, the.topic, 0) > each / 2);
    int64_t commits = metric_of(weir, "main", "commits_total");
    int committed = count_succeeded();
    WAIT_UNTIL(metric_of(weir, "main", "commits_total") > commits ||
               count_succeeded() > 2 * each - 50);
    kill_weir(weir);
    int at_risk = count_succeeded() - committed;

    raise_flag("killed");
    weir = start_static("one", NULL);
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    assert_nothing_lost();
    assert_key_order(3);
    ck_assert_int_eq(succeeded_as("other"), each);
    ck_assert_int_le(count_verdicts(WEIR_OK) - count_succeeded(), at_risk + each / 2);
}
END_TEST

START_TEST(a_full_backlog_slows_the_others_and_says_so) {
    use_tenants();
    configure("main", "backlog.records = 500");
    raise_flag("down");
    produce_for("a", FLOOD, 50, "unavailable-while=down");
    produce_for("b", 10, 10, "as=other");
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, "raise [main] backlog.records"));
    HOLDS_FOR(500, metric_of(weir, "main", "backlog_records") <= 500 + 200);
    ck_assert_int_eq(succeeded_as("other"), 0);
    lower_flag("down");
    assert_each_ran_once_in_order(weir);
}
END_TEST

/* Of tenant a. One of its records may be tried, go back to the log and expire there, which
 * assert_key_order would take for unsettled. */
static void assert_successes_in_order(int keys) {
    struct logged_calls calls = all_calls();
    for (size_t i = 0; i < calls.count; i++) {
        const struct logged_call *earlier = &calls.items[i];
        for (size_t j = 0; j < calls.count && earlier->verdict == WEIR_OK; j++) {
            const struct logged_call *later = &calls.items[j];
            if (later->key[0] == 'a' && later->offset > earlier->offset &&
                (later->offset - earlier->offset) % keys == 0) {
                ck_assert_int_ge(later->started_us, earlier->ended_us);
            }
        }
    }
}

START_TEST(a_backlog_that_expires_is_counted_and_the_rest_of_it_runs) {
    use_tenants();
    raise_flag("down");
    produce_for("a", 1000, 50, "unavailable-while=down");
    produce_for("b", 1, 1, "as=other");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(succeeded_as("other"), 1);
    delete_records_before(the.topic, 0, 600);
    lower_flag("down");
    WAIT_UNTIL(all_is_committed());
    int64_t expired = metric_of(weir, "main", "records_expired_total");
    ck_assert_int_ge(expired, 600 - 200);
    ck_assert_int_eq(count_succeeded() + expired, 1001);
    ck_assert(has_logged(weir, "Raise the topic's retention"));
    assert_nothing_lost();
    assert_successes_in_order(50);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("backlog");
    add_scenario(suite, a_flood_delays_only_its_own_tenant, "sanitize");
    add_scenario(suite, a_tenant_that_is_down_waits_through_a_restart, "sanitize");
    add_scenario(suite, long_retries_leave_room_for_a_short_one, "");
    add_scenario(suite, a_parked_key_leaves_its_followers_in_the_log, "");
    add_scenario(suite, a_route_that_is_down_holds_only_the_keys_that_it_shares, "");
    add_scenario_loop(suite, a_reload_reroutes_the_backlog, "sanitize", 2);
    add_scenario(suite, a_rebalance_hands_over_the_flows_that_are_behind, "sanitize");
    add_scenario_loop(suite, a_kill_with_flows_behind_loses_nothing_and_repeats_little, "", 2);
    add_scenario(suite, a_full_backlog_slows_the_others_and_says_so, "");
    add_scenario(suite, a_backlog_that_expires_is_counted_and_the_rest_of_it_runs, "sanitize");
    add_scenario(suite, a_tenant_that_is_down_holds_up_nobody_in_its_routes_backlog, "sanitize");
    add_scenario_loop(suite, a_slow_hot_key_delays_only_itself, "", 2);
    add_scenario(suite, a_flood_holds_up_nobody_in_its_routes_backlog, "");
    return suite;
}
