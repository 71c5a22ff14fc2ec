/* `weir try` with routes and a schema registry. */
#include "tests/support/config_text.h"
#include "tests/support/e2e/letters.h"
#include "tests/support/http/app.h"
#include "tests/support/registry.h"

#define ORDER_SCHEMA                                                                               \
    "{\"type\":\"record\",\"name\":\"o\",\"fields\":[{\"name\":\"type\",\"type\":\"string\"}]}"
/* Schema 1, with the type "refund"; and the same cut short. */
#define FRAMED_REFUND "\"value_base64\":\"AAAAAAEMcmVmdW5k\""
#define FRAMED_BADLY "\"value_base64\":\"AAAAAAEMcmVm\""
#define REFUND "{\"value\":{\"type\":\"refund\"}}\n"
#define ORDER "{\"value\":{\"type\":\"order\"}}\n"
#define NOISE "{\"headers\":{\"noise\":\"1\"}}\n"

static const char *url;

static void begin(void) {
    use_mock_cluster();
    url = app_start((struct app_options){0});
    url = formatted("%.*s", (int)(strlen("http://") + strcspn(url + strlen("http://"), "/")), url);
    configure("main", "handler = %s/orders", url);
    configure("route.noise", "when = header:noise is 1");
    configure("route.noise", "handler = ignore");
    configure("route.refunds", "when = json:/type is refund");
    configure("route.refunds", "handler = %s/refunds", url);
}

static void use_registry(void) {
    configure("schema", "registry = %s", mock_registry_start());
    mock_registry_add((struct mock_schema){.text = ORDER_SCHEMA});
}

static const char *lines(const char *text) {
    return file_with("lines", text);
}

static const char *output_of(int status, const char *text, bool in_process) {
    return run_expecting(status, WORDS("try", lines(text), in_process ? "--in-process" : NULL))
        .output;
}

static const char *body_of(int index) {
    struct app_request request = app_request(index);
    return formatted("%.*s", (int)request.body_size, request.body);
}

START_TEST(each_line_runs_on_its_routes_handler) {
    begin();
    const char *output = output_of(0, REFUND NOISE ORDER REFUND, _i == 1);
    ASSERT_HAS(output, "ms\n  route refunds\n  Weir-Id ");
    ASSERT_HAS(output, "line 2    ignored          0.0ms\n  route noise\nline 3");
    ASSERT_HAS(output, "ms\n  route default\n");
    ASSERT_HAS(output, "4 records: 3 ok, 1 ignored\n");
    ck_assert_int_eq(app_request_count(), 3);
    ASSERT_HAS(app_request(0).head, "POST /refunds ");
    ASSERT_HAS(app_request(1).head, "POST /orders ");
    ASSERT_HAS(app_request(2).head, "POST /refunds ");
}

START_TEST(a_handler_is_opened_only_when_a_line_needs_it) {
    begin();
    configure("route.refunds", "handler = %s", in_folder("missing.so"));
    RUN(0, "try", lines(ORDER));
    struct printed printed = RUN(1, "try", lines(ORDER REFUND));
    ASSERT_HAS(printed.output, "line 1    ok");
    ASSERT_HAS(printed.errors, "weir: route refunds: ");
}

START_TEST(the_handler_option_replaces_all_but_ignore) {
    begin();
    configure("main", "handler = ignore");
    configure("route.refunds", "handler.format = raw");
    const char *file = lines(REFUND REFUND NOISE ORDER);
    const char *output = RUN(0, "try", "--handler", formatted("%s/copy", url), "--format", "json",
                             "--batch", "5", file)
                             .output;
    ASSERT_HAS(output, "4 records: 2 ok, 2 ignored\n");
    ck_assert_int_eq(app_request_count(), 1);
    ASSERT_HAS(app_request(0).head, "POST /copy ");
    ASSERT_HAS(body_of(0), "{\"records\":[");
    output = RUN(0, "try", "--handler", test_plugin("noop"), file).output;
    ASSERT_HAS(output, "4 records: 2 ok, 2 ignored\n");
    ck_assert_int_eq(app_request_count(), 1);
}

START_TEST(a_batch_keeps_to_one_route_and_to_the_order_of_fields) {
    begin();
    configure("main", "ordering = json:/id");
    const char *file =
        lines("{\"value\":{\"id\":1}}\n{\"value\":{\"id\":2}}\n{\"value\":{\"id\":1}}\n" REFUND);
    const char *output = RUN(0, "try", "--format", "json", "--batch", "9", file).output;
    ck_assert_int_eq(app_request_count(), 3);
    ASSERT_HAS(body_of(0), "{\"id\":2}");
    ASSERT_HAS(output, "  route refunds\n  ordered by its Kafka key: json:/id: ");
}

