/* JSON pointers, with jansson as the judge of what each one leads to. */
#include "base/json_search.h"

#include <jansson.h>

#include "base/alloc.h"
#include "tests/support/suite.h"

/* Each name, and its spelling in a pointer. */
static const char *const names[][2] = {
    {"a", "a"},    {"ab", "ab"},         {"", ""},         {"0", "0"},
    {"1", "1"},    {"01", "01"},         {"-", "-"},       {"a/b", "a~1b"},
    {"~1", "~01"}, {"\u00e9", "\u00e9"}, {"\"\n", "\"\n"},
};

static unsigned seed;

static size_t below(size_t limit) {
    return (size_t)rand_r(&seed) % limit;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static json_t *random_value(int depth) {
    json_t *made = NULL;
    switch (below(depth > 0 ? 12 : 4)) {
    case 0:
        return json_null();
    case 1:
        return json_boolean(below(2));
    case 2:
        return json_integer((json_int_t)below(100000) - 500);
    case 3:
        return json_sprintf("]}, %s", names[below(COUNT_OF(names))][0]);
    case 4:
    case 5:
        made = json_array();
        for (size_t count = below(4); count > 0; count--) {
            json_array_append_new(made, random_value(depth - 1));
        }
        return made;
    default:
        made = json_object();
        for (size_t count = below(9); count > 0; count--) {
            json_object_set_new(made, names[below(COUNT_OF(names))][0], random_value(depth - 1));
        }
        return made;
    }
}

/* Adds a random pointer, and returns what it leads to. */
static json_t *add_pointer(struct json_pointers *pointers, json_t *value) {
    struct builder text = {0};
    for (size_t steps = below(4); steps > 0; steps--) {
        const char *const *name = names[below(COUNT_OF(names))];
        builder_add_text(&text, "/");
        builder_add_text(&text, name[1]);
        bool is_index = strcmp(name[0], "0") == 0 || strcmp(name[0], "1") == 0;
        value = json_is_array(value) && is_index ? json_array_get(value, name[0][0] == '1')
                                                 : json_object_get(value, name[0]);
    }
    ck_assert_int_eq(json_pointers_add(pointers, builder_text(&text), &(struct error){0}), 0);
    free(text.data);
    return value;
}

/* In a block of exactly its size, so that a sanitizer sees a read past the end. */
static struct json_findings search(const struct json_pointers *pointers, const char *text,
                                   size_t size) {
    char *copy = memcpy(xmalloc(size), text, size);
    struct json_findings findings;
    json_search(pointers, copy, size, &findings);
    free(copy);
    return findings;
}

static void expect_agreement_when_damaged(const struct json_pointers *pointers, char *text) {
    size_t size = strlen(text);
    char *at = &text[below(size)];
    if (below(2) == 0) {
        size = (size_t)(at - text);
    } else if (*at > 0) {
        *at = "{}[]\",: x"[below(9)];
    }
    json_t *judged = json_loadb(text, size, JSON_DECODE_ANY, NULL);
    ck_assert_msg(search(pointers, text, size).is_json == (judged != NULL), "%.*s", (int)size,
                  text);
    json_decref(judged);
}

START_TEST(random_pointers_find_what_jansson_does) {
    static const size_t styles[] = {JSON_COMPACT, JSON_INDENT(1),
                                    JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH};
    int found = 0;
    for (unsigned round = 0; round < 1000; round++) {
        seed = round;
        json_t *document = random_value(3), *expected[JSON_POINTERS_MAX] = {0};
        struct json_pointers pointers = {0};
        size_t count = below(2) == 0 ? JSON_POINTERS_MAX : 1 + below(4);
        for (size_t i = 0; i < count; i++) {
            expected[i] = add_pointer(&pointers, document);
        }
        char *text = json_dumps(document, JSON_ENCODE_ANY | styles[round % COUNT_OF(styles)]);
        struct json_findings findings = search(&pointers, text, strlen(text));
        ck_assert(findings.is_json && findings.ambiguous == 0);
        for (size_t i = 0; i < count; i++) {
            struct json_span span = findings.spans[i];
            json_t *value = json_loadb(text + span.start, span.size, JSON_DECODE_ANY, NULL);
            if (expected[i] != NULL ? !json_equal(value, expected[i]) : span.size > 0) {
                ck_abort_msg("seed %u: %s in %.2000s", round, pointers.items[i].text, text);
            }
            found += value != NULL && pointers.items[i].step_count > 1;
            json_decref(value);
        }
        expect_agreement_when_damaged(&pointers, text);
        free(text);
        json_decref(document);
        json_pointers_clear(&pointers);
    }
    ck_assert_int_gt(found, 100);
}
END_TEST

START_TEST(a_repeated_name_spoils_only_the_pointers_through_it) {
    struct json_pointers pointers = {0};
    static const char *const texts[] = {"/a/x", "/b/x", "/b/y", "/b"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        ck_assert_int_eq(json_pointers_add(&pointers, texts[i], &(struct error){0}), 0);
    }
    const char *text = "\xef\xbb\xbf{\"a\":{\"x\":1},\"b\":{\"x\":1,\"\\u0078\":2,\"y\":1e999},"
                       "\"a\":0,\"c\":0,\"c\":0}";
    struct json_findings findings = search(&pointers, text, strlen(text));
    ck_assert(findings.is_json);
    ck_assert_uint_eq(findings.ambiguous, 1 | 2);
    ck_assert_uint_eq(findings.spans[2].size, 5);
    ck_assert_mem_eq(text + findings.spans[2].start, "1e999", 5);
    json_pointers_clear(&pointers);
}
END_TEST

START_TEST(pointers_have_limits_and_the_text_has_none) {
    struct json_pointers pointers = {0};
    struct error error;
    struct builder pointer = {0};
    for (int i = 0; i < JSON_POINTER_STEPS_MAX; i++) {
        builder_add_text(&pointer, "/0");
    }
    for (int i = 0; i < JSON_POINTERS_MAX; i++) {
        ck_assert_int_eq(json_pointers_add(&pointers, builder_text(&pointer), &error), 0);
    }
    ck_assert_int_eq(json_pointers_add(&pointers, "/a", &error), -1);
    const size_t depth = 100000;
    char *text = xmalloc(2 * depth);
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    struct json_findings findings = search(&pointers, text, 2 * depth);
    ck_assert(findings.is_json);
    ck_assert_uint_eq(findings.spans[JSON_POINTERS_MAX - 1].start, JSON_POINTER_STEPS_MAX);
    json_pointers_clear(&pointers);
    builder_add_text(&pointer, "/0");
    ck_assert_int_eq(json_pointers_add(&pointers, builder_text(&pointer), &error), -1);
    free(text);
    free(pointer.data);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("json search");
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, random_pointers_find_what_jansson_does);
    tcase_add_test(cases, a_repeated_name_spoils_only_the_pointers_through_it);
    tcase_add_test(cases, pointers_have_limits_and_the_text_has_none);
    Suite *suite = suite_create("json search");
    suite_add_tcase(suite, cases);
    return suite;
}
