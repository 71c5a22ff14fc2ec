/* What the HTTP handler sends and what it makes of each reply, through `weir try`. */
#include <stdio.h>

#include "base/alloc.h"
#include "tests/support/http/trial.h"

static int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strcasestr(text, part)) != NULL; text++) {
        count++;
    }
    return count;
}

static const char *repeated(const char *text, size_t times) {
    char *all = keep(xcalloc(times * strlen(text) + 1, 1));
    for (char *end = all; times > 0; times--) {
        end = stpcpy(end, text);
    }
    return all;
}

/* The request. */

START_TEST(a_record_becomes_a_post) {
    START_APP(0);
    const char *output = try_lines(
        "{\"topic\":\"shop.orders\",\"partition\":3,\"offset\":9007199254740993,\"attempt\":2,"
        "\"timestamp\":5,\"key\":\"o 1\",\"value_base64\":\"YQD/DQo=\",\"headers\":["
        "{\"name\":\"id\",\"value\":\"1\"},{\"name\":\"id\",\"value\":\"2\"}]}");
    expect_outcome(output, 1, "ok", "");
    ck_assert_int_eq(app_request_count(), 1);
    struct app_request request = app_request(0);
    ck_assert_ptr_eq(strstr(request.head, "POST /orders HTTP/1.1\r\n"), request.head);
    ck_assert_uint_eq(request.body_size, 5);
    ck_assert_mem_eq(request.body, "a\0\xff\r\n", 5);
    expect_header(0, "Weir-Topic: shop.orders\r\nWeir-Partition: 3\r\n"
                     "Weir-Offset: 9007199254740993\r\nWeir-Timestamp: 5\r\nWeir-Attempt: 2");
    expect_header(0, "Weir-Key: o%201\r\nWeir-Header-id: 1\r\nWeir-Header-id: 2");
    expect_header(0, "Content-Type: application/octet-stream");
    ASSERT_LACKS(request.head, "Weir-Null");

    const char *name = "\r\nWeir-Time-Left-Ms: ";
    ASSERT_HAS(request.head, name);
    long left_ms = strtol(strstr(request.head, name) + strlen(name), NULL, 10);
    ck_assert_msg(left_ms > 60000 && left_ms <= 120000, "%ld ms of 2m", left_ms);
}
END_TEST

START_TEST(null_differs_from_empty) {
    START_APP(0);
    ASSERT_HAS(try_lines("{}\n{\"key\":\"\",\"value\":\"\",\"headers\":{\"a\":\"\",\"\":null}}"),
               "2 ok");
    expect_header(0, "Weir-Null: 1");
    expect_header(0, "Content-Length: 0");
    ASSERT_LACKS(app_request(0).head, "Weir-Key");
    expect_header(1, "Weir-Key:\r\nWeir-Header-a:\r\nWeir-Header-:");
    expect_header(1, "Content-Length: 0");
    ASSERT_LACKS(app_request(1).head, "Weir-Null");
}
END_TEST

/* The first request has harmless text where the second has every byte. */
START_TEST(no_byte_of_a_record_adds_a_line) {
    const char *json = "", *encoded = "";
    for (int byte = 1; byte < 128; byte++) {
        bool plain = (byte >= '0' && byte <= '9') || ((byte | 32) >= 'a' && (byte | 32) <= 'z') ||
                     strchr("-._~", byte) != NULL;
        json = formatted("%s\\u%04x", json, byte);
        encoded = plain ? formatted("%s%c", encoded, byte) : formatted("%s%%%02X", encoded, byte);
    }
    json = formatted("%s\\u00e9\\r\\nEvil: 1\\r\\n\\r\\n", json);
    encoded = formatted("%s%%C3%%A9%%0D%%0AEvil%%3A%%201%%0D%%0A%%0D%%0A", encoded);
    START_APP(0);
    const char *lines = "";
    for (const char *const *text = WORDS("\\u00e9", json); *text != NULL; text++) {
        lines = formatted("%s{\"topic\":\"%s\",\"key\":\"\\u0000%s\",\"value\":\"v\",\"headers\":{"
                          "\"%s\":\"%s\",\"content-type\":\"%s\",\"traceparent\":\"%s\","
                          "\"Content-Length\":\"9\",\"Host\":\"h\"}}\n",
                          lines, *text, *text, *text, *text, *text, *text);
    }
    ASSERT_HAS(try_lines(lines), "2 ok");

    struct app_request request = app_request(1);
    ck_assert_int_eq(count_of(request.head, "\n"), count_of(app_request(0).head, "\n"));
    ck_assert_int_eq(count_of(request.head, "\r"), count_of(request.head, "\n"));
    ck_assert_str_eq(request.body, "v");
    expect_header(1, formatted("Weir-Topic: %s", encoded));
    expect_header(1, formatted("Weir-Key: %%00%s", encoded));
    expect_header(1, formatted("Weir-Header-%s: %s", encoded, encoded));
    expect_header(1, "Content-Type: application/octet-stream");
    ASSERT_LACKS(request.head, "\ntraceparent");
}
END_TEST

