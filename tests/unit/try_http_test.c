/* `weir try` with an HTTP app: formats, batches, the idempotency key, and no answer. */
#include <stdio.h>

#include "tests/support/http/trial.h"

#define RESULT "\"emit\":[{\"topic\":\"invoices\",\"key\":\"o1\",\"value\":{\"due\":5}}]"

static const struct {
    const char *name, *request_has, *reply_type, *reply;
} formats[] = {
    {"raw", "weir-id: ", "application/vnd.weir+json", "{" RESULT "}"},
    {"json", "content-type: application/json", "application/json",
     "{\"results\":[{\"index\":0," RESULT "}]}"},
    {"cloudevents", "ce-type: weir.record", "application/vnd.weir+json", "{" RESULT "}"},
};

static const char *write_lines(const char *lines) {
    const char *path = in_folder("records.jsonl");
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    fputs(lines, file);
    fclose(file);
    return path;
}

static const char *whole_request(int index) {
    struct app_request request = app_request(index);
    return formatted("%s%.*s", request.head, (int)request.body_size, request.body);
}

/* As typed in the scenario's folder, where there is no config file. */
static const char *try_without_config(const char *arguments, const char *lines) {
    FILE *output = popen(formatted("cd %s && %s try %s %s 2>&1; echo exit $?", in_folder(""),
                                   (char *)keep(realpath(BUILD_DIR "/weir", NULL)), arguments,
                                   write_lines(lines)),
                         "re");
    char text[4096];
    text[fread(text, 1, sizeof text - 1, output)] = '\0';
    pclose(output);
    return formatted("%s", text);
}

START_TEST(each_format_shows_the_key_that_the_app_got_and_its_emits) {
    const char *url = app_start((struct app_options){0});
    app_force_reply(
        formatted("HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n%s",
                  formats[_i].reply_type, strlen(formats[_i].reply), formats[_i].reply));
    const char *output = try_without_config(
        formatted("--handler %s --format %s", url, formats[_i].name), "{\"value\":\"a\"}");
    ASSERT_HAS(output,
               "\n  emit to invoices: key 'o1', value '{\"due\":5}'\n1 record: 1 ok\nexit 0");
    ASSERT_HAS(output, "\n  Weir-Id ");
    const char *key = formatted("%.32s", strstr(output, "Weir-Id ") + strlen("Weir-Id "));
    ASSERT_HAS(whole_request(0), key);
    ck_assert_ptr_nonnull(strcasestr(whole_request(0), formats[_i].request_has));
}
END_TEST

START_TEST(a_batch_is_one_request_with_a_result_for_each_line) {
    const char *url = app_start((struct app_options){0});
    const char *reply = "{\"results\":[{\"index\":2," RESULT "},"
                        "{\"index\":1,\"verdict\":\"reject\",\"error\":\"no total\"}]}";
    app_force_reply(formatted("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                              "Content-Length: %zu\r\n\r\n%s",
                              strlen(reply), reply));
    const char *output = try_without_config(
        formatted("--handler %s --format json --batch 10", url),
        "{\"key\":\"a\"}\n{\"key\":\"b\",\"expect\":\"reject\"}\n{\"key\":\"c\"}");
    expect_outcome(output, 2, "rejected", "no total");
    ASSERT_HAS(output, "'{\"due\":5}'\n3 records: 2 ok, 1 rejected; 1 of 1 as expected\nexit 0");
    ASSERT_HAS(whole_request(0), "\"key\":\"a\"");
    ASSERT_HAS(whole_request(0), "\"key\":\"c\"");
    ASSERT_HAS(try_without_config(formatted("--handler %s --batch 10", url), "{}"),
               "format = json");
}
END_TEST

START_TEST(a_format_must_be_known_and_needs_an_app) {
    ASSERT_HAS(try_without_config("--handler http://127.0.0.1:1/ --format xml", "{}"),
               "raw, json or cloudevents\nexit 2");
    ASSERT_HAS(try_without_config("--handler 127.0.0.1:1/orders", "{}"),
               "write http://127.0.0.1:1/orders\nexit 2");
    ASSERT_HAS(try_without_config("--handler a.so --format json", "{}"), "or remove it\nexit 2");
}
END_TEST

/* The scenario would time out if a line waited for its batch to fill. */
START_TEST(a_record_of_a_request_is_a_line_that_gives_the_same_request) {
    use_url(app_start((struct app_options){0}));
    configure("handler", "format = json");
    configure("main", "batch = 10");
    configure("main", "batch.wait = 1m");
    ASSERT_HAS(try_lines("{\"topic\":\"t\",\"partition\":2,\"offset\":81,\"attempt\":3,"
                         "\"replay\":true,\"key_base64\":\"/w==\",\"value\":{\"total\":5.10},"
                         "\"headers\":{\"type\":\"paid\"}}"),
               "1 record: 1 ok");
    struct app_request first = app_request(0);
    int start = (int)strlen("{\"records\":[");
    const char *line = formatted("%.*s", (int)first.body_size - start - 2, first.body + start);
    ASSERT_HAS(line, "\"replay\":true");
    ASSERT_HAS(try_lines(line), "1 record: 1 ok");
    ck_assert_str_eq(whole_request(1), whole_request(0));
}
END_TEST

START_TEST(it_says_what_it_waits_for_when_the_app_does_not_answer) {
    use_url(app_start((struct app_options){0}));
    configure("main", "deadline = 2100ms");
    configure("main", "grace = 1s");
    const char *output = try_value("stall=");
    ASSERT_HAS(output, "line 1: waiting for the app to answer, for up to 2.1s ([main] deadline)\n");
    ASSERT_HAS(output, "line 1 is past its deadline; waiting up to 1.0s more ([main] grace)");
    ASSERT_HAS(output,
               "a request is overdue: the app has not answered within the deadline of 2100ms");
    expect_outcome(output, 1, "timeout", "");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("try http");
    add_scenario_loop(suite, each_format_shows_the_key_that_the_app_got_and_its_emits, "",
                      COUNT_OF(formats));
    add_scenario(suite, a_batch_is_one_request_with_a_result_for_each_line, "");
    add_scenario(suite, a_format_must_be_known_and_needs_an_app, "");
    add_scenario(suite, a_record_of_a_request_is_a_line_that_gives_the_same_request, "");
    add_scenario(suite, it_says_what_it_waits_for_when_the_app_does_not_answer, "slow");
    return suite;
}
