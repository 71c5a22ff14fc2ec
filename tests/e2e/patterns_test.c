/* A pattern selects the same topics for weir, for librdkafka and for the broker. */
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

static const struct {
    const char *suffix;
    bool wanted;
} topics[] = {
    {"a-eu_West-1", true}, {"a-eu.west", false},  {"b12", true},    {"b123", false},
    {"bdd", false},        {"c", true},           {"c-dlq", false}, {"d", true},
    {"dxxx", false},       {"e-any.thing", true}, {"f.X", true},    {"f.x", false},
};

static const char *name_of(size_t i) {
    return formatted("%s-%s", the.topic, topics[i].suffix);
}

START_TEST(both_protocols_and_check_agree_on_what_matches) {
    if (!use_protocol(_i)) {
        return;
    }
    const char *t = the.topic;
    configure("main",
              "topics = ^%s-a-[\\w-]+$, ^%s-b\\d{1,2}$, ^%s-(?:c|dx{,2})$, "
              "^%s\\-e-.*?|%s-f\\.[^[:lower:]]$",
              t, t, t, t, t);
    int wanted = 0;
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        create_topic(name_of(i), 1);
        PRODUCE(.topic = name_of(i), .value = "");
        wanted += topics[i].wanted;
    }
    struct printed check = weir_command(NULL, WORDS("check"));
    ck_assert_msg(check.exit_status == 0, "%s", check.errors);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), wanted);
    ck_assert_int_eq(running_partitions(weir, "main"), wanted);
    stop_weir(weir);
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        ck_assert_int_eq(committed_offset(the.group, name_of(i), 0), topics[i].wanted ? 1 : -1);
        bool listed = strstr(check.output, formatted("ok: topic %s ", name_of(i))) != NULL;
        ck_assert_msg(listed == topics[i].wanted, "%s: %.3000s", name_of(i), check.output);
    }
}

START_TEST(an_open_end_takes_longer_names_or_is_refused) {
    if (!use_protocol(_i)) {
        return;
    }
    configure("main", "topics = ^%s-a", the.topic);
    if (_i == PROTOCOL_CONSUMER) {
        struct instance *refused = start_weir();
        ck_assert_int_eq(exit_status_of(refused), 2);
        ck_assert(has_logged(refused, "end it with $"));
        configure("main", "topics = ^%s-a.*", the.topic);
    }
    create_topic(name_of(0), 1);
    PRODUCE(.topic = name_of(0), .value = "");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 1);
    stop_weir(weir);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("patterns");
    add_scenario_loop(suite, both_protocols_and_check_agree_on_what_matches, "", 2);
    add_scenario_loop(suite, an_open_end_takes_longer_names_or_is_refused, "slow", 2);
    return suite;
}