START_TEST(huge_keys_and_headers_arrive_whole_or_are_rejected) {
    START_APP(0);
    const char *header = "{\"name\":\"h\",\"value\":\"v\"},";
    const char *output = try_lines(formatted(
        "{\"key\":\"%s\"}\n{\"headers\":[%s{\"name\":\"z\"}]}\n{\"value\":\"%s\"}\n"
        "{\"key\":\"%s\"}\n{\"headers\":[%s{\"name\":\"z\"}]}\n{\"headers\":{\"%s\":\"\"}}\n",
        repeated(" ", 170000), repeated(header, 25000), repeated("v", 3000000),
        repeated(" ", 175000), repeated(header, 30000), repeated("n", 2000000)));
    ASSERT_HAS(output, "3 ok, 3 rejected");
    for (int line = 4; line <= 6; line++) {
        expect_outcome(output, line, "rejected", "limit of 512KB");
    }
    ck_assert_int_eq(app_request_count(), 3);
    expect_header(0, formatted("Weir-Key: %s", repeated("%20", 170000)));
    expect_header(1, formatted("%sWeir-Header-z:", repeated("Weir-Header-h: v\r\n", 25000)));
    ck_assert_uint_eq(app_request(2).body_size, 3000000);
    ASSERT_LACKS(app_request(2).head, "Expect");
}
END_TEST

START_TEST(content_type_and_trace_context_are_passed_on) {
    START_APP(0);
    configure("handler", "header.Content-Type = application/json");
    const char *output = try_lines(formatted(
        "{\"headers\":{\"CONTENT-TYPE\":\"text/csv; q=\\\"a\\\"\",\"traceparent\":\"00-a-b-01\","
        "\"tracestate\":\"v=1\"}}\n{}\n{\"headers\":{\"content-type\":\" \"}}\n"
        "{\"headers\":{\"content-type\":null}}\n{\"headers\":{\"content-type\":\"%s\"}}",
        repeated("x", 1025)));
    ASSERT_HAS(output, "5 ok");
    expect_header(0,
                  "Content-Type: text/csv; q=\"a\"\r\ntraceparent: 00-a-b-01\r\ntracestate: v=1");
    expect_header(0, "Weir-Header-traceparent: 00-a-b-01");
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(count_of(app_request(i).head, "\ncontent-type"), 1);
        if (i > 0) {
            expect_header(i, "content-type: application/json");
        }
    }
}
END_TEST

static const struct {
    const char *member;
    bool is_json;
} untyped[] = {
    {"\"value\":{\"total\":19.99}", true},
    {"\"value\":\" \\n[]\\r\\n\"", true},
    {"\"value\":\"\\ufeff{}\"", true},
    {"\"value\":[18446744073709551616,1e999,\"\\u0000\\ud800\",{\"a\":1,\"a\":2}]", true},
    {"\"value\":[\"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\"]", true},
    {"\"value\":[\"\xe9\"]", false},
    {"\"value\":[\"\xed\xa0\x80\"]", false},
    {"\"value\":\"{\\\"cut\\\":\"", false},
    {"\"value\":\"{} {}\"", false},
    {"\"value\":\"[INFO] started\"", false},
    {"\"value\":\"\\\"text\\\"\"", false},
    {"\"value\":42", false},
    {"\"value\":\"\"", false},
    {"\"value\":null", false},
};

