/* Each tenant has its own limits, breaker and order. A call's label is its tenant. */
#include "tests/support/e2e/members.h"
#include "tests/support/http/trial.h"
#include "tests/support/registry.h"

static void use_tenants(void) {
    create_topic(the.topic, 1);
    configure("tenant", "id = header:tenant");
}

/* A NULL key stands for one that no other record has. */
static void produce_for(const char *tenant, int count, const char *key, const char *value) {
    static int produced;
    for (int i = 0; i < count; i++) {
        PRODUCE(.key = key != NULL ? key : formatted("k%d", produced++), .value = value,
                .headers = HEADERS({.name = "tenant", .value = tenant}));
    }
    flush_produced();
}

static int calls_as(const char *label) {
    struct logged_calls calls = all_calls();
    int count = 0;
    for (size_t i = 0; i < calls.count; i++) {
        count += strcmp(calls.items[i].label, label) == 0;
    }
    return count;
}

START_TEST(a_tenant_keeps_to_its_workers_and_a_reload_changes_them) {
    use_tenants();
    configure("tenant", "workers = 2");
    produce_for("a", 10, NULL, "as=a wait-for=go");
    produce_for("b", 10, NULL, "as=b wait-for=go");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 4);
    HOLDS_FOR(300, calls_as("a") == 2 && calls_as("b") == 2);
    configure("tenant", "workers = 3");
    reconfigure(weir);
    WAIT_FOR_VALUE(count_calls(), 6);
    HOLDS_FOR(300, calls_as("a") == 3 && calls_as("b") == 3);
    raise_flag("go");
    WAIT_FOR_VALUE(count_succeeded(), 20);
    WAIT_FOR_VALUE(metric_of(weir, "main", "tenants"), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(a_lone_tenant_gets_every_worker) {
    use_tenants();
    produce_for("a", 20, NULL, "wait-for=go");
    start_weir();
    WAIT_FOR_VALUE(count_calls(), 8);
}
END_TEST

/* Taking turns call by call would give both the same number. */
START_TEST(tenants_share_the_workers_by_the_time_of_their_calls) {
    use_tenants();
    configure("main", "workers = 2");
    produce_for("slow", 100, NULL, "as=slow sleep=200");
    produce_for("quick", 100, NULL, "as=quick sleep=2");
    start_weir();
    WAIT_FOR_VALUE(calls_as("quick"), 100);
    ck_assert_int_lt(calls_as("slow"), 40);
}
END_TEST

START_TEST(a_tenant_keeps_to_its_rate_and_uses_none_of_anothers) {
    use_tenants();
    configure("tenant", "rate = 20");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    int64_t since_ms = clock_now_ms();
    produce_for("a", 40, NULL, "as=a");
    for (int i = 0; i < 60; i++) {
        PRODUCE(.value = "as=other",
                .headers = HEADERS({.name = "tenant", .value = formatted("%d", i)}));
    }
    flush_produced();
    WAIT_FOR_VALUE(count_succeeded(), 100);
    struct logged_calls calls = all_calls();
    int64_t beats = 0;
    for (size_t i = 0; i < calls.count; i++) {
        if (strcmp(calls.items[i].label, "a") == 0) {
            ck_assert_int_ge(calls.items[i].started_us / 1000 + 20, since_ms + 50 * beats++);
        }
    }
    ck_assert_int_eq(beats, 40);
    ck_assert_str_eq(calls.items[calls.count - 1].label, "a");
}
END_TEST

START_TEST(a_tenant_that_is_down_opens_only_its_own_breaker_and_spends_nothing) {
    use_tenants();
    raise_flag("down");
    produce_for("a", 200, NULL, "as=a unavailable-while=down");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "breaker open for the tenant \"a\""));
    for (int round = 1; round <= 10; round++) {
        produce_for("b", 20, NULL, "as=b");
        WAIT_FOR_VALUE(count_succeeded(), 20 * round);
    }
    ck_assert_str_eq(text_in(lane_status(weir, "main"), "breaker"), "closed");
    ck_assert_int_lt(calls_as("a"), 100);
    lower_flag("down");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 400);
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(retry_after_holds_the_whole_tenant_and_no_other) {
    use_tenants();
    START_APP(0);
    produce_for("a", 200, NULL, "last=HTTP/1.1 429 X\r\nRetry-After: 600\r\n\r\n");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "breaker open for the tenant \"a\""));
    produce_for("b", 100, NULL, "good");
    WAIT_FOR_VALUE(metric_of(weir, "main", "records_handled_total"), 100);
    /* Only the two early probes may be yet to come; without the wait there would be four. */
    int before = app_request_count();
    HOLDS_FOR(2000, app_request_count() <= before + 2);
    ck_assert_int_lt(before, 100 + 100);
    stop_weir(weir);
}
END_TEST

