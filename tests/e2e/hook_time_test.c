/* Hooks get the time that the manual and weir_time_left promise, and a slow one stops no key that
 * could go on. */
#include "tests/support/e2e.h"

enum {
    WORKERS = 2
};

/* Of the plugin's journal. The number that follows the last is put in `number`, if there is one. */
static int times_noted(const char *text, long *number) {
    char *journal = file_contents(in_folder("journal"), 0);
    int count = 0;
    for (const char *at = journal; (at = strstr(at, text)) != NULL; count++) {
        at += strlen(text);
        if (number != NULL) {
            *number = strtol(at, NULL, 10);
        }
    }
    free(journal);
    return count;
}

static long time_told(const char *hook) {
    long ms;
    WAIT_UNTIL(times_noted(formatted("time for %s ", hook), &ms) > 0);
    return ms;
}

static void configure_hooks(void) {
    create_topic(the.topic, 1);
    configure("main", "handler = %s", test_plugin("pool_script"));
    configure("main", "workers = %d", WORKERS);
    configure("retry", "topic = none");
    raise_flag("close-tells");
    raise_flag("revoked-tells");
}

static struct instance *start_running(void) {
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    return weir;
}

/* Longer than weir waits to leave its group. */
START_TEST(slow_hooks_get_the_rest_of_the_drain) {
    const char *hook = _i == 0 ? "close" : "revoked";
    configure_hooks();
    struct instance *weir = start_running();
    raise_flag(formatted("%s-hangs", hook));
    signal_weir(weir, SIGTERM);
    long told_ms = time_told(hook);
    HOLDS_FOR(5500, !has_exited(weir));
    lower_flag(formatted("%s-hangs", hook));
    ck_assert_int_eq(exit_status_of(weir), 0);
    ck_assert_int_eq(times_noted("revoked 1:", NULL), 1);
    ck_assert_int_eq(times_noted("close own", NULL), WORKERS);
    ck_assert(told_ms > 5500 && told_ms <= 25000);
}
END_TEST

START_TEST(a_close_hook_ends_with_the_drain) {
    configure_hooks();
    configure("main", "drain = 2s");
    raise_flag(_i == 0 ? "close-lingers" : "close-hangs");
    struct instance *weir = start_running();
    stop_weir(weir);
    ck_assert_int_le(time_told("close"), 2000);
    ck_assert_int_eq(times_noted("close own", NULL), _i == 0 ? WORKERS : 0);
    ck_assert(has_logged(weir, "did not close in time") == (_i == 1));
}
END_TEST

START_TEST(a_reload_waits_for_slow_hooks_while_records_run) {
    configure_hooks();
    struct instance *weir = start_running();
    raise_flag("assigned-tells");
    raise_flag("assigned-hangs");
    raise_flag("close-hangs");
    signal_weir(weir, SIGHUP);
    time_told("assigned");
    PRODUCE(.value = "ok");
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);

    lower_flag("assigned-hangs");
    ck_assert_int_le(time_told("close"), 25000);
    PRODUCE(.value = "ok");
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    HOLDS_FOR(1500, !has_logged(weir, "did not close in time"));
    lower_flag("close-hangs");
    WAIT_FOR_VALUE(times_noted("close own", NULL), WORKERS);
    stop_weir(weir);
}
END_TEST

START_TEST(keys_go_on_beside_a_stuck_call_while_a_new_host_opens) {
    configure_hooks();
    configure("main", "deadline = 200ms");
    configure("main", "grace = 2s");
    configure("main", "open.timeout = 5m");
    configure("retry", "attempts = 1");
    struct instance *weir = start_running();
    raise_flag("open-hangs");
    PRODUCE(.key = "stuck", .value = "block");
    flush_produced();
    WAIT_UNTIL(has_logged(weir, "the handler is stuck"));
    PRODUCE(.key = "other", .value = "mark");
    flush_produced();
    WAIT_FOR_VALUE(times_noted("run 1 in", NULL), 1);
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("hook time");
    add_scenario_loop(suite, slow_hooks_get_the_rest_of_the_drain, "slow", 2);
    add_scenario_loop(suite, a_close_hook_ends_with_the_drain, "slow", 2);
    add_scenario(suite, a_reload_waits_for_slow_hooks_while_records_run, "");
    add_scenario(suite, keys_go_on_beside_a_stuck_call_while_a_new_host_opens, "slow");
    return suite;
}