START_TEST(json_goes_as_json_unless_a_type_is_named) {
    START_APP(0);
    const char *lines = "";
    for (size_t i = 0; i < COUNT_OF(untyped); i++) {
        lines = formatted("%s{%s}\n", lines, untyped[i].member);
    }
    try_lines(lines);
    int count = COUNT_OF(untyped);
    for (int i = 0; i < count; i++) {
        expect_header(i, untyped[i].is_json ? "Content-Type: application/json"
                                            : "Content-Type: application/octet-stream");
    }
    try_lines("{\"value\":{},\"headers\":{\"content-type\":\"text/plain\"}}");
    expect_header(count, "Content-Type: text/plain");
    configure("handler", "header.content-type = text/csv");
    try_value("{}");
    expect_header(count + 1, "content-type: text/csv");
    ASSERT_LACKS(app_request(count + 1).head, "json");
}
END_TEST

START_TEST(static_headers_and_credentials_are_sent) {
    const char *url = app_start((struct app_options){0});
    use_url(formatted("http://ann:hunter2@%s?a=1", url + strlen("http://")));
    configure("handler", "header.X-Api-Key = k: 1; 2");
    configure("handler", "header.host = shop.example");
    configure("handler", "header.x-empty = ");
    expect_outcome(try_value(""), 1, "ok", "");
    ASSERT_HAS(app_request(0).head, "POST /orders?a=1 ");
    expect_header(0, "Authorization: Basic YW5uOmh1bnRlcjI=");
    expect_header(0, "x-api-key: k: 1; 2");
    expect_header(0, "Host: shop.example");
    expect_header(0, "x-empty:");

    app_stop();
    const char *output = try_value("");
    ASSERT_HAS(output, "cannot reach the app");
    ASSERT_LACKS(output, "hunter2");
}
END_TEST

START_TEST(the_handler_option_takes_a_url) {
    const char *url = app_start((struct app_options){0}), *path = in_folder("in.jsonl");
    FILE *file = fopen(path, "we");
    fputs("{\"value\":\"v\"}", file);
    fclose(file);
    the.bootstrap = "unused";
    unconfigure("main", "deadline");
    configure("handler", "header.x-from = file");
    struct printed printed = weir_command(NULL, WORDS("try", "--handler", url, path));
    ck_assert_int_eq(printed.exit_status, 0);
    ASSERT_HAS(printed.errors, "the app really gets each record");
    expect_header(0, "x-from: file");

    const char *weir = keep(realpath(BUILD_DIR "/weir", NULL));
    const char *without_config =
        formatted("cd %s && '%s' try --handler %s in.jsonl >out 2>&1", the.folder, weir, url);
    ck_assert_int_eq(system(without_config), 0);
    ck_assert_str_eq(app_request(1).body, "v");
    ASSERT_LACKS(app_request(1).head, "x-from");
}
END_TEST

/* The reply. */

static const struct {
    int status;
    const char *usual, *remapped;
} statuses[] = {
    {200, "ok", "ok"},
    {202, "ok", "failed"},
    {204, "ok", "ok"},
    {299, "ok", "ok"},
    {301, "unavailable", "unavailable"},
    {303, "unavailable", "unavailable"},
    {304, "failed", "failed"},
    {308, "unavailable", "unavailable"},
    {400, "rejected", "rejected"},
    {401, "unavailable", "unavailable"},
    {403, "unavailable", "unavailable"},
    {404, "unavailable", "rejected"},
    {405, "unavailable", "unavailable"},
    {406, "unavailable", "unavailable"},
    {408, "failed", "failed"},
    {409, "failed", "ok"},
    {411, "unavailable", "unavailable"},
    {413, "rejected", "rejected"},
    {415, "unavailable", "unavailable"},
    {422, "rejected", "rejected"},
    {429, "unavailable", "unavailable"},
    {500, "failed", "failed"},
    {502, "unavailable", "unavailable"},
    {503, "unavailable", "unavailable"},
    {504, "failed", "unavailable"},
    {799, "failed", "failed"},
};

