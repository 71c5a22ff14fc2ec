/* Nobody waits behind another's backlog: what cannot run soon is left in the log. */
#include "tests/support/e2e.h"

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

Suite *test_suite(void) {
    Suite *suite = suite_create("backlog");
    add_scenario(suite, a_flood_delays_only_its_own_tenant, "sanitize");
    add_scenario(suite, a_tenant_that_is_down_waits_through_a_restart, "sanitize");
    add_scenario(suite, long_retries_leave_room_for_a_short_one, "");
    add_scenario(suite, a_parked_key_leaves_its_followers_in_the_log, "");
    return suite;
}
