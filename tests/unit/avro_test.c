/* The Avro decoder on bytes that are written out here. tests/system/schemas_test compares it with
 * another implementation. */
#include "base/alloc.h"
#include "schema/decoder.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"

#define DATA(text)                                                                                 \
    { text, sizeof(text) - 1 }
#define LOGICAL(type, name) "{'type':'" type "','logicalType':'" name "'}"
#define DECIMAL(rest) "{'type':'bytes','logicalType':'decimal'," rest "}"
#define FIXED(size, rest) "{'type':'fixed','name':'F','size':" #size "," rest "}"
#define ARRAY(items) "{'type':'array','items':" items "}"
#define RECORD(name, type)                                                                         \
    "{'type':'record','name':'" name "','fields':[{'name':'a','type':" type "}]}"
#define LONG_MAX_BYTES "\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"
#define LONG_MIN_BYTES "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"

static char *with_quotes(const char *text) {
    char *copy = keep(xstrdup(text));
    for (char *quote; (quote = strchr(copy, '\'')) != NULL;) {
        *quote = '"';
    }
    return copy;
}

/* The JSON, or the error. */
static const char *decoded(const char *schema_text, struct bytes data) {
    struct error error;
    struct schema_source source = {"", {with_quotes(schema_text), strlen(schema_text)}};
    void *schema = avro_decoder.compile(&source, 1, &error);
    if (schema == NULL) {
        return formatted("invalid: %s", error.text);
    }
    struct builder json = {0};
    int result = avro_decoder.decode(schema, NULL, 0, data, &json, &error);
    avro_decoder.free(schema);
    const char *text = keep(builder_text(&json));
    return result == 0 ? text : formatted("bad: %s", error.text);
}

struct avro_example {
    const char *schema;
    struct bytes data;
    const char *expected;
};

static const struct avro_example forms[] = {
    {"'long'", DATA(LONG_MIN_BYTES), "-9223372036854775808"},
    {"'float'", DATA("\xcd\xcc\xcc\x3d"), "0.1"},
    {"'float'", DATA("\0\0\xc0\x7f"), "'NaN'"},
    {"'double'", DATA("\0\0\0\0\0\0\xf0\xff"), "'-Infinity'"},
    {"'string'", DATA("\x0a\0\"\n\xc3\xa9"), "'\\u0000\\'\\né'"},
    {"'bytes'", DATA("\x02hi"), "'Amhp'"},
    {"['bytes']", DATA("\0\x04hi"), "'aGk='"},
    {"{'type':'enum','name':'E','symbols':['A','B']}", DATA("\x02"), "'B'"},
    {ARRAY("'int'"), DATA("\x03\x04\x02\x04\x02\x06\0"), "[1,2,3]"},
    {"{'type':'map','values':'null'}", DATA("\x04\x02x\0\0"), "{'x':null,'':null}"},
    {RECORD("n.L", "['null','L']"), DATA("\x02\0"), "{'a':{'a':null}}"},
    {RECORD("map", "['null','map']"), DATA("\x02\0"), "{'a':{'a':null}}"},
    {"{'type':'error','name':'E','fields':[]}", DATA(""), "{}"},
    {DECIMAL("'precision':9,'scale':4"), DATA("\xff\0"), "'-0.0256'"},
    {DECIMAL("'precision':10"), DATA("\xc4\x65\x36\0"), "'-1000000000'"},
    {DECIMAL("'precision':2,'scale':3"), DATA("\x01"), "'AQ=='"},
    {FIXED(1, "'logicalType':'decimal','precision':2,'scale':1"), DATA("\x0c"), "'1.2'"},
    {FIXED(1, "'logicalType':'decimal','precision':3"), DATA("\x0c"), "'DA=='"},
    {"[" LOGICAL("bytes", "big-decimal") "]", DATA("\0\x08\x04\x04\xd2\x04"), "'12.34'"},
    {"[" LOGICAL("bytes", "big-decimal") "]", DATA("\0\x06\x02\xfb\x03"), "'-500'"},
    {FIXED(16, "'logicalType':'uuid'"), DATA("0123456789:;<=>\xff"),
     "'30313233-3435-3637-3839-3a3b3c3d3eff'"},
    {FIXED(2, "'logicalType':'uuid'"), DATA("hi"), "'aGk='"},
    {FIXED(12, "'logicalType':'duration'"), DATA("\1\0\0\0\2\0\0\0\xeb\3\0\0"), "'P1M2DT1.003S'"},
    {LOGICAL("int", "date"), DATA("\x90\xac\x01"), "'2000-02-29'"},
    {LOGICAL("long", "date"), DATA("\x02"), "1"},
    {LOGICAL("int", "time-millis"), DATA("\x80\xf0\xb2\x52"), "'24:00:00.000'"},
    {LOGICAL("long", "timestamp-nanos"), DATA("\x01"), "'1969-12-31T23:59:59.999999999Z'"},
    {LOGICAL("long", "local-timestamp-nanos"), DATA("\x02"), "'1970-01-01T00:00:00.000000001'"},
    {LOGICAL("long", "timestamp-millis"), DATA(LONG_MAX_BYTES), "'+292278994-08-17T07:12:55.807Z'"},
    {LOGICAL("long", "timestamp-millis"), DATA(LONG_MIN_BYTES), "'-292275055-05-16T16:47:04.192Z'"},
    {LOGICAL("long", "furlongs"), DATA("\x02"), "1"},
};