START_TEST(statuses_become_verdicts) {
    bool remapped = _i == 1;
    START_APP(0);
    if (remapped) {
        configure("handler", "status.ok = 409");
        configure("handler", "status.retry = 202,500");
        configure("handler", "status.reject = 404 404,");
        configure("handler", "status.unavailable = 5XX");
    }
    const char *lines = "";
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        lines = formatted("%s{\"value\":\"status=%d\"}\n", lines, statuses[i].status);
    }
    const char *output = try_lines(lines);
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        const char *outcome = remapped ? statuses[i].remapped : statuses[i].usual;
        expect_outcome(output, (int)i + 1, outcome,
                       strcmp(outcome, "ok") == 0 ? "" : formatted("HTTP %d", statuses[i].status));
    }
    ck_assert_int_eq(app_request_count(), COUNT_OF(statuses));
    ck_assert_int_eq(app_request(COUNT_OF(statuses) - 1).connection, app_request(0).connection);
}
END_TEST

static const struct {
    const char *script, *outcome, *error;
} replies[] = {
    {"last=HTTP/1.1 500 X\r\n\r\n\n no\r\n\tstock \x1b[0m\n", "failed", "HTTP 500: no stock [0m\n"},
    {"raw=HTTP/1.1 422 X\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nba\r\n1\r\nd\r\n0\r\n\r\n",
     "rejected", "HTTP 422: bad\n"},
    {"raw=HTTP/1.1 103 X\r\n\r\nHTTP/1.1 204 X\r\n\r\n", "ok", ""},
    {"last=HTTP/1.0 200 X\r\n\r\nfine", "ok", ""},
    {"raw=HTTP/1.1 307 X\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n", "unavailable",
     "/other"},
    {"raw=HTTP/1.1 307 X\r\nContent-Length: 0\r\n\r\n", "unavailable", "HTTP 307\n"},
    {"last=HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\nhalf", "failed", "no complete reply"},
    {"last=HTTP/1.1 503 X\r\nContent-Length: 9\r\n\r\nhalf", "unavailable", "HTTP 503: half\n"},
    {"last=HTTP/1.1 100 X\r\n\r\n", "failed", "no complete reply"},
    {"last=", "failed", "no complete reply"},
    {"last=220 mail is ready\r\n", "failed", "no complete reply"},
    {"endless=200", "ok", ""},
};

START_TEST(odd_replies_get_a_verdict) {
    START_APP(0);
    expect_outcome(try_value(replies[_i].script), 1, replies[_i].outcome, replies[_i].error);
    ck_assert_int_eq(app_request_count(), 1);
}
END_TEST

START_TEST(the_error_text_is_capped_or_left_out) {
    START_APP(0);
    expect_outcome(try_value("endless=500"), 1, "failed",
                   formatted("HTTP 500: %s...\n", repeated("x", 512)));
    configure("handler", "error.body = false");
    expect_outcome(try_value("endless=500"), 1, "failed", "HTTP 500\n");
}
END_TEST

START_TEST(a_redirect_does_not_show_a_url_that_came_from_a_variable) {
    setenv("HOOK", "swordfish", 1);
    use_url(formatted("%s/${HOOK}", app_start((struct app_options){0})));
    app_force_reply("HTTP/1.1 308 X\r\nLocation: /new/swordfish/\r\nContent-Length: 0\r\n\r\n");
    const char *output = try_value("");
    expect_outcome(output, 1, "unavailable", "/new/*/;");
    ASSERT_LACKS(output, "swordfish");
}
END_TEST

/* The connection. */