START_TEST(a_key_keeps_its_order_within_its_tenant_through_a_kill) {
    use_tenants();
    configure("retry", "attempts = 100000");
    raise_flag("broken");
    produce_for("a", 1, "k", "fail-while=broken");
    produce_for("a", 1, "k", "");
    produce_for("b", 1, "k", "");
    struct instance *weir = start_static("one", NULL);
    WAIT_UNTIL(has_succeeded(0, 2) && committed_offset(the.group, the.topic, 0) >= 1);
    kill_weir(weir);
    produce_for("a", 1, "k", "");
    produce_for("b", 1, "k", "");
    weir = start_static("one", NULL);
    WAIT_UNTIL(has_succeeded(0, 4));
    ck_assert_uint_eq(calls_on(0, 1).count + calls_on(0, 3).count, 0);
    lower_flag("broken");
    WAIT_UNTIL(all_is_committed());
    struct logged_calls first = calls_on(0, 0);
    ck_assert_int_ge(calls_on(0, 1).items[0].started_us, first.items[first.count - 1].ended_us);
    ck_assert_int_ge(calls_on(0, 3).items[0].started_us, calls_on(0, 1).items[0].ended_us);
    stop_weir(weir);
}
END_TEST

static void produce_event(bool is_avro, const char *tenant, const char *script) {
    const char *text = is_avro ? formatted("%c%s%c%s", 2 * (int)strlen(tenant), tenant,
                                           2 * (int)strlen(script), script)
                               : formatted("{\"org\":\"%s\",\"do\":\"%s\"}", tenant, script);
    struct bytes value =
        is_avro ? framed(1, text, strlen(text)) : (struct bytes){text, strlen(text)};
    PRODUCE(.value = value.data, .value_size = value.size);
}

/* With _i = 1 they are Avro. The next owner must decode each record to know if it is finished. */
START_TEST(a_field_of_the_value_names_the_tenant) {
    create_topic(the.topic, 1);
    configure("tenant", "id = json:/org");
    configure("main", "buffer.records = 100");
    if (_i == 1) {
        configure("schema", "registry = %s", mock_registry_start());
        mock_registry_add((struct mock_schema){
            .text = "{\"type\":\"record\",\"name\":\"Event\",\"fields\":[{\"name\":\"org\","
                    "\"type\":\"string\"},{\"name\":\"do\",\"type\":\"string\"}]}"});
    }
    raise_flag("down");
    for (int i = 0; i < 500; i++) {
        produce_event(_i, "acme", "unavailable-while=down");
        produce_event(_i, "bolt", "as=bolt");
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 500);
    ck_assert(has_logged(weir, "breaker open for the tenant \"acme\""));
    stop_weir(weir);
    lower_flag("down");
    weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 1000);
    ck_assert_int_eq(calls_as("bolt"), 500);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("tenants");
    add_scenario(suite, a_tenant_keeps_to_its_workers_and_a_reload_changes_them, "sanitize");
    add_scenario(suite, a_lone_tenant_gets_every_worker, "");
    add_scenario(suite, tenants_share_the_workers_by_the_time_of_their_calls, "");
    add_scenario(suite, a_tenant_keeps_to_its_rate_and_uses_none_of_anothers, "");
    add_scenario(suite, a_tenant_that_is_down_opens_only_its_own_breaker_and_spends_nothing, "");
    add_scenario(suite, retry_after_holds_the_whole_tenant_and_no_other, "");
    add_scenario(suite, a_key_keeps_its_order_within_its_tenant_through_a_kill, "");
    add_scenario_loop(suite, a_field_of_the_value_names_the_tenant, "sanitize", 2);
    return suite;
}
