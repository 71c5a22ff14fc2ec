/* What the HTTP handler makes of the results in a reply, through `weir try`. */
#include <stdatomic.h>

#include "base/alloc.h"
#include "tests/support/http/trial.h"

#define RESULT_TYPE "application/vnd.weir+json"
#define ONE(members) "{'results':[{'index':0" members "}]}"
#define EMIT(members) ONE(",'emit':[{" members "}]")

/* An apostrophe stands for a quotation mark. */
static const struct {
    const char *body, *outcome, *error;
} replies[] = {
    {"", "ok", ""},
    {" \r\n", "ok", ""},
    {"OK", "ok", ""},
    {"null", "ok", ""},
    {"[1]", "ok", ""},
    {"{'status':'fine'}", "ok", ""},
    {"{'verdict':'ok'}", "ok", ""},
    {"{'verdict':'guilty'}", "ok", ""},
    {"{'verdict':'reject','loan':7}", "ok", ""},
    {"{'fraud':{'verdict':'reject'},'items':[{'index':0,'sku':'a'},1]}", "ok", ""},
    {"{'results':null}", "ok", ""},
    {"{'results':[]}", "ok", ""},
    {ONE(""), "ok", ""},
    {ONE(",'verdict':'','error':null,'emit':null,'more':null"), "ok", ""},
    {ONE(",'verdict':'ok','took':5"), "ok", ""},
    {ONE(",'verdict':'retry'"), "failed", "the app answered retry\n"},
    {ONE(",'verdict':'reject','error':'no \\u0074otal'"), "rejected", "reject: no total\n"},
    {ONE(",'verdict':'reject','error':{'code':7}"), "rejected", "reject: {\"code\":7}\n"},
    {ONE(",'verdict':'unavailable','retry_after_ms':1.5e3"), "unavailable", "unavailable"},
    {"\xef\xbb\xbf{'Results':[{'Index':0.0,'Verdict':'REJECT'}]}\n", "rejected", ""},

    {"<html>", "failed", "the body is not JSON, from byte 0; send JSON or nothing: <html>"},
    {"{'results':[{'index':0,'verdict':'rej", "failed", "not JSON"},
    {"{'results':[]}{", "failed", "not JSON, from byte 14"},
    {"{'note':'\xe9'}", "failed", "not UTF-8"},
    {"[{'index':0,'verdict':'reject'}]", "failed", "a bare array"},
    {"[{'index':0},{'index':1,'verdict':'reject'}]", "failed", "a bare array"},
    {"{'n':1,'result':[{'index':0,'verdict':'reject'}]}", "failed", "under another name; send"},
    {"{'result':{'index':0,'verdict':'reject'}}", "failed", "under another name"},
    {"{'data':{'results':[{'index':0,'verdict':'retry'}]}}", "failed", "under another name"},
    {"{'verdict':'reject'}", "failed", "a bare result; send"},
    {"{'index':0,'verdict':'Unavailable','error':'down'}", "failed", "a bare result"},
    {"{'results':{}}", "failed", "\"results\" is not an array"},
    {"{'results':[],'results':[]}", "failed", "\"results\" twice"},
    {"{'results':[null]}", "failed", "results[0]: it is not an object"},
    {"{'results':[{'verdict':'ok'}]}", "failed", "no \"index\""},
    {"{'results':[{'index':1}]}", "failed", "out of range"},
    {"{'results':[{'index':-1}]}", "failed", "out of range"},
    {"{'results':[{'index':0.5}]}", "failed", "out of range"},
    {"{'results':[{'index':1e999}]}", "failed", "out of range"},
    {"{'results':[{'index':'0'}]}", "failed", "whole number from 0 to 0"},
    {"{'results':[{'index':0,'verdict':'reject'},{'index':0}]}", "failed",
     "results[1]: index 0 is listed twice"},
    {ONE(",'verdict':'skip'"), "failed", "not ok, retry, reject or unavailable"},
    {ONE(",'verdict':'ok\\u0000'"), "failed", "not ok, retry"},
    {ONE(",'verdict':'reject','verdict':'ok'"), "failed", "\"verdict\" twice"},
    {ONE(",'status':'reject'"), "failed", "no \"verdict\""},
    {ONE(",'verdict':'unavailable','retry_after_ms':'5s'"), "failed", "not a number"},
    {ONE(",'verdict':'ok','emits':[]"), "failed", "name that \"emit\""},
    {ONE(",'emit':{}"), "failed", "\"emit\" is not an array"},
    {EMIT("'value':1"), "failed", "emit[0]: it needs a \"topic\""},
    {EMIT("'topic':'a\\u0000b'"), "failed", "needs a \"topic\""},
    {EMIT("'topic':'t','payload':1"), "failed", "it may have only topic"},
    {EMIT("'topic':'t','key':'k','key_base64':''"), "failed", "both \"key\" and \"key_base64\""},
    {EMIT("'topic':'t','value_base64':'a!'"), "failed", "\"value_base64\" is not base64"},
    {EMIT("'topic':'t','headers':'h'"), "failed", "\"headers\" is not an array"},
    {EMIT("'topic':'t','headers':[{'key':'h'}]"), "failed", "headers[0]: write it as"},
    {EMIT("'topic':'no such'"), "failed", "refused a message"},
    {EMIT("'topic':'t','headers':{'weir.error':''}"), "failed", "refused a message"},
};

