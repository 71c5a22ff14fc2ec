/* Protobuf to JSON. tests/system/protobuf_test compares it with the official library at large. */
#include <stdlib.h>

#include "base/alloc.h"
#include "schema/decoder.h"
#include "tests/support/protoc.h"
#include "tests/support/suite.h"

#define RAW(text) ((struct bytes){text, sizeof(text) - 1})

static const char shop[] =
    "syntax = 'proto3'; package shop;"
    "import 'google/protobuf/any.proto'; import 'google/protobuf/duration.proto';"
    "import 'google/protobuf/field_mask.proto'; import 'google/protobuf/struct.proto';"
    "import 'google/protobuf/timestamp.proto'; import 'google/protobuf/wrappers.proto';"
    "enum Status { NEW = 0; PAID = 1; }"
    "message Order {"
    "  string order_id = 1; int32 count = 2; repeated sint32 list = 3; Order inner = 4;"
    "  oneof payment { string card = 5; Order earlier = 6; }"
    "  map<string, int32> tags = 7; Status status = 8; optional bool gift = 9; bytes blob = 10;"
    "  uint64 big = 11; repeated double reals = 12; map<sint64, Order> by_id = 13;"
    "  google.protobuf.Timestamp at = 14; google.protobuf.Duration took = 15;"
    "  google.protobuf.Value extra = 16; google.protobuf.Int64Value wrapped = 17;"
    "  google.protobuf.FieldMask mask = 18; repeated google.protobuf.Any held = 19;"
    "}"
    "message Refund { message Line { bool first = 1; } message Note { bool second = 1; } }";

static const struct decoder *decoder;
static void *schema;
static struct builder json;
static struct error error;

static bool compiles(const struct schema_source *sources, size_t count) {
    decoder = protobuf_decoder(&error);
    ck_assert_msg(decoder != NULL, "%s", error.text);
    if (schema != NULL) {
        decoder->free(schema);
    }
    schema = decoder->compile(sources, count, &error);
    return schema != NULL;
}

static void use(struct bytes descriptor) {
    ck_assert_msg(compiles(&(struct schema_source){"", descriptor}, 1), "%s", error.text);
}

/* The JSON with ' for ", or the error. The data is copied so that a sanitizer sees an overrun. */
static const char *decoded_at(const uint32_t *path, size_t length, struct bytes data) {
    void *copy = memcpy(xmalloc(data.size), data.data, data.size);
    json.size = 0;
    int result =
        decoder->decode(schema, path, length, (struct bytes){copy, data.size}, &json, &error);
    free(copy);
    for (char *quote = builder_text(&json); (quote = strchr(quote, '"')) != NULL;) {
        *quote = '\'';
    }
    return result == 0 ? json.data : error.text;
}

static const char *decoded(struct bytes data) {
    return decoded_at(NULL, 0, data);
}

static const char *order(const char *text) {
    return decoded(protoc_encode(shop, "shop.Order", text));
}

#define EXPECT_IN(text, part)                                                                      \
    do {                                                                                           \
        const char *whole = text;                                                                  \
        ck_assert_msg(strstr(whole, part) != NULL, "no %s in %.300s", part, whole);                \
    } while (0)

START_TEST(fields_keep_their_names_and_follow_the_mapping) {
    use(protoc_describe(shop));
    ck_assert_str_eq(decoded(RAW("")), "{}");
    ck_assert_str_eq(
        order("order_id: 'a\\né' count: -7 list: [-1, 2] inner {} card: '' status: PAID "
              "tags {key: 'z' value: 1} tags {key: 'a'} gift: false blob: '\\377' "
              "big: 18446744073709551615 reals: [0.1, nan, -inf] by_id {key: -3}"),
        "{'order_id':'a\\né','count':-7,'list':[-1,2],'inner':{},'card':'','tags':{'a':0,'z':1},"
        "'status':'PAID','gift':false,'blob':'/w==','big':'18446744073709551615',"
        "'reals':[0.1,'NaN','-Infinity'],'by_id':{'-3':{}}}");
    ck_assert_str_eq(order("status: 7"), "{'status':7}");
}
END_TEST

