/* A route's `when`: its grammar, what it matches, and which routes can match nothing. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "core/reachability.h"
#include "tests/support/suite.h"

#define PICK(items) ((items)[(size_t)rand_r(&seed) % COUNT_OF(items)])

static unsigned seed;

static struct bytes bytes_of(const char *text) {
    return (struct bytes){text, text != NULL ? strlen(text) : 0};
}

static void add_route(struct classifier *classifier, const char *when) {
    struct error error;
    ck_assert_msg(classifier_add_route(classifier, "r", when, false, &error) == 0, "%s: %s", when,
                  error.text);
}

static size_t route_of(const struct classifier *classifier, const struct record *record) {
    struct field_reader reader;
    field_reader_open(&reader, &classifier->fields, record);
    size_t index = classify_route(classifier, &reader);
    field_reader_close(&reader);
    return index;
}

static bool holds(const char *when, const struct record *record) {
    struct classifier *classifier = classifier_new();
    add_route(classifier, when);
    add_route(classifier, NULL);
    bool is_taken = route_of(classifier, record) == 0;
    classifier_free(classifier);
    return is_taken;
}

static const struct {
    const char *when;
    bool holds;
} verdicts[] = {
    {"topic is payments and header:type is refund.*, chargeback", true},
    {"topic is payments and header:type is chargeback", false},
    {"TOPIC\tIS  orders ,payments  AND  Header: type is NOT old", true},
    {"topic is Payments", false},
    {"topic is \"null\", nullable, \"[a\"*, \"^\", \"<\", \">\", \"=\", \"!\", a=b", false},
    {"topic is \"orders|payments\"", false},
    {"header:Type is *", false},
    {"header:type is old", false},
    {"header:type is \"refund.*\"", false},
    {"header:type is \"refund\".*l", true},
    {"header:empty is \"\"", true},
    {"header:null is *", false},
    {"header:null is not *", true},
    {"json:/note is \"a, b and *\"", true},
    {"json:/quote is \"say \\\"\u00e9\\\\\"", true},
    {"json:/first name is and and json:/word is \"not\"", true},
    {"json:/total is 1.50", true},
    {"json:/total is 1.5", false},
    {"json:/paid is true", true},
    {"json:/coupon is \"null\"", false},
    {"json:/coupon is not \"null\"", true},
    {"json:/missing is *", false},
    {"json:/missing is not web, app", true},
    {"json:/items is *", true},
    {"json:/items/1 is 8", true},
    {"key-json:/id is 7 and json:/id is not *", true},
    {"key is {*}", true},
};

START_TEST(a_condition_reads_as_it_is_written) {
    struct header headers[] = {{"type", bytes_of("old")},
                               {"type", bytes_of("refund.full")},
                               {"empty", bytes_of("")},
                               {"null", bytes_of(NULL)}};
    struct record record = {
        .topic = "payments",
        .key = bytes_of("{\"id\":7}"),
        .value = bytes_of("{\"note\":\"a, b and *\",\"quote\":\"say \\\"\\u00e9\\\\\",\"total\":"
                          "1.50,\"paid\":true,\"coupon\":null,\"items\":[7,8],\"first name\":"
                          "\"and\",\"word\":\"not\"}"),
        .headers = headers,
        .header_count = COUNT_OF(headers)};
    ck_assert_msg(holds(verdicts[_i].when, &record) == verdicts[_i].holds, "%s", verdicts[_i].when);
}
END_TEST

static const char *const mistakes[][2] = {
    {"", "write FIELD is VALUES"},
    {"header:type = refund", "write FIELD is VALUES"},
    {"key is a and", "condition 2: write FIELD is VALUES"},
    {"key and topic is a", "needs its own `is`"},
    {"type is refund", "expected topic, key"},
    {"position is 1", "expected topic, key"},
    {"json:type is a", "starts with /"},
    {"json:/a~b is a", "write ~0"},
    {"header:weir.route is a", "weir's own"},
    {"key is", "a value is missing"},
    {"key is not", "a value is missing"},
    {"key is a,", "a value is missing"},
    {"key is a,,b", "a value is missing"},
    {"key is \"a", "not closed"},
    {"key is \"a\\\"", "not closed"},
    {"key is 'a'", "straight double quotes"},
    {"key is \u201ca\u201d", "straight double quotes"},
    {"key is a or key is b", "there is no `or`"},
    {"json:/coupon is not null", "`is *` for one that is there"},
    {"key is a, NULL and topic is b", "`is not *` for a missing field"},
    {"key is [a, b]", "takes no brackets"},
    {"key is ^a.*", "no regular expressions"},
    {"json:/n is > 5", "not compared by size"},
    {"json:/n is <=5", "not compared by size"},
    {"key is == a", "there is no `=`"},
    {"key is !a", "write `is not a`, or put double quotes"},
    {"key is a|b", "there is no `|`"},
    {"key is \"a\"|\"b\"", "there is no `|`"},
    {"key is a || key is b", "there is no `|`"},
    {"json:/city is Z\xfcrich", "save it as UTF-8"},
    {"key is a b", "text follows a value"},
    {"key is a # refunds", "a line of its own"},
};

static void expect_mistake(const char *when, const char *advice) {
    struct classifier *classifier = classifier_new();
    struct error error;
    ck_assert_msg(classifier_add_route(classifier, "r", when, false, &error) != 0, "%.99s", when);
    ck_assert_msg(strstr(error.text, advice) != NULL, "%.99s: %s", when, error.text);
    classifier_free(classifier);
}

START_TEST(a_mistake_gets_its_remedy) {
    expect_mistake(mistakes[_i][0], mistakes[_i][1]);
}
END_TEST

START_TEST(values_and_conditions_have_limits) {
    struct builder when = {0};
    builder_add_text(&when, "topic is t");
    for (int i = 1; i < (_i == 0 ? CLAUSE_VALUES_MAX : CLAUSES_MAX); i++) {
        builder_add_text(&when, _i == 0 ? ", u" : " and topic is t");
    }
    ck_assert(holds(builder_text(&when), &(struct record){.topic = "t"}));
    builder_add_text(&when, _i == 0 ? ", u" : " and topic is t");
    expect_mistake(builder_text(&when), "more than the limit");
    free(when.data);
}
END_TEST

static void spell(char *text, const char *letters, size_t least, size_t most) {
    size_t length = least + (size_t)rand_r(&seed) % (most - least + 1);
    for (size_t i = 0; i < length; i++) {
        text[i] = letters[(size_t)rand_r(&seed) % strlen(letters)];
    }
    text[length] = '\0';
}

START_TEST(stars_match_as_in_fnmatch) {
    for (int round = 0; round < 20000; round++) {
        char when[32] = "key is ", *pattern = when + strlen(when), key[16];
        spell(pattern, "ab*", 1, 7);
        spell(key, "ab", 0, 9);
        if (holds(when, &(struct record){.key = bytes_of(key)}) !=
            (fnmatch(pattern, key, 0) == 0)) {
            ck_abort_msg("%s, for %s", when, key);
        }
    }
}
END_TEST

/* Reachability. */

