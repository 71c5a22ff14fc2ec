/* Outages of what the handler depends on, and the pace of calls. Where time is asserted, it is
 * only that something did not happen too soon, which no load on the machine can upset. */
#include "core/breaker.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

enum {
    WORKERS = 8,
};

static bool breaker_is(struct instance *weir, const char *lane, const char *state) {
    return strcmp(text_in(lane_status(weir, lane), "breaker"), state) == 0;
}

static bool under_traffic(bool condition) {
    produce_many(75, "");
    return condition;
}

static void assert_no_attempt_was_spent(void) {
    struct logged_calls calls = all_calls();
    for (size_t i = 0; i < calls.count; i++) {
        ck_assert_int_eq(calls.items[i].attempt, 1);
    }
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);
}

START_TEST(an_outage_spends_nothing_and_ends_unaided_while_poison_still_dies) {
    create_topic(the.topic, 2);
    configure("handler", "script = unavailable-while=outage");
    struct instance *weir = start_weir();
    WAIT_UNTIL(under_traffic(count_succeeded() > 0));
    for (int outages = 1; outages <= 2; outages++) {
        raise_flag("outage");
        WAIT_UNTIL(under_traffic(breaker_is(weir, "main", "open")));
        int before = count_verdicts(WEIR_UNAVAILABLE);
        WAIT_UNTIL(under_traffic(count_verdicts(WEIR_UNAVAILABLE) >= before + 2));
        ck_assert(status_mentions(weir, "breaker is open"));
        lower_flag("outage");
        WAIT_UNTIL(all_is_committed() && breaker_is(weir, "main", "closed"));
    }
    ck_assert_int_eq(count_succeeded(), written_to(the.topic));
    assert_no_attempt_was_spent();
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), 1);
    ck_assert(has_logged(weir, "breaker open") && has_logged(weir, "breaker closed"));

    PRODUCE(.key = "poison", .value = "fail");
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
}

START_TEST(the_retry_lane_waits_out_an_outage_too) {
    create_topic(the.topic, 1);
    raise_flag("outage");
    produce_many(10, "fail*1 unavailable-while=outage");
    struct instance *weir = start_weir();
    WAIT_UNTIL(breaker_is(weir, "retry", "open") && count_verdicts(WEIR_UNAVAILABLE) > 5);
    lower_flag("outage");
    WAIT_FOR_VALUE(count_succeeded(), 10);
    ck_assert_int_eq(count_verdicts(WEIR_RETRY), 10);
}

/* The first probes come after 100, 200, 400 and 800 ms. */
START_TEST(an_outage_that_shows_only_as_failures_costs_a_few_records) {
    create_topic(the.topic, 2);
    configure("main", "breaker = 20");
    configure("retry", "attempts = 1");
    raise_flag("outage");
    produce_many(2000, "fail-while=outage");
    struct instance *weir = start_weir();
    WAIT_UNTIL(breaker_is(weir, "main", "open"));
    int before = count_calls();
    WAIT_UNTIL(count_calls() >= before + 3);
    lower_flag("outage");
    WAIT_UNTIL(all_is_committed());

    int64_t dead = written_to(the.dlq_topic);
    ck_assert_int_ge(dead, 20);
    ck_assert_int_le(dead, 20 + 2 * WORKERS + 15);
    ck_assert_int_eq(count_succeeded(), 2000 - dead);
}

START_TEST(rejections_never_open_the_breaker) {
    create_topic(the.topic, 1);
    configure("main", "breaker = 5");
    produce_many(100, "reject");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 100);
    ck_assert_int_eq(metric_of(weir, "main", "breaker_opens_total"), 0);
}

START_TEST(a_lone_unavailable_record_waits_until_others_show_that_it_is_at_fault) {
    create_topic(the.topic, 1);
    configure("retry", "attempts = 1");
    PRODUCE(.key = "lone", .value = "unavailable");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 6);
    assert_no_attempt_was_spent();
    ck_assert_str_eq(
        text_in(json_object_get(partition_status(weir, the.topic, 0), "oldest"), "key"), "lone");
    WAIT_UNTIL(under_traffic(written_to(the.dlq_topic) == 1));
}

