/* Records that keep failing, however many, are no outage and hold up no others. The settings are
 * weir's defaults unless a test says otherwise. */
#include <stdatomic.h>

#include "tests/support/http/trial.h"

#define TOO_MANY_REQUESTS "last=HTTP/1.1 429 X\r\nRetry-After: 600\r\n\r\n"

static void use_defaults(void) {
    create_topic(the.topic, 1);
    unconfigure("main", "workers");
    unconfigure("retry", "attempts");
    unconfigure("retry", "backoff");
}

static int64_t handled(struct instance *weir, const char *lane) {
    return metric_of(weir, lane, "records_handled_total");
}

static int requests_with(const char *body) {
    int count = 0;
    for (int i = 0; i < app_request_count(); i++) {
        count += strcmp(app_request(i).body, body) == 0;
    }
    return count;
}

/* With _i = 1 the good ones lie in the middle. */
START_TEST(good_records_behind_a_run_of_404s_are_not_kept_waiting) {
    use_defaults();
    START_APP(0);
    produce_many(300, "status=404");
    produce_many(100, "good");
    produce_many(300 * _i, "status=404");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(requests_with("good"), 100);
    ck_assert_int_le(metric_of(weir, "main", "breaker_opens_total"), 6);
    stop_weir(weir);
}
END_TEST

/* The body "once N" fails the first time. */
static char *answer(const char *body) {
    static atomic_bool has_failed[3];
    bool fails = strncmp(body, "once ", 5) == 0 && !atomic_exchange(&has_failed[body[5] - '0'], 1);
    return app_reply(fails ? 500 : strcmp(body, "missing") == 0 ? 404 : 200, "text/plain", "");
}

static bool under_traffic(bool condition) {
    produce_many(9, "good");
    produce_many(1, "missing");
    flush_produced();
    return condition;
}

START_TEST(steady_404s_end_as_dead_letters_and_stop_no_retry) {
    use_defaults();
    configure("retry", "attempts = 2");
    START_APP(0);
    app_answer_with(answer);
    struct instance *weir = start_weir();
    WAIT_UNTIL(under_traffic(metric_of(weir, "retry", "calls_unavailable_total") >= 10));
    for (int i = 0; i < 3; i++) {
        produce_many(1, formatted("once %d", i));
    }
    WAIT_UNTIL(under_traffic(handled(weir, "retry") == 3));
    WAIT_UNTIL(under_traffic(written_to(the.dlq_topic) >= 10));
    WAIT_UNTIL(under_traffic(status_mentions(weir, "status.reject")));
    stop_weir(weir);
    struct messages letters = read_topic(the.dlq_topic);
    for (size_t i = 0; i < letters.count; i++) {
        ck_assert_str_eq(letters.items[i].value, "missing");
    }
}
END_TEST

/* With _i = 1 the good ones come only once the breaker is open. */
START_TEST(retry_after_delays_only_the_records_that_were_told_it) {
    use_defaults();
    START_APP(0);
    produce_many(3, TOO_MANY_REQUESTS);
    produce_many(100 * (1 - _i), "good");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, "main", "calls_unavailable_total"), 3);
    produce_many(100 * _i, "good");
    flush_produced();
    WAIT_FOR_VALUE(requests_with("good"), 100);
    HOLDS_FOR(500, requests_with(TOO_MANY_REQUESTS) == 3);
    stop_weir(weir);
}
END_TEST

START_TEST(the_followers_of_a_poison_record_stop_no_other_retry) {
    use_defaults();
    configure("retry", "backoff = 1s, 10m");
    PRODUCE(.key = "hot", .value = "fail");
    for (int i = 0; i < 15000; i++) {
        PRODUCE(.key = "hot", .value = "");
    }
    produce_many(20, "fail*1");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 20);
    WAIT_FOR_VALUE(count_calls(), 2 + 2 * 20);
    ck_assert_uint_eq(calls_on(0, 1).count, 0);
    stop_weir(weir);
}
END_TEST

START_TEST(a_hundred_thousand_long_retries_stop_no_short_one) {
    use_defaults();
    configure("main", "breaker = off");
    configure("route.slow", "when = key is not short");
    configure("route.slow", "retry.backoff = 10m");
    produce_many(100000, "fail");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(the.retry_topic), 100000);
    PRODUCE(.key = "short", .value = "fail*1");
    flush_produced();
    WAIT_FOR_VALUE(handled(weir, "retry"), 1);
    WAIT_FOR_VALUE(metric_of(weir, "main", "parked_keys"), 100000);
    ck_assert_int_eq(metric_of(weir, "retry", "calls_failed_total"), 0);
    stop_weir(weir);
}
END_TEST

static int64_t peak_kilobytes(const struct instance *weir) {
    FILE *status = fopen(formatted("/proc/%d/status", weir->process.pid), "re");
    char line[256];
    while (fgets(line, sizeof line, status) != NULL && strncmp(line, "VmHWM:", 6) != 0) {
    }
    fclose(status);
    return strtoll(line + 6, NULL, 10);
}

START_TEST(the_good_records_finish_although_three_in_ten_always_fail) {
    use_defaults();
    configure("retry", "backoff = 10m");
    for (int i = 0; i < 500000; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        PRODUCE(.key = key, .value = i % 10 < 3 ? "fail" : "");
    }
    struct instance *weir = start_weir();
    WAIT_LONG_FOR_VALUE(180, lag_of(the.group, the.topic), 0);
    ck_assert_int_eq(handled(weir, "main"), 350000);
    ck_assert_int_eq(metric_of(weir, "main", "parked_keys"), 150000);
    ck_assert_int_lt(peak_kilobytes(weir), 200 * 1000);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("bad records");
    add_scenario_loop(suite, good_records_behind_a_run_of_404s_are_not_kept_waiting, "", 2);
    add_scenario(suite, steady_404s_end_as_dead_letters_and_stop_no_retry, "slow");
    add_scenario_loop(suite, retry_after_delays_only_the_records_that_were_told_it, "", 2);
    add_scenario(suite, the_followers_of_a_poison_record_stop_no_other_retry, "");
    add_scenario(suite, a_hundred_thousand_long_retries_stop_no_short_one, "slow");
    add_scenario(suite, the_good_records_finish_although_three_in_ten_always_fail, "slow");
    return suite;
}