START_TEST(each_type_has_its_form) {
    ck_assert_str_eq(decoded(forms[_i].schema, forms[_i].data), with_quotes(forms[_i].expected));
}

static const struct avro_example refusals[] = {
    {RECORD("R", "'string'"), DATA("\x08hi"), "bad: in the field 'a': the data ends early"},
    {"'string'", DATA("\x01"), "a length is negative"},
    {"'string'", DATA("\x02\xff"), "not UTF-8"},
    {"'long'", DATA("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"), "a number is too long"},
    {"'int'", DATA("\x80\x80\x80\x80\x10"), "more than 32 bits"},
    {"'int'", DATA("\x02\x02"), "goes on after the value"},
    {"'boolean'", DATA("\x02"), "neither 0 nor 1"},
    {"['null']", DATA("\x01"), "no such branch"},
    {"{'type':'enum','name':'E','symbols':['A']}", DATA("\x02"), "no such symbol"},
    {LOGICAL("int", "time-millis"), DATA("\x01"), "outside the day"},
    {DECIMAL("'precision':2000000000,'scale':2000000000"), DATA("\x01"), "a decimal passes"},
    {ARRAY("'null'"), DATA(LONG_MAX_BYTES "\0"), "would pass the limit"},
    {ARRAY("'null'"), DATA(LONG_MIN_BYTES "\0\0"), "would pass the limit"},
    {ARRAY("'null'"), DATA("\x80\x80\x40\0"), "would pass the limit"},
    {RECORD("R", "'R'"), DATA(""), "limit of 100 levels"},
    {"{", DATA(""), "invalid: it is not JSON"},
    {RECORD("R", "'Other'"), DATA(""), "invalid: the type Other is not defined"},
    {"[['null']]", DATA(""), "invalid: a union holds a union"},
    {"{'type':'array'}", DATA(""), "invalid: a type is missing"},
    {"{'type':'fixed','name':'F','size':-1}", DATA(""), "invalid: a fixed has no size"},
};

START_TEST(bad_data_and_schemas_are_refused_with_the_cause) {
    const char *result = decoded(refusals[_i].schema, refusals[_i].data);
    ASSERT_HAS(result, with_quotes(refusals[_i].expected));
}

START_TEST(nesting_is_read_up_to_the_limit) {
    char data[DECODED_DEPTH_MAX + 1] = "";
    memset(data, 2, DECODED_DEPTH_MAX);
    const char *list = RECORD("L", "['null','L']");
    ASSERT_HAS(decoded(list, (struct bytes){data + 1, DECODED_DEPTH_MAX}), "null}}}");
    ASSERT_HAS(decoded(list, (struct bytes){data, sizeof data}), "limit of 100 levels");
}

START_TEST(records_that_double_at_each_level_are_refused) {
    const char *schema = RECORD("R0", "'null'");
    for (int i = 1; i < 60; i++) {
        schema = formatted("{'type':'record','name':'R%d','fields':[{'name':'a','type':%s},"
                           "{'name':'b','type':'R%d'}]}",
                           i, schema, i - 1);
    }
    ASSERT_HAS(decoded(schema, (struct bytes){"", 0}), "would pass the limit");
}

START_TEST(sizes_are_read_up_to_their_limits) {
    size_t most = (DECODED_SIZE_MAX - 2) / 4 * 3;
    char *data = keep(xcalloc(most + 1, 1));
    ck_assert_int_eq(decoded("'bytes'", (struct bytes){data, most})[0], '"');
    ASSERT_HAS(decoded("'bytes'", (struct bytes){data, most + 1}), "64MB in all");

    data[0] = (char)0x80; /* -2^8191 has 2466 digits */
    const char *decimal = DECIMAL("'precision':3000");
    ck_assert_uint_eq(strlen(decoded(decimal, (struct bytes){data, 1024})), 2466 + 3);
    ASSERT_HAS(decoded(decimal, (struct bytes){data, 1025}), "limit of 1024 bytes");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("avro");
    add_scenario_loop(suite, each_type_has_its_form, "sanitize", COUNT_OF(forms));
    add_scenario_loop(suite, bad_data_and_schemas_are_refused_with_the_cause, "sanitize",
                      COUNT_OF(refusals));
    add_scenario(suite, nesting_is_read_up_to_the_limit, "sanitize");
    add_scenario(suite, records_that_double_at_each_level_are_refused, "sanitize");
    add_scenario(suite, sizes_are_read_up_to_their_limits, "sanitize");
    return suite;
}
