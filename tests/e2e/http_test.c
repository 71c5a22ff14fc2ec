/* The HTTP handler in a running weir. */
#include <time.h>

#include "tests/support/http/trial.h"
#include "tests/support/visitor.h"

#define CARD "4111111111111111"

static bool is_attempt(struct app_request request, int attempt) {
    return strstr(request.head, formatted("\r\nWeir-Attempt: %d\r\n", attempt)) != NULL;
}

START_TEST(weir_waits_for_the_app_before_it_joins) {
    create_topic(the.topic, 1);
    use_url(app_reserve((struct app_options){0}));
    struct printed check = weir_command(NULL, WORDS("check"));
    ck_assert_int_eq(check.exit_status, 1);
    ASSERT_HAS(check.errors, "cannot reach the app");

    configure("main", "open.timeout = 3s");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "cannot reach the app"));
    HOLDS_FOR(3500, !has_exited(weir) && stable_members(the.group) <= 0);
    app_listen();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    ck_assert_int_eq(app_request_count(), 0);

    PRODUCE(.value = "first");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(app_request_count(), 1);
    stop_weir(weir);
}
END_TEST

START_TEST(a_bad_setting_stops_weir_from_starting) {
    use_url(app_reserve((struct app_options){0}));
    configure("handler", "status.ok = fine");
    struct instance *weir = start_weir();
    ck_assert_int_ne(exit_status_of(weir), 0);
    ck_assert(has_logged(weir, "\"fine\" is not a status"));
}
END_TEST

START_TEST(many_stale_connections_spend_no_attempt) {
    enum {
        CONNECTIONS = 12
    };
    create_topic(the.topic, 1);
    for (int i = 0; i < CONNECTIONS; i++) {
        PRODUCE(.key = formatted("k%d", i), .value = "stale");
    }
    use_url(app_start((struct app_options){.gathers = CONNECTIONS}));
    configure("main", "workers = 64");
    configure("main", "adaptive = false");
    start_weir();
    WAIT_UNTIL(all_is_committed());

    PRODUCE(.key = "k", .value = "after");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(written_to(the.retry_topic), 0);
    ck_assert_int_gt(app_request(app_request_count() - 1).connection, CONNECTIONS);
}
END_TEST

/* 500 records a second, for as long as it is asked again. */
static int keep_producing(void) {
    static int produced;
    static int64_t started_ms;
    started_ms = started_ms != 0 ? started_ms : clock_now_ms();
    for (; produced < (clock_now_ms() - started_ms) / 2; produced++) {
        PRODUCE(.partition = BY_KEY, .key = formatted("k%d", produced % 200),
                .value = formatted("%d", produced));
    }
    return produced;
}

START_TEST(an_outage_of_the_app_spends_no_attempts) {
    create_topic(the.topic, 3);
    use_url(app_start((struct app_options){0}));
    configure("main", "workers = 64");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 3);
    int64_t rebalances = metric_of(weir, "main", "rebalances_total");
    WAIT_UNTIL(keep_producing() >= 200);
    /* A call that the app's death cuts short may have had effects, and rightly spends an attempt.
     */
    WAIT_UNTIL(all_is_committed());

    app_stop();
    WAIT_UNTIL(keep_producing() > 0 && has_logged(weir, "breaker open"));
    HOLDS_FOR(1500, keep_producing() > 0 && written_to(the.retry_topic) == 0);
    int answered = app_request_count();
    app_force_status(503);
    app_listen();
    WAIT_UNTIL(keep_producing() > 0 && app_request_count() >= answered + 2);
    int recovered = app_request_count();
    app_force_status(0);
    int produced = keep_producing();
    WAIT_UNTIL(all_is_committed());

    ck_assert_int_eq(metric_of(weir, "main", "records_handled_total"), produced);
    ck_assert_int_ge(answered + app_request_count() - recovered, produced);
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), rebalances);
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);
    for (int i = 0; i < app_request_count(); i++) {
        ck_assert(is_attempt(app_request(i), 1));
    }

    PRODUCE(.key = "poison", .value = "last=HTTP/1.1 500 X\r\n\r\nout of\nstock");
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
    const struct message *letter = read_topic(the.dlq_topic).items;
    ck_assert_int_eq(header_number(letter, "weir.attempts"), 3);
    ck_assert_str_eq(header_text(letter, "weir.error"), "HTTP 500: out of stock");
    ck_assert(is_attempt(app_request(app_request_count() - 1), 3));
    stop_weir(weir);
}
END_TEST

/* weir's own first wait is a fraction of a second, and a loaded machine only lengthens any. */
START_TEST(retry_after_delays_the_next_try) {
    create_topic(the.topic, 1);
    use_url(app_start((struct app_options){0}));
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);

    char date[64];
    time_t due = time(NULL) + 3;
    strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime(&due));
    PRODUCE(.value =
                formatted("last=HTTP/1.1 429 X\r\nRetry-After: %s\r\n\r\n", _i == 0 ? "3" : date));
    flush_produced();
    WAIT_UNTIL(app_request_count() >= 2);
    ck_assert_int_ge(time(NULL), due);
    ck_assert(is_attempt(app_request(1), 1));
}
END_TEST

/* Deadline and grace outlast the test's patience, so only the handler can end the first call. */
START_TEST(a_revocation_ends_a_request_that_hangs) {
    create_topic(the.topic, 1);
    use_url(app_start((struct app_options){0}));
    configure("kafka", "partition.assignment.strategy = range");
    configure("main", "grace = 2m");
    configure("main", "revoke.drain = 100ms");
    PRODUCE(.value = "stall=");
    start_weir();
    WAIT_FOR_VALUE(app_request_count(), 1);
    app_force_status(204);
    start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert(is_attempt(app_request(1), 1));
    ck_assert_int_eq(written_to(the.retry_topic), 0);
}
END_TEST

