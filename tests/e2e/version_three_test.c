/* Today's weir on what was stored by the release that brought routes and tenants. */
#include "tests/support/e2e.h"

static char *fixture(const char *name) {
    char *text = keep(file_contents(formatted("tests/fixtures/v3/%s", name), 0));
    ck_assert_msg(*text != '\0', "there is no fixture %s", name);
    text[strlen(text) - 1] = '\0';
    return text;
}

/* All below 1000 is finished, but for the tenant a from 100 on. With _i = 1 the setting that named
 * the tenants is gone, so nothing tells which records those are. */
START_TEST(a_commit_with_a_lag_counts_whole) {
    create_topic(the.topic, 1);
    for (int offset = 0; offset < 1000; offset++) {
        PRODUCE(.key = formatted("k%d", offset), .value = "",
                .headers = HEADERS({.name = "tenant", .value = offset % 2 == 0 ? "a" : "b"}));
    }
    set_committed(the.group, the.topic, 0, 100, fixture("commit-metadata"));
    if (_i == 0) {
        configure("tenant", "id = header:tenant");
    }
    start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), _i == 0 ? 450 : 900);
    for (int offset = 100; offset < 1000; offset += 2) {
        ck_assert(has_succeeded(0, offset));
    }
}
END_TEST

static void load_retry_record(void) {
    json_t *record = json_loads(fixture("retry-record.json"), 0, NULL), *pair;
    struct message_header headers[16] = {0};
    size_t i;
    json_array_foreach (json_object_get(record, "headers"), i, pair) {
        json_unpack(pair, "[ss]", &headers[i].name, &headers[i].value);
    }
    PRODUCE(.topic = the.retry_topic, .key = text_in(record, "key"),
            .value = text_in(record, "value"), .headers = headers);
    json_decref(record);
}

static void produce_order(const char *tenant, const char *id) {
    PRODUCE(.key = "b", .value = formatted("{\"id\":\"%s\"}", id),
            .headers = HEADERS({.name = "tenant", .value = tenant}));
}

/* The stored key is a hash that includes the topic's name, so the cluster is the test's own. */
START_TEST(a_retry_record_parks_the_key_of_its_order_header) {
    use_mock_cluster();
    the.topic = "orders";
    name_group("shop");
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    create_topic(the.dlq_topic, 1);
    configure("main", "ordering = json:/id");
    configure("tenant", "id = header:tenant");
    configure("route.refunds", "when = json:/type is refund");
    configure("route.refunds", "handler.script = as=refunds");
    load_retry_record();
    produce_order("acme", "stands for the original");
    produce_order("acme", "o-1");
    produce_order("acme", "o-2");
    produce_order("bolt", "o-1");
    set_committed(the.group, the.topic, 0, 1, NULL);
    start_weir();
    WAIT_UNTIL(has_succeeded(0, 2) && has_succeeded(0, 3) && calls_on(0, 0).count == 1);
    ck_assert_uint_eq(calls_on(0, 1).count, 0);
    raise_flag("go");
    WAIT_UNTIL(has_succeeded(0, 1));
    struct logged_call retry = calls_on(0, 0).items[0];
    ck_assert_str_eq(retry.label, "refunds");
    ck_assert_int_eq(retry.attempt, 2);
    ck_assert_int_le(retry.ended_us, calls_on(0, 1).items[0].started_us);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("version 3");
    add_scenario_loop(suite, a_commit_with_a_lag_counts_whole, "sanitize", 2);
    add_scenario(suite, a_retry_record_parks_the_key_of_its_order_header, "");
    return suite;
}
