/* Values from the environment and from files, as `weir check` shows them. */
#include "config/kafka_presets.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"

#define KAFKA "[kafka]\nbootstrap.servers = broker:9092\ngroup.id = shop\n"
#define START KAFKA "[main]\ntopics = orders\n"
#define BASE START "handler = orders.so\n"

static const char *checked(const char *text) {
    struct instance weir = {.config_path = file_with("test.conf", text)};
    struct printed printed = weir_command(&weir, WORDS("check", "--offline"));
    return formatted("%s%s", printed.output, printed.errors);
}

static const char *const showings[][2] = {
    {BASE "[handler]\nstripe = ${SK}", "\nstripe = ${SK}\n"},
    {BASE "[handler]\nstripe = ${file:sk}", "\nstripe = ${file:sk}\n"},
    {BASE "[handler]\nheader.authorization = Bearer ${SK}", " = Bearer ${SK}\n"},
    {START "handler = http://app/hooks/${SK}/in", " = http://app/hooks/${SK}/in\n"},
    {START "handler = http://app/?key=${SK}&sig=${SK}", " = http://app/?key=${SK}&sig=${SK}\n"},
    {BASE "[redis]\nurl = redis://me:${SK}@cache", " = redis://me:${SK}@cache\n"},
    {BASE "[postgres]\nurl = host=db password=${SK}", " = host=db password=${SK}\n"},
    {BASE "[kafka]\nsasl.username = ${SK}", "\nsasl.username = ${SK}\n"},
    {BASE "[kafka]\nssl.ca.location = ${SK}", "\nssl.ca.location = ${SK}\n"},

    /* In errors. */
    {BASE "workers = ${SK}", "workers = ${SK}: expected"},
    {BASE "[kafka]\nsecurity.protocol = ${SK}", "security.protocol = ${SK}: "},
    {BASE "[redis]\nurl = ${SK}", "url = ${SK}: expected"},
    {START "handler = app.example/hooks/${SK}", "hooks/${SK}: start a URL"},
    {BASE "[kafka]\nssl.key.location = ${PEM}", "give its path"},
    {BASE "[handler]\nstripe = ${UNSET:-hunter2}", "is for shells"},

    /* A secret that is typed beside a reference. */
    {BASE "[kafka]\nsasl.password = hunter2${SK}", "\nsasl.password = (hidden)\n"},
    {BASE "[redis]\nurl = redis://:hunter2@${HOST}", "\nurl = (hidden)\n"},
    {BASE "[redis]\nurl = redis://me:hunter2${SK}@cache", "\nurl = (hidden)\n"},
    {BASE "[redis]\nurl = redis://me:hunter2:${SK}@cache", "\nurl = (hidden)\n"},
    {START "handler = http://app/?a=${SK}&b=hunter2", "\nhandler = (hidden)\n"},
    {START "handler = http://app/?b=hunter2&a=${SK}", "\nhandler = (hidden)\n"},
    {BASE "[postgres]\nurl = host=${HOST} password=hunter2", "\nurl = (hidden)\n"},
    {BASE "[handler]\ndb = ${SCHEME}me:hunter2@db", "\ndb = (hidden)\n"},
    {BASE "[handler]\nhook = ${SCHEME}app/?sig=hunter2", "\nhook = (hidden)\n"},
    {BASE "[kafka]\nssl.key.location = -----BEGIN hunter2", "give its path"},
};

START_TEST(a_value_is_shown_as_it_was_written) {
    setenv("SK", "hunter2", 1);
    setenv("HOST", "cache", 1);
    setenv("SCHEME", "https://", 1);
    setenv("PEM", "-----BEGIN PRIVATE KEY-----\nhunter2\n", 1);
    file_with("sk", "hunter2\n");
    const char *output = checked(showings[_i][0]);
    ASSERT_HAS(output, showings[_i][1]);
    ASSERT_LACKS(output, "hunter2");
}

START_TEST(an_override_is_shown_only_if_it_is_a_number_a_choice_or_a_name) {
    setenv("WEIR_MAIN_HANDLER", "http://app/hooks/hunter2", 1);
    setenv("WEIR_HANDLER_STRIPE", "hunter2", 1);
    setenv("KAFKA_SASL_USERNAME", "hunter2", 1);
    setenv("KAFKA_GROUP_ID", "other", 1);
    setenv("WEIR_MAIN_WORKERS", "3", 1);
    const char *output = checked(BASE);
    ASSERT_LACKS(output, "hunter2");
    ASSERT_HAS(output, "\nhandler = ${WEIR_MAIN_HANDLER}\n");
    ASSERT_HAS(output, "\ngroup.id = other\n");
    ASSERT_HAS(output, "\nworkers = 3\n");
    ASSERT_LACKS(output, "is ignored");
}