static struct instance *start_with_details(void) {
    configure("admin", "listen = 127.0.0.1:0");
    configure("admin", "details = true");
    configure("log", "level = debug");
    return start_weir();
}

static void expect_untold(struct instance *weir, const char *text) {
    ck_assert_msg(!has_logged(weir, text), "the log has \"%s\"", text);
    ck_assert(!status_mentions(weir, text));
    const char *report = weir_command(weir, WORDS("status")).output;
    ASSERT_LACKS(report, text);
    const char *served = visit(port_of(weir), "/status").body;
    ASSERT_LACKS(served, text);
}

START_TEST(a_reply_reaches_the_dead_letter_and_no_log_or_status) {
    create_topic(the.topic, 1);
    use_url(app_start((struct app_options){0}));
    PRODUCE(.value = "last=HTTP/1.1 422 X\r\n\r\ninput " CARD);
    PRODUCE(.value = "last=HTTP/1.1 500 X\r\n\r\ninput " CARD);
    PRODUCE(.value = "last=HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n" CARD "z\r\n");
    struct instance *weir = start_with_details();
    WAIT_FOR_VALUE(times_logged(weir, "dead-lettered"), 3);
    struct messages letters = read_topic(the.dlq_topic);
    ck_assert_str_eq(header_text(copy_of(letters, 0, 0), "weir.error"), "HTTP 422: input " CARD);
    ck_assert_str_eq(header_text(copy_of(letters, 0, 1), "weir.error"), "HTTP 500: input " CARD);
    ck_assert(has_logged(weir, "HTTP 422"));

    produce_many(3, "last=HTTP/1.1 503 X\r\n\r\ninput " CARD);
    flush_produced();
    WAIT_UNTIL(has_logged(weir, "Last error: HTTP 503") && status_mentions(weir, "HTTP 503"));
    expect_untold(weir, CARD);
}
END_TEST

static const char *redirect_to(const char *location) {
    return formatted("HTTP/1.1 307 X\r\nLocation: %s\r\nContent-Length: 0\r\n\r\n", location);
}

START_TEST(a_redirect_spends_no_attempts_and_names_its_location) {
    create_topic(the.topic, 1);
    const char *url = app_start((struct app_options){0});
    use_url(url);
    app_force_reply(redirect_to("/orders/"));
    produce_many(20, "{\"orders\":1}");
    struct instance *weir = start_weir();
    const char *moved = formatted("redirects to %s/;", url);
    WAIT_UNTIL(has_logged(weir, "breaker open") && status_mentions(weir, moved));
    ck_assert(has_logged(weir, moved));

    app_force_reply(NULL);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(metric_of(weir, "main", "records_handled_total"), 20);
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);
}
END_TEST

START_TEST(a_location_is_logged_without_the_words_of_the_record) {
    create_topic(the.topic, 1);
    use_url(app_start((struct app_options){0}));
    app_force_reply(redirect_to("//ann:hunter2@localhost/cards/no" CARD "/ren%C3%A9e/acme/kim/"
                                "?token=hunter2#hunter2"));
    PRODUCE(.key = "kim",
            .value = "{\"card\":" CARD ",\"name\":\"Ren\xc3\xa9"
                     "e\"}",
            .headers = HEADERS({.name = "tenant", .value = "ACME"}));
    struct instance *weir = start_with_details();
    WAIT_UNTIL(status_mentions(weir, "redirects to http://localhost/cards/no*/*/*/*/;"));
    expect_untold(weir, CARD);
    expect_untold(weir, "hunter2");
}
END_TEST

/* Nothing starts twice in this mode, so only the breaker can spare the rest of the topic. */
START_TEST(a_redirect_opens_the_breaker_in_at_most_once) {
    create_topic(the.topic, 1);
    use_url(app_start((struct app_options){0}));
    configure("commit", "mode = at-most-once");
    configure("retry", "attempts = 1");
    configure("main", "workers = 1");
    app_force_reply(redirect_to("/orders/"));
    produce_many(40, "{}");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "breaker open"));
    app_force_reply(NULL);
    WAIT_FOR_VALUE(metric_of(weir, "main", "records_handled_total") + written_to(the.dlq_topic),
                   40);
    ck_assert_int_gt(metric_of(weir, "main", "records_handled_total"), 0);
    ck_assert_int_eq(app_request_count(), 40);
    const char *error = header_text(read_topic(the.dlq_topic).items, "weir.error");
    ASSERT_HAS(error, "/orders/");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("http");
    add_scenario(suite, weir_waits_for_the_app_before_it_joins, "");
    add_scenario(suite, a_bad_setting_stops_weir_from_starting, "");
    add_scenario(suite, many_stale_connections_spend_no_attempt, "");
    add_scenario(suite, an_outage_of_the_app_spends_no_attempts, "sanitize");
    add_scenario_loop(suite, retry_after_delays_the_next_try, "", 2);
    add_scenario(suite, a_revocation_ends_a_request_that_hangs, "");
    add_scenario(suite, a_reply_reaches_the_dead_letter_and_no_log_or_status, "sanitize");
    add_scenario(suite, a_redirect_spends_no_attempts_and_names_its_location, "");
    add_scenario(suite, a_location_is_logged_without_the_words_of_the_record, "sanitize");
    add_scenario(suite, a_redirect_opens_the_breaker_in_at_most_once, "slow");
    return suite;
}