START_TEST(a_silent_app_is_left_at_the_deadline) {
    START_APP(0);
    configure("main", "deadline = 500ms");
    configure("main", "grace = 500ms");
    const char *start = _i == 0 ? "" : "HTTP/1.1 200 X\\r\\nContent-Length: 9\\r\\n\\r\\nhalf";
    /* The first record makes the connection, which a loaded machine might not do in time. */
    const char *output = try_lines(formatted("{}\n{\"value\":\"stall=%s\"}", start));
    expect_outcome(output, 2, "timeout", "the app may still be working");
}
END_TEST

START_TEST(a_stale_connection_costs_nothing) {
    START_APP(0);
    const char *output =
        try_lines("{\"value\":\"stale\"}\n{\"value\":\"again\"}\n"
                  "{\"value\":\"last=HTTP/1.1 204 X\\r\\n\\r\\n\"}\n{\"value\":\"after\"}");
    ASSERT_HAS(output, "4 records: 4 ok");
    ck_assert_str_eq(app_request(1).body, "again");
    ck_assert_str_eq(app_request(2).body, "again");
    ck_assert_int_ne(app_request(2).connection, app_request(1).connection);
}
END_TEST

/* libcurl 7 counts its resends over the whole life of a handle, and gives up on the sixth. */
START_TEST(stale_connections_cost_nothing_however_often) {
    START_APP(0);
    const char *lines = "";
    for (int i = 0; i < 14; i++) {
        lines = formatted("%s{\"value\":\"stale\"}\n", lines);
    }
    ASSERT_HAS(try_lines(lines), "14 records: 14 ok");
}
END_TEST

START_TEST(at_most_once_sends_no_request_again) {
    START_APP(0);
    configure("commit", "mode = at-most-once");
    configure("retry", "attempts = 1");
    try_lines("{\"value\":\"stale\"}\n{\"value\":\"again\"}\n{\"value\":\"after\"}");
    ck_assert_str_eq(app_request(1).body, "again");
    ck_assert_str_eq(app_request(2).body, "after");
}
END_TEST

START_TEST(a_socket_path_starts_at_the_config) {
    use_url(app_reserve((struct app_options){.socket = in_folder("app.sock")}));
    configure("handler", "socket = app.sock");
    ASSERT_HAS(try_value(""), "/app.sock: ");
    app_listen();
    expect_outcome(try_value(""), 1, "ok", "");
    expect_header(0, "Host: localhost");
}
END_TEST

/* Through a proxy, the request line would hold the whole URL. */
START_TEST(proxies_in_the_environment_are_ignored) {
    const char *url = app_start((struct app_options){0});
    use_url(url);
    setenv("http_proxy", url, 1);
    setenv("ALL_PROXY", url, 1);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    expect_outcome(try_value(""), 1, "ok", "");
    ASSERT_HAS(app_request(0).head, "POST /orders ");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("http");
    add_scenario(suite, a_record_becomes_a_post, "");
    add_scenario(suite, null_differs_from_empty, "");
    add_scenario(suite, no_byte_of_a_record_adds_a_line, "");
    add_scenario(suite, huge_keys_and_headers_arrive_whole_or_are_rejected, "");
    add_scenario(suite, content_type_and_trace_context_are_passed_on, "");
    add_scenario(suite, json_goes_as_json_unless_a_type_is_named, "");
    add_scenario(suite, static_headers_and_credentials_are_sent, "");
    add_scenario(suite, the_handler_option_takes_a_url, "");
    add_scenario_loop(suite, statuses_become_verdicts, "", 2);
    add_scenario_loop(suite, odd_replies_get_a_verdict, "", COUNT_OF(replies));
    add_scenario(suite, the_error_text_is_capped_or_left_out, "");
    add_scenario(suite, a_redirect_does_not_show_a_url_that_came_from_a_variable, "");
    add_scenario_loop(suite, a_silent_app_is_left_at_the_deadline, "", 2);
    add_scenario(suite, a_stale_connection_costs_nothing, "");
    add_scenario(suite, stale_connections_cost_nothing_however_often, "");
    add_scenario(suite, at_most_once_sends_no_request_again, "");
    add_scenario(suite, a_socket_path_starts_at_the_config, "");
    add_scenario(suite, proxies_in_the_environment_are_ignored, "");
    return suite;
}
