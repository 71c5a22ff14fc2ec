/* What the commands say about the environment: stray variables by name, and values never. */
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/http/app.h"

#define SECRET "sk_live_hunter2"

static void assert_silent(struct printed printed) {
    ASSERT_LACKS(printed.output, SECRET);
    ASSERT_LACKS(printed.errors, SECRET);
}

START_TEST(a_variable_that_sets_nothing_is_named_by_check_and_run) {
    setenv("KAFKA_SASL_JAAS_CONFIG", "password=\"" SECRET "\";", 1);
    setenv("WEIR_MAIN_WROKERS", SECRET, 1);
    setenv("KAFKA_SECURITY_PROTOCOL", "", 1);
    setenv("KAFKA_PORT", "tcp://127.0.0.1:9092", 1);
    create_topic(the.topic, 1);
    struct printed check = weir_command(NULL, WORDS("check", "--offline"));
    ck_assert_msg(check.exit_status == 0, "%s", check.errors);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    stop_weir(weir);

    const char *outputs[] = {check.output, keep(file_contents(weir->log_path, 0))};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        ASSERT_HAS(outputs[i], "KAFKA_SASL_JAAS_CONFIG is ignored");
        ASSERT_HAS(outputs[i], "WEIR_MAIN_WROKERS is ignored");
        ASSERT_LACKS(outputs[i], "KAFKA_PORT");
        ASSERT_LACKS(outputs[i], SECRET);
    }
}

START_TEST(no_command_log_or_status_shows_what_a_variable_holds) {
    setenv("STRIPE_SK", SECRET, 1);
    setenv("WEIR_HANDLER_OTHER", SECRET, 1);
    create_topic(the.topic, 1);
    configure("handler", "stripe = ${STRIPE_SK}");
    configure("main", "rate = ${file:%s}", file_with("rate", "0"));
    struct printed check = weir_command(NULL, WORDS("check"));
    assert_silent(check);
    ASSERT_HAS(check.output, "\nstripe = ${STRIPE_SK}\n");

    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    const char *text = keep(file_contents(weir->config_path, 0));
    file_with(strrchr(weir->config_path, '/') + 1,
              formatted("%s[log]\nlevel = ${STRIPE_SK}\n", text));
    WAIT_UNTIL(status_mentions(weir, "level = ${STRIPE_SK}"));
    ck_assert(!status_mentions(weir, SECRET));
    assert_silent(weir_command(weir, WORDS("status")));
    assert_silent(weir_command(weir, WORDS("try", file_with("records.jsonl", "{}\n"))));
    stop_weir(weir);
    ck_assert(!has_logged(weir, SECRET));
}

START_TEST(a_redirect_does_not_show_a_path_that_came_from_a_variable) {
    setenv("HOOK", SECRET, 1);
    create_topic(the.topic, 1);
    configure("main", "handler = %s/${HOOK}", app_start((struct app_options){0}));
    PRODUCE(.value = "raw=HTTP/1.1 307 Elsewhere\r\nLocation: #top\r\n"
                     "Content-Length: 0\r\n\r\n");
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, "redirects to"));
    ck_assert(!status_mentions(weir, "hunter2"));
    stop_weir(weir);
    ck_assert(!has_logged(weir, "hunter2"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("variables");
    add_scenario(suite, a_variable_that_sets_nothing_is_named_by_check_and_run, "sanitize");
    add_scenario(suite, no_command_log_or_status_shows_what_a_variable_holds, "sanitize");
    add_scenario(suite, a_redirect_does_not_show_a_path_that_came_from_a_variable, "");
    return suite;
}
