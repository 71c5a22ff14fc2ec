/* What status and the commands say and do about a host's hooks. */
#include "tests/support/e2e.h"

static void configure_hooks(void) {
    create_topic(the.topic, 1);
    configure("main", "handler = %s", test_plugin("pool_script"));
    configure("main", "open.timeout = 5m");
}

START_TEST(status_names_a_host_that_is_opening) {
    configure_hooks();
    configure("retry", "attempts = 1");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    raise_flag("open-hangs");
    PRODUCE(.value = "segfault");
    flush_produced();
    WAIT_UNTIL(status_mentions(weir, "none of its records starts until it has"));
    ck_assert(status_mentions(weir, "in its open hook"));

    lower_flag("open-hangs");
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
    WAIT_UNTIL(status_of(weir) != NULL && !status_mentions(weir, "host_opening"));
    stop_weir(weir);
}
END_TEST

START_TEST(commands_give_a_close_hook_the_time_of_a_drain) {
    configure_hooks();
    configure("main", "drain = 10m");
    raise_flag("close-tells");
    struct printed printed = weir_command(NULL, _i == 0 ? WORDS("check") : WORDS("try", "-"));
    const char *told = strstr(keep(file_contents(in_folder("journal"), 0)), "time for close ");
    ck_assert_msg(told != NULL, "%s", printed.errors);
    long ms = strtol(told + strlen("time for close "), NULL, 10);
    ck_assert(ms > 300000 && ms <= 600000);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("host opening");
    add_scenario(suite, status_names_a_host_that_is_opening, "");
    add_scenario_loop(suite, commands_give_a_close_hook_the_time_of_a_drain, "", 2);
    return suite;
}