static char *next_reply(const char *request) {
    static _Atomic size_t count;
    (void)request;
    char *reply = app_reply(200, "application/json", replies[count++].body);
    for (char *at = reply; (at = strchr(at, '\'')) != NULL;) {
        *at = '"';
    }
    return reply;
}

START_TEST(results_are_understood_or_fail_the_call) {
    START_APP(0);
    configure("handler", "format = json");
    app_answer_with(next_reply);
    const char *lines = "";
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        lines = formatted("%s{}\n", lines);
    }
    const char *output = try_lines(lines);
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        expect_outcome(output, (int)i + 1, replies[i].outcome, replies[i].error);
    }
}
END_TEST

static const char *try_reply(int status, const char *type, const char *body) {
    app_force_reply(keep(app_reply(status, type, body)));
    return try_value("");
}

START_TEST(only_a_success_of_the_result_type_is_read) {
    const char *rejection = "{\"verdict\":\"reject\",\"error\":\"no total\"}";
    START_APP(0);
    configure("handler", "format = %s", _i == 0 ? "raw" : "cloudevents");
    configure("handler", "status.ok = 409");
    expect_outcome(try_reply(201, "Application/VND.weir+json; charset=utf-8", rejection), 1,
                   "rejected", "no total");
    expect_outcome(try_reply(200, RESULT_TYPE, ""), 1, "ok", "");
    expect_outcome(try_reply(200, RESULT_TYPE, "{\"results\":[]}"), 1, "failed", "no \"verdict\"");
    expect_outcome(try_reply(200, "application/json", rejection), 1, "ok", "");
    expect_outcome(try_reply(200, RESULT_TYPE "l", rejection), 1, "ok", "");
    expect_outcome(try_reply(409, RESULT_TYPE, rejection), 1, "ok", "");
    expect_outcome(try_reply(500, RESULT_TYPE, "{}"), 1, "failed", "HTTP 500");

    configure("handler", "error.body = false");
    expect_outcome(try_reply(200, RESULT_TYPE, rejection), 1, "rejected", "answered reject\n");
    expect_outcome(try_reply(200, RESULT_TYPE, "total"), 1, "failed", "JSON or nothing\n");
}
END_TEST

/* More of them than fit in a host together, so each must give its memory back. */
START_TEST(endless_results_fail_the_call) {
    START_APP(0);
    const char *line = "{\"value\":\"endless=200Content-Type: " RESULT_TYPE "\\r\\n\"}\n";
    const char *output = try_lines(formatted("%s%s%s%s%s", line, line, line, line, line));
    for (int i = 1; i <= 5; i++) {
        expect_outcome(output, i, "failed", "the body is larger than 32MB");
    }
}
END_TEST

START_TEST(results_that_stop_arriving_are_no_success) {
    START_APP(0);
    configure("handler", "format = json");
    configure("main", "deadline = 1s");
    configure("main", "grace = 100ms");
    app_force_reply("HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\n{}");
    expect_outcome(try_value(""), 1, "timeout", "no complete reply in time");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("http results");
    add_scenario(suite, results_are_understood_or_fail_the_call, "");
    add_scenario_loop(suite, only_a_success_of_the_result_type_is_read, "", 2);
    add_scenario(suite, endless_results_fail_the_call, "");
    add_scenario(suite, results_that_stop_arriving_are_no_success, "");
    return suite;
}
