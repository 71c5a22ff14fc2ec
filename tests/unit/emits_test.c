/* The stored format of emitted records. */
#include <stdlib.h>
#include <string.h>

#include "core/emits.h"
#include "tests/support/suite.h"

static const char stored[] = "\1"
                             "\0\0\0\4out\0"
                             "\xff\xff\xff\xff"
                             "\0\0\0\3v\0w"
                             "\0\0\0\1"
                             "\0\0\0\2h\0"
                             "\0\0\0\0";
static const struct header header = {"h", {"", 0}};
static const struct emit sample = {"out", {0}, {"v\0w", 3}, &header, 1};

START_TEST(the_bytes_are_as_documented) {
    struct emits_builder builder = {0};
    struct error error;
    ck_assert_ptr_null(emits_bytes(&builder).data);
    ck_assert_int_eq(emits_add(&builder, &sample, &error), 0);
    ck_assert_uint_eq(builder.size, sizeof stored - 1);
    ck_assert_mem_eq(builder.data, stored, builder.size);
    emits_free(&builder);
}

START_TEST(records_come_back_in_order_with_null_apart_from_empty) {
    struct emits_builder builder = {0};
    struct error error;
    emits_add(&builder, &sample, &error);
    emits_add(&builder, &(struct emit){.topic = "next", .key = {"", 0}}, &error);
    ck_assert(emits_valid(emits_bytes(&builder)));

    struct emits_reader reader;
    struct emit emit;
    emits_open(&reader, emits_bytes(&builder));
    ck_assert(emits_next(&reader, &emit));
    ck_assert_str_eq(emit.topic, "out");
    ck_assert(emit.key.data == NULL && emit.value.size == 3 && emit.header_count == 1);
    ck_assert_mem_eq(emit.value.data, "v\0w", 3);
    ck_assert_str_eq(emit.headers[0].name, "h");
    ck_assert(emit.headers[0].value.data != NULL && emit.headers[0].value.size == 0);
    ck_assert(emits_next(&reader, &emit));
    ck_assert_str_eq(emit.topic, "next");
    ck_assert(emit.key.data != NULL && emit.value.data == NULL && emit.header_count == 0);
    ck_assert(!emits_next(&reader, &emit));
    emits_close(&reader);
    emits_free(&builder);
}

static const struct header own_header = {.name = "weir.due"}, nameless_header;
static const struct {
    struct emit emit;
    const char *cause;
} refusals[] = {
    {{.topic = NULL}, "legal name"},
    {{.topic = ""}, "legal name"},
    {{.topic = ".."}, "legal name"},
    {{.topic = "two words"}, "legal name"},
    {{.topic = "out", .headers = &own_header, .header_count = 1}, "`weir.`"},
    {{.topic = "out", .headers = &nameless_header, .header_count = 1}, "no name"},
    {{.topic = "out", .value = {"", EMITS_SIZE_MAX}}, "16MB"},
    {{.topic = "out", .key = {"", SIZE_MAX}, .value = {"", SIZE_MAX}}, "16MB"},
};

START_TEST(a_refused_record_adds_nothing) {
    struct emits_builder builder = {0};
    struct error error;
    ck_assert_int_eq(emits_add(&builder, &refusals[_i].emit, &error), -1);
    ck_assert_ptr_nonnull(strstr(error.text, refusals[_i].cause));
    ck_assert_uint_eq(builder.size, 0);
}

START_TEST(cut_or_damaged_bytes_are_not_valid) {
    ck_assert(emits_valid((struct bytes){0}));
    for (size_t size = 1; size < sizeof stored - 1; size++) {
        void *copy = memcpy(malloc(size), stored, size);
        ck_assert(!emits_valid((struct bytes){copy, size}));
        free(copy);
    }
    /* The version, a length, the topic, its NUL, the count of headers and a name's NUL. */
    static const size_t places[] = {0, 1, 5, 8, 20, 29};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char copy[sizeof stored];
        memcpy(copy, stored, sizeof copy);
        copy[places[i]] = '!';
        ck_assert(!emits_valid((struct bytes){copy, sizeof copy - 1}));
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("emits");
    TCase *format = tcase_create("format");
    tcase_add_test(format, the_bytes_are_as_documented);
    tcase_add_test(format, records_come_back_in_order_with_null_apart_from_empty);
    tcase_add_loop_test(format, a_refused_record_adds_nothing, 0, COUNT_OF(refusals));
    tcase_add_test(format, cut_or_damaged_bytes_are_not_valid);
    suite_add_tcase(suite, format);
    return suite;
}
