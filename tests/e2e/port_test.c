/* The HTTP port of a running weir. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/e2e.h"
#include "tests/support/visitor.h"

static struct instance *start_with_port(void) {
    configure("admin", "listen = 127.0.0.1:0");
    return start_weir();
}

START_TEST(probes_follow_the_life_cycle_without_a_broker) {
    use_mock_cluster();
    rd_kafka_mock_broker_set_down(mock_cluster(), -1);
    configure("handler", "open = stall-until=app");
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    ck_assert_int_eq(visit(port, "/healthz").status, 200);
    ck_assert_int_eq(visit(port, "/readyz").status, 503);

    raise_flag("app");
    WAIT_FOR_VALUE(visit(port, "/readyz").status, 200);
    WAIT_UNTIL(strstr(visit(port, "/status").body, "broker_unreachable") != NULL);
    ck_assert_int_eq(visit(port, "/healthz").status, 200);
    ck_assert_int_eq(visit(port, "/readyz").status, 200);

    ck_assert_int_eq(weir_command(weir, WORDS("drain")).exit_status, 0);
    ck_assert_int_eq(visit(port, "/drained").status, 200);
    ck_assert_int_eq(visit(port, "/readyz").status, 503);
    ck_assert_int_eq(visit(port, "/healthz").status, 200);
    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
    WAIT_FOR_VALUE(visit(port, "/readyz").status, 200);
}
END_TEST

START_TEST(drained_is_answered_after_the_last_commit_and_before_the_exit) {
    create_topic(the.topic, 1);
    PRODUCE(.value = "stall-until=go");
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    int waiting = visit_begin(port, "/drained");
    WAIT_FOR_VALUE(count_calls(), 1);

    signal_weir(weir, SIGTERM);
    WAIT_FOR_VALUE(visit(port, "/readyz").status, 503);
    HOLDS_FOR(300, !visit_is_answered(waiting));
    raise_flag("go");
    ck_assert_int_eq(visit_end(waiting).status, 200);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 1);
    ck_assert_int_eq(exit_status_of(weir), 0);
}
END_TEST

START_TEST(a_port_that_was_set_must_be_free) {
    struct instance *first = start_with_port();
    configure("admin", "listen = 127.0.0.1:%d", port_of(first));
    struct instance *second = start_weir();
    ck_assert_int_eq(exit_status_of(second), 1);
    ck_assert(has_logged(second, "Address already in use; set [admin] listen"));
}
END_TEST

/* Whoever has the default port, the second instance cannot. */
START_TEST(instances_that_share_the_default_port_all_run) {
    create_topic(the.topic, 2);
    unconfigure("admin", "listen");
    struct instance *first = start_weir();
    WAIT_UNTIL(status_of(first) != NULL);
    struct instance *second = start_weir();
    WAIT_FOR_VALUE(running_partitions(second, "main"), 1);
    ck_assert(has_logged(second, "running without metrics and probes"));
}
END_TEST

START_TEST(keys_and_errors_need_the_details_setting) {
    bool details = _i == 1;
    create_topic(the.topic, 1);
    create_topic_with(the.dlq_topic, 1, WORDS("max.message.bytes=100"));
    for (int i = 0; i < 20; i++) {
        PRODUCE(.key = "private-key", .value = "reject private-value");
    }
    configure("admin", "details = %s", details ? "true" : "false");
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    WAIT_UNTIL(strstr(visit(port, "/status").body, "dlq_refuses") != NULL);

    const char *status = visit(port, "/status").body;
    ck_assert_int_eq(strstr(status, "private-key") != NULL, details);
    ck_assert_int_eq(strstr(status, "too large") != NULL, details);
    ck_assert_ptr_null(strstr(status, "private-value"));
    ck_assert_ptr_null(strstr(visit(port, "/metrics").body, "private"));
    ck_assert(status_mentions(weir, "private-key"));
    stop_weir(weir);
}
END_TEST

START_TEST(a_reload_hides_the_details_again) {
    create_topic(the.topic, 1);
    PRODUCE(.key = "private-key", .value = "wait-for=go");
    configure("admin", "details = true");
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    WAIT_UNTIL(strstr(visit(port, "/status").body, "private-key") != NULL);

    char *config = keep(file_contents(weir->config_path, 0));
    strstr(config, "details = true")[0] = '#';
    FILE *file = fopen(weir->config_path, "we");
    fputs(config, file);
    fclose(file);
    signal_weir(weir, SIGHUP);
    WAIT_UNTIL(strstr(visit(port, "/status").body, "private-key") == NULL);
    ck_assert(status_mentions(weir, "private-key"));
    raise_flag("go");
    stop_weir(weir);
}
END_TEST

