/* How `weir run` starts, logs and stops. */
#include "tests/support/e2e.h"

enum {
    DRAIN_MS = 2000,
    /* The promise, and a little for this test to be scheduled and notice. */
    GONE_WITHIN_MS = DRAIN_MS + 2000 + 1000,
};

START_TEST(a_drain_lets_running_calls_finish_and_commits_them) {
    const int signal = _i == 0 ? SIGTERM : SIGINT;
    create_topic(the.topic, 1);
    produce_many(3, "wait-for=go");
    produce_many(1, "wait-for=go reject");
    produce_many(20, "");
    configure("main", "workers = 4");
    configure("commit", "interval = 1m");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 4);

    signal_weir(weir, signal);
    WAIT_UNTIL(strcmp(text_in(status_of(weir), "state"), "draining") == 0);
    signal_weir(weir, signal);
    HOLDS_FOR(500, !has_exited(weir));
    raise_flag("go");

    ck_assert_int_eq(exit_status_of(weir), 0);
    ck_assert_int_eq(count_calls(), 4);
    ck_assert_int_eq(count_succeeded(), 3);
    ck_assert_int_eq(written_to(the.dlq_topic), 1);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 4);
    ck_assert_msg(stable_members(the.group) == -1, "it did not leave the group");
}
END_TEST

START_TEST(calls_that_outlast_the_drain_stay_unfinished) {
    create_topic(the.topic, 1);
    PRODUCE(.value = "");
    PRODUCE(.value = "wait-for=go");
    PRODUCE(.value = "stall-until=go");
    configure("main", "drain = %dms", DRAIN_MS);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 3);

    stop_weir(weir);
    ck_assert_int_eq(calls_on(0, 1).items[0].cancel_reason, WEIR_CANCEL_SHUTDOWN);
    WAIT_UNTIL(process_is_gone(calls_on(0, 2).items[0].host));
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 1);
    ck_assert_int_eq(written_to(the.retry_topic), 0);

    raise_flag("go");
    weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(calls_on(0, 1).items[1].attempt, 1);
    ck_assert_int_eq(count_succeeded(), 3);
    stop_weir(weir);
}
END_TEST

START_TEST(a_frozen_broker_fails_the_final_commit_within_the_bound) {
    use_private_broker();
    create_topic(the.topic, 1);
    PRODUCE(.value = "wait-for=go");
    PRODUCE(.value = "wait-for=go reject");
    configure("main", "drain = %dms", DRAIN_MS);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 2);

    freeze_broker();
    raise_flag("go");
    WAIT_UNTIL(count_succeeded() == 1 && count_verdicts(WEIR_REJECT) == 1);
    int64_t signalled_ms = clock_now_ms();
    signal_weir(weir, SIGTERM);
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert_int_le(clock_now_ms() - signalled_ms, GONE_WITHIN_MS);
    ck_assert(has_logged(weir, "final commit"));

    thaw_broker();
    ck_assert_int_le(committed_offset(the.group, the.topic, 0), 1);
    weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    assert_nothing_lost();
    stop_weir(weir);
}
END_TEST

START_TEST(a_drained_instance_keeps_its_partitions_and_resumes) {
    create_topic(the.topic, 1);
    produce_many(10, "");
    configure("commit", "interval = 1m");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 10);
    int64_t rebalances = metric_of(weir, "main", "rebalances_total");

    ck_assert_int_eq(weir_command(weir, WORDS("drain")).exit_status, 0);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 10);
    ck_assert_int_eq(weir_command(weir, WORDS("drain")).exit_status, 0);
    produce_many(10, "");
    HOLDS_FOR(500, count_calls() == 10 && stable_members(the.group) == 1);

    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
    WAIT_FOR_VALUE(count_succeeded(), 20);
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), rebalances);
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 20);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 20);
}
END_TEST

START_TEST(a_call_that_a_drain_cancelled_runs_again_on_resume) {
    create_topic(the.topic, 1);
    PRODUCE(.key = "a", .value = "wait-for=go");
    PRODUCE(.key = "a", .value = "");
    configure("main", "drain = 500ms");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 1);
    ck_assert_int_eq(weir_command(weir, WORDS("drain")).exit_status, 0);
    ck_assert_int_le(committed_offset(the.group, the.topic, 0), 0);

    raise_flag("go");
    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
    WAIT_UNTIL(all_is_committed());
    ck_assert_uint_eq(calls_on(0, 0).count, 2);
    ck_assert_int_eq(calls_on(0, 0).items[1].attempt, 1);
    assert_key_order(3);
    stop_weir(weir);
}
END_TEST

/* A static member that merely closed would stay in the group until its session expired. */
START_TEST(a_drain_can_leave_the_groups_and_a_resume_rejoins) {
    create_topic(the.topic, 1);
    produce_many(10, "");
    configure("kafka", "group.instance.id = only");
    configure("kafka", "session.timeout.ms = 120000");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_succeeded() == 10 && stable_members(the.retry_group) == 1);

    ck_assert_int_eq(weir_command(weir, WORDS("drain", "--leave")).exit_status, 0);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 10);
    WAIT_UNTIL(stable_members(the.group) == -1 && stable_members(the.retry_group) == -1);

    PRODUCE(.value = "fail*1");
    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
    WAIT_FOR_VALUE(count_succeeded(), 11);
    ck_assert_int_eq(count_calls(), 12);
    stop_weir(weir);

    struct printed late = weir_command(weir, WORDS("drain"));
    ck_assert_int_eq(late.exit_status, 1);
    ck_assert_ptr_nonnull(strstr(late.errors, "no instance"));
}
END_TEST