START_TEST(a_routes_own_id_never_equals_anothers) {
    begin();
    configure("dedup", "id = header:id");
    configure("route.refunds", "dedup.id = header:id");
    const char *output = RUN(0, "try", "--json",
                             lines("{\"headers\":{\"id\":\"7\"}}\n{\"headers\":{\"id\":\"7\"},"
                                   "\"value\":{\"type\":\"refund\"}}\n"))
                             .output;
    const char *id = formatted("%.38s", strstr(output, "\"id\":\""));
    ASSERT_HAS(strchr(output, '\n'), "\"route\":\"refunds\"");
    ASSERT_LACKS(strchr(output, '\n'), id);
}

START_TEST(a_framed_line_is_decoded_and_delivered_as_configured) {
    begin();
    use_registry();
    const char *output = output_of(0, "{" FRAMED_REFUND "}", _i == 1);
    ASSERT_HAS(output, "  route refunds\n  decoded value {\"type\":\"refund\"}\n");
    ck_assert_str_eq(body_of(0), "{\"type\":\"refund\"}");
    ASSERT_HAS(app_request(0).head, "application/json");
    configure("schema", "deliver = raw");
    output = output_of(0, "{" FRAMED_REFUND "}", _i == 1);
    ASSERT_HAS(output, "  route refunds\n");
    ck_assert_uint_eq(app_request(1).body_size, 12);
}

START_TEST(what_cannot_be_decoded_reaches_no_handler) {
    begin();
    use_registry();
    const char *file =
        lines("{" FRAMED_BADLY "}\n{" FRAMED_BADLY
              ",\"headers\":{\"noise\":\"1\"},\"expect\":\"ignore\"}\n{" FRAMED_REFUND "}\n");
    const char *output = RUN(1, "try", "--json", file).output;
    ASSERT_HAS(output, "\"verdict\":\"reject\",\"expect\":null,\"passed\":false,\"error\":\"cannot "
                       "decode the value with schema 1: ");
    ASSERT_HAS(output, "\"route\":null,\"emits\"");
    ASSERT_HAS(output,
               "\"verdict\":\"ignore\",\"expect\":\"ignore\",\"passed\":true,\"error\":null");
    ASSERT_HAS(
        output,
        "\"route\":\"refunds\",\"decoded\":{\"value\":{\"type\":\"refund\"}},\"emits\":[]}\n");
    mock_registry_stop();
    output = RUN(1, "try", file).output;
    ASSERT_HAS(output, "3 records: 2 outage, 1 ignored");
    ck_assert_int_eq(app_request_count(), 1);
}

START_TEST(plain_json_stands_for_the_decoded_form) {
    begin();
    use_registry();
    RUN(0, "try",
        lines(REFUND "{\"decoded\":{\"value\":{\"type\":\"refund\"}}}\n{\"value\":\"{}\"}\n"));
    ck_assert_int_eq(mock_registry_requests(), 0);
    for (int i = 0; i < 2; i++) {
        ASSERT_HAS(app_request(i).head, "POST /refunds ");
        ASSERT_HAS(app_request(i).head, "application/json");
    }
    RUN(0, "try", lines("{" FRAMED_REFUND ",\"decoded\":{\"value\":{\"type\":\"order\"}}}"));
    ck_assert_str_eq(body_of(3), "{\"type\":\"refund\"}");
    const char *errors = RUN(1, "try", lines("{\"decoded\":{\"value_error\":\"x\"}}")).errors;
    ASSERT_HAS(errors, "keep \"value_base64\"");
}

START_TEST(each_line_shows_its_tenant) {
    begin();
    configure("tenant", "id = json:/shop");
    const char *text = "{\"value\":{\"shop\":\"a\\n\\u001b%s\"}}\n" ORDER;
    const char *output = output_of(0, text, false);
    ASSERT_HAS(output, "\n  tenant a\\x0a\\x1b%s\n");
    ASSERT_HAS(output, "\n  no tenant id\n");
    output = RUN(0, "try", "--json", lines(text)).output;
    ASSERT_HAS(output, "\"tenant\":\"a\\\\x0a\\\\x1b%s\"");
    ASSERT_HAS(output, "\"tenant\":\"\"");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("try with routes");
    add_scenario_loop(suite, each_line_runs_on_its_routes_handler, "", 2);
    add_scenario(suite, a_handler_is_opened_only_when_a_line_needs_it, "");
    add_scenario(suite, the_handler_option_replaces_all_but_ignore, "");
    add_scenario(suite, a_batch_keeps_to_one_route_and_to_the_order_of_fields, "");
    add_scenario(suite, a_routes_own_id_never_equals_anothers, "");
    add_scenario_loop(suite, a_framed_line_is_decoded_and_delivered_as_configured, "", 2);
    add_scenario(suite, what_cannot_be_decoded_reaches_no_handler, "");
    add_scenario(suite, plain_json_stands_for_the_decoded_form, "");
    add_scenario(suite, each_line_shows_its_tenant, "");
    return suite;
}