START_TEST(metrics_count_what_happened) {
    create_topic(the.topic, 1);
    PRODUCE(.value = "stall-until=go");
    PRODUCE(.value = "reject");
    PRODUCE(.value = "fail*1");
    produce_many(7, "ok");
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    const char *main_lane = formatted("group=\"%s\",lane=\"main\"", the.group);
    WAIT_FOR_VALUE(scraped(port, "weir_records_handled_total", "lane=\"retry\""), 1);
    WAIT_FOR_VALUE(scraped(port, "weir_partition_backlog_records", main_lane), 1);
    ck_assert(scraped(port, "weir_partition_lag_records", main_lane) == 10);
    ck_assert(scraped(port, "weir_partition_oldest_age_seconds", main_lane) > 0);
    ck_assert(scraped(port, "weir_records_consumed_total", main_lane) == 10);
    ck_assert(scraped(port, "weir_records_dead_lettered_total", main_lane) == 1);
    ck_assert(scraped(port, "weir_busy_workers", main_lane) == 1);
    ck_assert(scraped(port, "weir_handler_duration_seconds_count", main_lane) == 9);
    ck_assert(scraped(port, "weir_end_to_end_latency_seconds_count", main_lane) == 7);
    ck_assert(scraped(port, "weir_rebalances_by_cause_total", "cause=\"joined\"") == 1);

    raise_flag("go");
    WAIT_FOR_VALUE(scraped(port, "weir_partition_lag_records", main_lane), 0);
    stop_weir(weir);
}
END_TEST

/* The library stops fetching once it holds queued.min.messages, and then learns no end offset. */
START_TEST(lag_stays_true_under_back_pressure) {
    create_topic(the.topic, 1);
    configure("main", "buffer.records = 10");
    configure("kafka", "queued.min.messages = 1");
    produce_many(100, "stall-until=go");
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    WAIT_FOR_VALUE(scraped(port, "weir_partition_lag_records", "lane=\"main\""), 100);
    for (int total = 200; total <= 300; total += 100) {
        produce_many(100, "ok");
        flush_produced();
        WAIT_FOR_VALUE(scraped(port, "weir_partition_lag_records", "lane=\"main\""), total);
    }
    raise_flag("go");
    WAIT_FOR_VALUE(scraped(port, "weir_partition_lag_records", "lane=\"main\""), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(lag_stays_true_while_drained_or_paused) {
    create_topic(the.topic, 1);
    configure("kafka", "queued.min.messages = 1");
    produce_many(1, "ok");
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    WAIT_FOR_VALUE(count_succeeded(), 1);
    ck_assert_int_eq(weir_command(weir, WORDS(_i == 0 ? "drain" : "pause")).exit_status, 0);
    for (int total = 50; total <= 150; total += 50) {
        produce_many(50, "ok");
        flush_produced();
        WAIT_FOR_VALUE(scraped(port, "weir_partition_lag_records", "lane=\"main\""), total);
    }
    ck_assert_str_eq(text_in(partition_status(weir, the.topic, 0), "verdict"), "paused");
}
END_TEST

START_TEST(work_goes_on_beside_stalled_scrapes_of_a_thousand_partitions) {
    use_mock_cluster();
    create_topic(the.topic, 1000);
    configure("retry", "topic = none");
    create_topic(the.dlq_topic, 1);
    struct instance *weir = start_with_port();
    int port = port_of(weir);
    WAIT_FOR_VALUE(scraped(port, "weir_assigned_partitions", "lane=\"main\""), 1000);

    int stalled[40];
    for (size_t i = 0; i < COUNT_OF(stalled); i++) {
        /* Some never finish their request, and the others ask for more than they ever read. */
        const char *one = "GET /metrics HTTP/1.1\r\nHost: weir\r\n\r\n";
        stalled[i] = visit_send(port, i % 2 ? "GET /met" : formatted("%s%s%s", one, one, one));
    }
    produce_many(1000, "ok");
    flush_produced();
    WAIT_FOR_VALUE(count_succeeded(), 1000);
    WAIT_FOR_VALUE(scraped(port, "weir_partition_lag_records", "partition=\"999\""), 0);
    ck_assert_int_eq(visit(port, "/healthz").status, 200);
    stop_weir(weir);
    for (size_t i = 0; i < COUNT_OF(stalled); i++) {
        close(stalled[i]);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("port");
    add_scenario(suite, probes_follow_the_life_cycle_without_a_broker, "");
    add_scenario(suite, drained_is_answered_after_the_last_commit_and_before_the_exit, "sanitize");
    add_scenario(suite, a_port_that_was_set_must_be_free, "");
    add_scenario(suite, instances_that_share_the_default_port_all_run, "");
    add_scenario_loop(suite, keys_and_errors_need_the_details_setting, "sanitize", 2);
    add_scenario(suite, a_reload_hides_the_details_again, "sanitize");
    add_scenario(suite, metrics_count_what_happened, "");
    add_scenario(suite, lag_stays_true_under_back_pressure, "sanitize");
    add_scenario_loop(suite, lag_stays_true_while_drained_or_paused, "", 2);
    add_scenario(suite, work_goes_on_beside_stalled_scrapes_of_a_thousand_partitions, "slow");
    return suite;
}