START_TEST(hosts_die_with_weir) {
    create_topic(the.topic, 1);
    PRODUCE(.value = "hang");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_calls(), 1);
    pid_t host = all_calls().items[0].host;
    ck_assert(!process_is_gone(host));
    kill_weir(weir);
    WAIT_UNTIL(process_is_gone(host));
}
END_TEST

static const struct {
    const char *handler, *open_script, *message;
} bad_plugins[] = {
    {.handler = "/nonexistent/handler.so", .message = "/nonexistent/handler.so"},
    {.handler = "Makefile", .message = "Makefile"},
    {.handler = BUILD_DIR "/tests/plugins/clock_step.so", .message = "WEIR_HANDLER"},
    {.handler = BUILD_DIR "/tests/plugins/pool_too_new.so", .message = "level"},
    {.open_script = "fail", .message = "the script said so"},
    {.open_script = "segv", .message = "SIGSEGV"},
    {.open_script = "hang", .message = "open.timeout"},
};

START_TEST(a_bad_plugin_is_explained_and_never_joins) {
    create_topic(the.topic, 1);
    PRODUCE(.value = "");
    const char *handler = bad_plugins[_i].handler, *open_script = bad_plugins[_i].open_script;
    if (handler != NULL) {
        configure("main", "handler = %s",
                  handler[0] == '/' ? handler : (char *)keep(realpath(handler, NULL)));
    } else {
        configure("handler", "open = %s", open_script);
        configure("main", "open.timeout = %s", strcmp(open_script, "hang") == 0 ? "500ms" : "1m");
    }
    struct instance *weir = start_weir();

    int status = exit_status_of(weir);
    ck_assert_msg(status == 1 || status == 2, "the exit status is %d", status);
    ck_assert_msg(has_logged(weir, bad_plugins[_i].message), "the log lacks \"%s\"",
                  bad_plugins[_i].message);
    ck_assert_int_eq(count_calls() + count_hooks(0, "assigned"), 0);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), -1);
}
END_TEST

START_TEST(json_logs_give_positions_and_never_values) {
    create_topic(the.topic, 2);
    PRODUCE(.partition = 1, .value = "card-4111111111111111 segv*1");
    PRODUCE(.partition = 1, .key = "a\n\"b\x1b\xff", .value = "card-4111111111111111 fail");
    configure("log", "format = json");
    configure("log", "level = debug");
    configure("handler", "password = hunter2-hunter2");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);

    int dead_letters = 0;
    char *log = keep(file_contents(weir->log_path, 0));
    for (char *line; (line = strsep(&log, "\n")) != NULL && log != NULL;) {
        json_t *event = json_loads(line, 0, NULL);
        ck_assert_msg(*text_in(event, "time") && *text_in(event, "level") &&
                          *text_in(event, "message"),
                      "not an event: %.500s", line);
        dead_letters += strstr(text_in(event, "message"), "dead-lettered") != NULL &&
                        strcmp(text_in(event, "lane"), "retry") == 0 &&
                        strcmp(text_in(event, "topic"), the.topic) == 0 &&
                        number_in(event, "partition") == 1 && number_in(event, "offset") == 1;
        json_decref(event);
    }
    ck_assert_int_eq(dead_letters, 1);
    ck_assert(!has_logged(weir, "4111111111111111"));
    ck_assert(!has_logged(weir, "hunter2"));
}
END_TEST

START_TEST(a_repeating_error_is_logged_a_few_times_and_counted) {
    const int records = 2000;
    create_topic(the.topic, 1);
    produce_many(records, "reject");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);

    int lines = 0, events = 0;
    char *log = keep(file_contents(weir->log_path, 0));
    for (char *line; (line = strsep(&log, "\n")) != NULL;) {
        if (strstr(line, "dead-lettered") != NULL) {
            const char *held = strstr(line, "held back ");
            events += held != NULL ? atoi(held + strlen("held back ")) : 1;
            lines++;
        }
    }
    ck_assert_int_eq(events, records);
    ck_assert_int_lt(lines, records / 10);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("lifecycle");
    add_scenario_loop(suite, a_drain_lets_running_calls_finish_and_commits_them, "sanitize", 2);
    add_scenario(suite, calls_that_outlast_the_drain_stay_unfinished, "sanitize");
    add_scenario(suite, a_frozen_broker_fails_the_final_commit_within_the_bound, "slow");
    add_scenario(suite, a_drained_instance_keeps_its_partitions_and_resumes, "sanitize");
    add_scenario(suite, a_call_that_a_drain_cancelled_runs_again_on_resume, "");
    add_scenario(suite, a_drain_can_leave_the_groups_and_a_resume_rejoins, "sanitize");
    add_scenario(suite, hosts_die_with_weir, "");
    add_scenario_loop(suite, a_bad_plugin_is_explained_and_never_joins, "sanitize",
                      COUNT_OF(bad_plugins));
    add_scenario(suite, json_logs_give_positions_and_never_values, "sanitize");
    add_scenario(suite, a_repeating_error_is_logged_a_few_times_and_counted, "");
    return suite;
}