START_TEST(well_known_types_have_their_own_forms) {
    use(protoc_describe(shop));
    ck_assert_str_eq(order("at {seconds: -1 nanos: 20000000} took {nanos: -1000} wrapped {} "
                           "extra {struct_value {fields {key: 'a' value {list_value {"
                           "  values {null_value: NULL_VALUE} values {number_value: 0}}}}}} "
                           "mask {paths: ['order_id', 'inner.count']}"),
                     "{'at':'1969-12-31T23:59:59.020Z','took':'-0.000001s','extra':{'a':[null,0]},"
                     "'wrapped':'0','mask':'orderId,inner.count'}");
    ck_assert_str_eq(order("held {type_url: 'x/shop.Order' value: '\\020\\001'} held {} "
                           "held {type_url: 'x/google.protobuf.Duration'} "
                           "held {type_url: 'x/google.protobuf.Empty'} "
                           "held {type_url: 'x/not.Imported' value: 'abc'}"),
                     "{'held':[{'@type':'x/shop.Order','count':1},{},"
                     "{'@type':'x/google.protobuf.Duration','value':'0s'},"
                     "{'@type':'x/google.protobuf.Empty'},"
                     "{'@type':'x/not.Imported','value':'YWJj'}]}");
    EXPECT_IN(order("at {seconds: 253402300800}"), "Timestamp holds a value that it may not");
    EXPECT_IN(order("took {seconds: 1 nanos: -1}"), "Duration holds");
    EXPECT_IN(order("extra {number_value: inf}"), "Value holds");
    EXPECT_IN(order("mask {paths: 'orderId'}"), "FieldMask holds");
}
END_TEST

START_TEST(fields_may_come_in_any_order_and_again) {
    use(protoc_describe(shop));
    /* Two counts, a list in three forms, and a field that the schema lacks. */
    ck_assert_str_eq(decoded(RAW("\x18\x02\x10\x01\x1a\x02\x04\x06\x10\x02\x1a\x00\xf8\x07\x01")),
                     "{'count':2,'list':[1,2,3]}");
    ck_assert_str_eq(decoded(RAW("\x10\x01\x10\x00\x1a\x00")), "{}");
    ck_assert_str_eq(decoded(RAW("\x22\x02\x10\x01\x22\x02\x40\x01")),
                     "{'inner':{'count':1,'status':'PAID'}}");
    /* The card wipes what `earlier` had before it. */
    ck_assert_str_eq(decoded(RAW("\x32\x02\x10\x01\x2a\x00\x32\x02\x40\x01")),
                     "{'earlier':{'status':'PAID'}}");
    ck_assert_str_eq(order("tags {key: 'a' value: 1} tags {key: 'a' value: 2}"),
                     "{'tags':{'a':2}}");
}
END_TEST

START_TEST(proto2_has_groups_extensions_and_presence) {
    const char *old =
        "syntax = 'proto2'; package old;"
        "message M { required int32 n = 1; optional int32 unset = 2 [default = 5];"
        "  repeated group Item = 3 { optional string s = 4; } extensions 100 to 199; }"
        "extend M { optional bool more = 100; }";
    use(protoc_describe(old));
    ck_assert_str_eq(
        decoded(protoc_encode(old, "old.M", "n: 0 Item {s: 'a'} Item {} [old.more]: false")),
        "{'n':0,'item':[{'s':'a'},{}],'[old.more]':false}");
}
END_TEST

START_TEST(the_path_picks_the_message) {
    use(protoc_describe(shop));
    ck_assert_str_eq(decoded_at((uint32_t[]){1, 1}, 2, RAW("\x08\x01")), "{'second':true}");
    ck_assert_str_eq(decoded_at((uint32_t[]){0}, 1, RAW("\x10\x01")), "{'count':1}");
    EXPECT_IN(decoded_at((uint32_t[]){2}, 1, RAW("")), "that its schema does not have");
    EXPECT_IN(decoded_at((uint32_t[]){1, 2}, 2, RAW("")), "that shop.Refund does not have");
}
END_TEST

/* As Confluent's registry writes them: relative names without a type, and a small letter. */
START_TEST(a_schema_is_taken_as_a_registry_serves_it) {
    struct schema_source sources[] = {
        {"shop/line.proto", protoc_descriptor("name: 'default' package: 'shop' message_type {"
                                              "name: 'Line' field {name: 'n' number: 1 "
                                              "type: TYPE_INT32}}")},
        {"", protoc_descriptor(
                 "name: 'default' package: 'shop' syntax: 'proto3' dependency: ['shop/line.proto',"
                 "'confluent/meta.proto', 'confluent/type/decimal.proto', 'google/type/date.proto']"
                 "message_type {name: 'Order'"
                 "  field {name: 'lines' number: 1 label: LABEL_REPEATED type_name: 'linesEntry'}"
                 "  field {name: 'sum' number: 2 type_name: 'confluent.type.Decimal'}"
                 "  field {name: 'day' number: 3 type_name: 'google.type.Date'}"
                 "  nested_type {name: 'linesEntry' options {map_entry: true}"
                 "    field {name: 'key' number: 1 type: TYPE_BOOL}"
                 "    field {name: 'value' number: 2 type_name: 'Line'}}}")},
    };
    ck_assert_msg(compiles(sources, 2), "%s", error.text);
    ck_assert_str_eq(decoded(RAW("\x0a\x04\x12\x02\x08\x00\x12\x02\x18\x02\x1a\x02\x10\x0c")),
                     "{'lines':{'false':{'n':0}},'sum':{'scale':2},'day':{'month':12}}");

    ck_assert(!compiles(sources + 1, 1));
    EXPECT_IN(error.text, "\"Line\" is not defined. The import shop/line.proto is missing");
    ck_assert(!compiles(&(struct schema_source){"", RAW("syntax = \"proto3\";")}, 1));
    EXPECT_IN(error.text, "not a serialized FileDescriptorProto");
    ck_assert(!compiles(&(struct schema_source){"", RAW("\x22\x05\x0a\x03M\x1b\xff")}, 1));
    EXPECT_IN(error.text, "M??: ");
}
END_TEST