static const char *const reaches[][3] = {
    {"key is a*", "key is ab, ac* and header:x is y", "earlier routes"},
    {"key is not a", "key is not a*, b", "earlier routes"},
    {"topic is orders, payments", "key is a", "earlier routes"},
    {"key is z", "topic is order", "none of [main] topics"},
    {"key is z", "key is a and key is b", "contradict"},
    {"key is z", "key is ab and key is not a*", "contradict"},
    {"key is ab", "key is a*", NULL},
    {"key is *", "key is not a", NULL},
    {"topic is orders", "key is a", NULL},
};

START_TEST(a_route_out_of_reach_is_named_with_the_cause) {
    struct classifier *classifier = classifier_new();
    struct strings topics = {0};
    strings_add(&topics, "orders");
    strings_add(&topics, "payments");
    add_route(classifier, reaches[_i][0]);
    add_route(classifier, reaches[_i][1]);
    struct error why;
    ck_assert_int_eq(route_is_reachable(classifier, 1, &topics, &why), reaches[_i][2] == NULL);
    ck_assert_msg(reaches[_i][2] == NULL || strstr(why.text, reaches[_i][2]) != NULL, "%s",
                  why.text);
    strings_clear(&topics);
    classifier_free(classifier);
}
END_TEST

static void add_random_route(struct classifier *classifier) {
    static const char *const fields[] = {"topic", "key", "key", "header:h"};
    static const char *const verbs[] = {" is ", " is ", " is not "};
    struct builder when = {0};
    do {
        builder_add_text(&when, when.size > 0 ? " and " : "");
        builder_add_text(&when, PICK(fields));
        const char *before = PICK(verbs);
        do {
            char value[8];
            spell(value, "ab*", 1, 3);
            builder_add_text(&when, before);
            builder_add_text(&when, value);
            before = ", ";
        } while (rand_r(&seed) % 3 == 0);
    } while (rand_r(&seed) % 3 == 0);
    add_route(classifier, builder_text(&when));
    free(when.data);
}

/* With _i = 1 any topic may be read. */
START_TEST(no_route_that_a_record_reaches_is_named) {
    static const char *const texts[] = {"a",   "ab",  "b",   "",    "aa",  "ba",  "bb",  "c", "aba",
                                        "abb", "bab", "acb", "bca", "cac", "cbc", "aaa", NULL};
    enum {
        ROUTES = 4,
        TEXTS = COUNT_OF(texts)
    };
    struct strings topics = {0};
    strings_add(&topics, texts[0]);
    strings_add(&topics, texts[1]);
    int named = 0;
    for (unsigned round = 0; round < 500; round++) {
        seed = round;
        struct classifier *classifier = classifier_new();
        for (int i = 0; i < ROUTES; i++) {
            add_random_route(classifier);
        }
        add_route(classifier, NULL);
        bool is_reached[ROUTES + 1] = {0};
        for (size_t i = 0; i < (_i == 0 ? topics.count : TEXTS - 1) * TEXTS * TEXTS; i++) {
            struct header header = {"h", bytes_of(texts[i % TEXTS])};
            is_reached[route_of(classifier,
                                &(struct record){.topic = texts[i / TEXTS / TEXTS],
                                                 .key = bytes_of(texts[i / TEXTS % TEXTS]),
                                                 .headers = &header,
                                                 .header_count = 1})] = true;
        }
        for (size_t i = 0; i < ROUTES; i++) {
            struct error why;
            if (!route_is_reachable(classifier, i, _i == 0 ? &topics : NULL, &why)) {
                ck_assert_msg(!is_reached[i], "seed %u, route %zu: %s", round, i, why.text);
                named++;
            }
        }
        classifier_free(classifier);
    }
    ck_assert_int_gt(named, 100);
    strings_clear(&topics);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("condition");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, a_condition_reads_as_it_is_written, 0, COUNT_OF(verdicts));
    tcase_add_loop_test(cases, a_mistake_gets_its_remedy, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(cases, values_and_conditions_have_limits, 0, 2);
    tcase_add_test(cases, stars_match_as_in_fnmatch);
    tcase_add_loop_test(cases, a_route_out_of_reach_is_named_with_the_cause, 0, COUNT_OF(reaches));
    tcase_add_loop_test(cases, no_route_that_a_record_reaches_is_named, 0, 2);
    Suite *suite = suite_create("condition");
    suite_add_tcase(suite, cases);
    return suite;
}