static void set_all(const char *const *pairs) {
    for (; *pairs != NULL; pairs++) {
        const char *equals = strchr(*pairs, '=');
        setenv(formatted("%.*s", (int)(equals - *pairs), *pairs), equals + 1, 1);
    }
}

START_TEST(an_empty_variable_leaves_the_key_as_it_is) {
    set_all(WORDS("KAFKA_SECURITY_PROTOCOL=", "KAFKA_SESSION_TIMEOUT_MS= ", "KAFKA_GROUP_ID=",
                  "KAFKA_BOOTSTRAP_SERVERS=", "KAFKA_GROUP_PROTOCOL=", "KAFKA_TRANSACTIONAL_ID=",
                  "KAFKA_SASL_JAAS_CONFIG=", "WEIR_MAIN_WORKERS=", "WEIR_REDIS_PASSWORD="));
    ck_assert_ptr_null(kafka_given(config_from(BASE), "security.protocol"));
    const struct config *config = config_from(BASE "workers = 3\n[kafka]\nsecurity.protocol = ssl");
    ck_assert_str_eq(kafka_given(config, "security.protocol"), "ssl");
    ck_assert_str_eq(config->lanes[LANE_MAIN].group, "shop");
    ck_assert_int_eq(config->lanes[LANE_MAIN].workers, 3);
    ASSERT_LACKS(checked(BASE), "is ignored");
}

START_TEST(a_variable_that_sets_nothing_draws_a_warning_with_its_remedy) {
    set_all(WORDS("KAFKA_SASL_JAAS_CONFIG=hunter2", "WEIR_MAIN_WROKERS=hunter2",
                  "KAFKA_USE=hunter2", "KAFKA_USER=me", "KAFKA_BOOTSTRAP_SERVERS=a",
                  "KAFKA_METADATA_BROKER_LIST=b", "KAFKA_SASL_PASSWORD=\"hunter2\""));
    const char *output = checked(BASE "[kafka]\nsasl.username = ${ KAFKA_USER }");
    ASSERT_HAS(output, "KAFKA_SASL_JAAS_CONFIG is ignored: only Java clients have this; use sasl.");
    ASSERT_HAS(output, "WROKERS is ignored: it matches no key; did you mean WEIR_MAIN_WORKERS?");
    ASSERT_HAS(output, "KAFKA_USE is ignored");
    ASSERT_HAS(output, "the same property outranks it");
    ASSERT_HAS(output, "KAFKA_SASL_PASSWORD: the quotes are part of the value");
    ASSERT_LACKS(output, "KAFKA_USER is ignored");
    ASSERT_LACKS(output, "hunter2");
}

START_TEST(the_links_to_kubernetes_services_set_nothing_and_draw_no_warning) {
    static const char *const services[] = {"KAFKA", "KAFKA_MY_BOOTSTRAP", "WEIR", "WEIR_HANDLER"};
    static const char *const links[] = {
        "SERVICE_HOST=127.0.0.1",        "SERVICE_PORT=9092",
        "SERVICE_PORT_TCP_CLIENTS=9092", "PORT=tcp://127.0.0.1:9092",
        "PORT_9092_TCP_PROTO=tcp",       "PORT_9092_TCP=tcp://127.0.0.1:9092",
        "PORT_9092_TCP_PORT=9092",       "PORT_53_UDP_ADDR=127.0.0.1",
    };
    for (size_t service = 0; service < COUNT_OF(services); service++) {
        for (size_t link = 0; link < COUNT_OF(links); link++) {
            set_all(WORDS(formatted("%s_%s", services[service], links[link])));
        }
    }
    ASSERT_LACKS(checked(BASE), "is ignored");
    ck_assert_uint_eq(config_from(BASE)->handler_settings.count, 0);

    set_all(WORDS("WEIR_HANDLER_PORT=8080", "WEIR_HANDLER_USER_SERVICE_HOST=users"));
    const struct properties *settings = &config_from(BASE)->handler_settings;
    ck_assert_pstr_eq(properties_find(settings, "port"), "8080");
    ck_assert_pstr_eq(properties_find(settings, "user.service.host"), "users");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("config variables");
    add_scenario_loop(suite, a_value_is_shown_as_it_was_written, "sanitize", COUNT_OF(showings));
    add_scenario(suite, an_override_is_shown_only_if_it_is_a_number_a_choice_or_a_name, "sanitize");
    add_scenario(suite, an_empty_variable_leaves_the_key_as_it_is, "sanitize");
    add_scenario(suite, a_variable_that_sets_nothing_draws_a_warning_with_its_remedy, "sanitize");
    add_scenario(suite, the_links_to_kubernetes_services_set_nothing_and_draw_no_warning,
                 "sanitize");
    return suite;
}