START_TEST(a_name_alone_makes_no_well_known_type) {
    use(protoc_descriptor("package: 'google.protobuf' message_type {name: 'Timestamp'}"));
    ck_assert_str_eq(decoded(RAW("\x08\x01")), "{}");
}
END_TEST

START_TEST(bad_data_is_refused_and_not_quoted) {
    use(protoc_describe(shop));
    const struct bytes malformed[] = {
        RAW("\x0a\x07secret"),
        RAW("\x10"),
        RAW("\x00\x00"),
        RAW("\x0f"),
        RAW("\x0c"),
        RAW("\x0b\x10\x01"),
        RAW("\x0b\x14"),
        RAW("\x61\x01\x02"),
        RAW("\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
    };
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        EXPECT_IN(decoded(malformed[i]), "the data is no valid shop.Order at byte ");
    }
    ck_assert_str_eq(decoded(RAW("\x0a\x07secret\xff")),
                     "the string shop.Order.order_id is not UTF-8");
    ck_assert_str_eq(decoded(RAW("\x1a\x01\x80")), "the list shop.Order.list has a broken number");
}
END_TEST

static struct bytes repeated(struct bytes unit, size_t count) {
    static struct builder data;
    data.size = 0;
    for (size_t i = 0; i < count; i++) {
        builder_add(&data, unit.data, unit.size);
    }
    return (struct bytes){data.data, data.size};
}

static struct bytes nested_orders(size_t depth) {
    static uint8_t data[1024];
    uint8_t *end = data + sizeof data, *start = end;
    for (size_t i = 1; i < depth; i++) {
        size_t size = (size_t)(end - start);
        start -= 3;
        memcpy(start, (uint8_t[]){0x22, (uint8_t)(size | 0x80), (uint8_t)(size >> 7)}, 3);
    }
    return (struct bytes){start, (size_t)(end - start)};
}

START_TEST(each_limit_is_named) {
    use(protoc_describe(shop));
    EXPECT_IN(decoded(nested_orders(DECODED_DEPTH_MAX)), "{'inner':{}}");
    EXPECT_IN(decoded(nested_orders(DECODED_DEPTH_MAX + 1)), "deeper than the limit of 100");
    EXPECT_IN(decoded(repeated(RAW("\x0b"), 1000)), "deeper than the limit of 100");
    EXPECT_IN(decoded(repeated(RAW("\x10\x01"), 2000000)), "than the limit of 2000000");

    /* Two bytes of data become a symbol of 100,000. */
    char *wide = xasprintf("enum_type {name: 'E' value {name: 'A%0100000d' number: 0}} "
                           "message_type {name: 'M' field {name: 'e' number: 1 "
                           "label: LABEL_REPEATED type_name: 'E'}}",
                           0);
    use(protoc_descriptor(wide));
    free(wide);
    EXPECT_IN(decoded(repeated(RAW("\x08\x00"), 100000)), "larger than the limit of 64 MiB");
    ck_assert_uint_lt(json.size, DECODED_SIZE_MAX + 200000);

    char *long_name = xasprintf("message_type {name: 'M%01000d'}", 0);
    ck_assert(!compiles(&(struct schema_source){"", protoc_descriptor(long_name)}, 1));
    free(long_name);
    EXPECT_IN(error.text, "longer than 1000 bytes");
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("protobuf");
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, fields_keep_their_names_and_follow_the_mapping);
    tcase_add_test(cases, well_known_types_have_their_own_forms);
    tcase_add_test(cases, fields_may_come_in_any_order_and_again);
    tcase_add_test(cases, proto2_has_groups_extensions_and_presence);
    tcase_add_test(cases, the_path_picks_the_message);
    tcase_add_test(cases, a_schema_is_taken_as_a_registry_serves_it);
    tcase_add_test(cases, a_name_alone_makes_no_well_known_type);
    tcase_add_test(cases, bad_data_is_refused_and_not_quoted);
    tcase_add_test(cases, each_limit_is_named);
    Suite *suite = suite_create("protobuf");
    suite_add_tcase(suite, cases);
    return suite;
}