static int running_at(struct logged_calls calls, int64_t time_us) {
    int count = 0;
    for (size_t i = 0; i < calls.count; i++) {
        count += calls.items[i].started_us <= time_us && time_us < calls.items[i].ended_us;
    }
    return count;
}

START_TEST(after_an_outage_the_calls_at_once_double_step_by_step) {
    create_topic(the.topic, 1);
    configure("main", "workers = 16");
    raise_flag("outage");
    produce_many(2000, "unavailable-while=outage sleep=50");
    struct instance *weir = start_weir();
    WAIT_UNTIL(breaker_is(weir, "main", "open") && metric_of(weir, "main", "busy_workers") == 0);
    lower_flag("outage");
    WAIT_UNTIL(running_at(all_calls(), clock_now_ms() * 1000) == 16);

    struct logged_calls calls = all_calls();
    const struct logged_call *probe = calls.items;
    while (probe->verdict != WEIR_OK) {
        probe++;
    }
    for (const struct logged_call *call = probe; call < calls.items + calls.count; call++) {
        int64_t steps = (call->started_us - probe->started_us) / 1000 / BREAKER_RAMP_STEP_MS;
        ck_assert_int_le(running_at(calls, call->started_us), 2 << MIN(steps, 4));
    }
}

/* Idleness earns no burst: call number n starts no sooner than n beats after `since_ms`. */
static void assert_paced(int attempt, int rate, int64_t since_ms) {
    struct logged_calls calls = all_calls();
    int64_t beats = 0;
    for (size_t i = 0; i < calls.count; i++) {
        if (calls.items[i].attempt == attempt) {
            ck_assert_int_ge(calls.items[i].started_us / 1000 + 20, since_ms + beats * 1000 / rate);
            beats++;
        }
    }
    ck_assert_int_gt(beats, 0);
}

START_TEST(each_lane_keeps_to_its_own_rate_without_bursts) {
    create_topic(the.topic, 2);
    configure("main", "rate = 100");
    configure("retry", "rate = 40");
    configure("retry", "backoff = 0ms");
    struct instance *weir = start_weir();
    wait_for_shares("main", 2, MEMBERS(weir));
    wait_for_shares("retry", 2, MEMBERS(weir));
    int64_t since_ms = clock_now_ms();
    produce_many(60, "fail*1");
    WAIT_FOR_VALUE(count_succeeded(), 60);
    assert_paced(1, 100, since_ms);
    assert_paced(2, 40, since_ms);
}

START_TEST(calls_that_a_full_pool_held_up_do_not_start_in_a_burst) {
    create_topic(the.topic, 1);
    configure("main", "rate = 20");
    produce_many(8, "wait-for=go");
    produce_many(8, "");
    start_weir();
    WAIT_FOR_VALUE(count_calls(), 8);
    HOLDS_FOR(600, count_calls() == 8);
    int64_t since_ms = clock_now_ms();
    raise_flag("go");
    WAIT_FOR_VALUE(count_calls(), 16);
    ck_assert_int_ge(clock_now_ms() - since_ms, 6 * 50);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("breaker");
    add_scenario(suite, an_outage_spends_nothing_and_ends_unaided_while_poison_still_dies, "");
    add_scenario(suite, the_retry_lane_waits_out_an_outage_too, "sanitize");
    add_scenario(suite, an_outage_that_shows_only_as_failures_costs_a_few_records, "");
    add_scenario(suite, rejections_never_open_the_breaker, "");
    add_scenario(suite, a_lone_unavailable_record_waits_until_others_show_that_it_is_at_fault,
                 "slow");
    add_scenario(suite, after_an_outage_the_calls_at_once_double_step_by_step, "");
    add_scenario(suite, each_lane_keeps_to_its_own_rate_without_bursts, "");
    add_scenario(suite, calls_that_a_full_pool_held_up_do_not_start_in_a_burst, "");
    return suite;
}
