/* The idempotency key, `format = json` and `format = cloudevents` as an app gets them, through
 * `weir try`. */
#include "base/base64.h"
#include "tests/support/http/trial.h"

#define RANDOM_RECORDS 300

static json_t *records_of(int request) {
    static json_t *body;
    json_decref(body);
    json_error_t error;
    body = json_loadb(app_request(request).body, app_request(request).body_size,
                      JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    ck_assert_msg(body != NULL, "%s in %.500s", error.text, app_request(request).body);
    return json_object_get(body, "records");
}

START_TEST(a_request_has_the_id_of_its_record) {
    START_APP(0);
    configure("handler", "format = %s", WORDS("raw", "json", "cloudevents")[_i]);
    configure("handler", "id.header = Idempotency-Key");
    configure("handler", "header.idempotency-key = static");
    configure("dedup", "id = header:event");
    const char *lines = "{\"offset\":1,\"headers\":{\"event\":\"a\"}}\n"
                        "{\"offset\":2,\"attempt\":3,\"headers\":{\"event\":\"a\"}}\n"
                        "{\"offset\":3,\"headers\":{\"event\":\"b\"}}\n";
    try_lines(lines);
    configure("kafka", "group.id = another");
    try_lines(lines);

    const char *id = header_of(0, "Weir-Id");
    ck_assert_uint_eq(strlen(id), 32);
    ck_assert_uint_eq(strspn(id, "0123456789abcdef"), 32);
    ck_assert_str_eq(header_of(0, "Idempotency-Key"), id);
    ASSERT_LACKS(app_request(0).head, "static");
    ASSERT_LACKS(app_request(0).head, "Weir-Replay");
    ck_assert_str_eq(header_of(1, "Weir-Id"), id);
    ck_assert_str_ne(header_of(2, "Weir-Id"), id);
    ck_assert_str_ne(header_of(3, "Weir-Id"), id);
}
END_TEST

START_TEST(names_that_servers_drop_also_go_in_a_query) {
    START_APP(0);
    try_lines(
        "{\"headers\":{\"a-B1\":\"1\"}}\n"
        "{\"headers\":[{\"name\":\"a_b\",\"value\":\"1\"},{\"name\":\"c.d\",\"value\":\"x y\"},"
        "{\"name\":\"e\",\"value\":null},{\"name\":\"e\",\"value\":\"&=+\"}]}");
    ck_assert_ptr_null(header_of(0, "Weir-Headers"));
    expect_header(1, "Weir-Headers: a_b=1&c.d=x%20y&e=&e=%26%3D%2B");
    expect_header(1, "Weir-Header-a_b: 1");
}
END_TEST

START_TEST(json_embeds_a_document_as_it_was_written) {
    START_APP(0);
    configure("handler", "format = json");
    configure("handler", "header.content-type = text/csv");
    try_lines("{\"topic\":\"orders\",\"partition\":2,\"offset\":9007199254740993,\"timestamp\":5,"
              "\"attempt\":2,\"key\":\"42\",\"value\":\"\\ufeff {\\\"total\\\": 19.990}\\n\","
              "\"headers\":[{\"name\":\"type\",\"value\":\"{}\"},{\"name\":\"n\",\"value\":null},"
              "{\"name\":\"b\",\"value_base64\":\"/w==\"}]}");
    ck_assert_str_eq(
        app_request(0).body,
        formatted("{\"records\":[{\"id\":\"%s\",\"topic\":\"orders\",\"partition\":2,"
                  "\"offset\":9007199254740993,\"timestamp\":5,\"attempt\":2,\"replay\":false,"
                  "\"key\":\"42\",\"value\":{\"total\": 19.990},\"headers\":["
                  "{\"name\":\"type\",\"value\":\"{}\"},{\"name\":\"n\",\"value\":null},"
                  "{\"name\":\"b\",\"value_base64\":\"/w==\"}]}]}",
                  header_of(0, "Weir-Id")));
    expect_header(0, "Content-Type: application/json");
    ASSERT_LACKS(app_request(0).head, "csv");
}
END_TEST

/* Mostly what means something in JSON or in a header. Never a whole document. */
static struct message_header random_bytes(unsigned *seed) {
    static const char *const pieces[] = {"\"",
                                         "\\",
                                         "\r\n",
                                         "\n",
                                         "}",
                                         "]",
                                         "{\"",
                                         ",",
                                         ":",
                                         "\\u0000",
                                         "a",
                                         " ",
                                         "\t",
                                         "\x1f",
                                         "\x7f",
                                         "%",
                                         "\xc3\xa9",
                                         "\xf0\x9f\x98\x80",
                                         "\xe2\x80\xa8",
                                         "\"}]}",
                                         "Evil: 1",
                                         "\xed\xa0\x80",
                                         "\xc3"};
    struct builder bytes = {0};
    builder_add_text(&bytes, rand_r(seed) % 2 ? "x" : "{x");
    for (int count = rand_r(seed) % 8; count > 0; count--) {
        size_t pick = (size_t)rand_r(seed) % (COUNT_OF(pieces) + 1);
        builder_add(&bytes, pick < COUNT_OF(pieces) ? pieces[pick] : "",
                    pick < COUNT_OF(pieces) ? strlen(pieces[pick]) : 1);
    }
    return (struct message_header){.value = keep(bytes.data), .size = bytes.size};
}

static const char *coded(struct message_header bytes) {
    struct builder text = {0};
    base64_encode(&text, bytes.value, bytes.size);
    return keep(builder_text(&text));
}

static const char *random_lines(struct message_header parts[RANDOM_RECORDS][3]) {
    unsigned seed = 14;
    struct builder lines = {0};
    for (int i = 0; i < RANDOM_RECORDS; i++) {
        for (int j = 0; j < 3; j++) {
            parts[i][j] = random_bytes(&seed);
        }
        builder_add_text(&lines,
                         formatted("{\"key_base64\":\"%s\",\"value_base64\":\"%s\",\"headers\":["
                                   "{\"name\":\"ce_id\",\"value_base64\":\"%s\"},{\"name\":\"ce_"
                                   "type\",\"value\":\"t\"},"
                                   "{\"name\":\"ce_source\",\"value\":\"s\"},{\"name\":\"ce_"
                                   "specversion\",\"value\":\"1.0\"},"
                                   "{\"name\":\"ce_\\r\\n\\\"\",\"value\":\"\"}]}\n",
                                   coded(parts[i][0]), coded(parts[i][1]), coded(parts[i][2])));
    }
    return keep(builder_text(&lines));
}

static void expect_bytes(json_t *object, const char *name, struct message_header expected) {
    json_t *as_text = json_stringn(expected.value, expected.size);
    if (as_text != NULL) {
        ck_assert(json_equal(json_object_get(object, name), as_text));
    } else {
        ck_assert_str_eq(text_in(object, formatted("%s_base64", name)), coded(expected));
    }
    json_decref(as_text);
}

START_TEST(no_byte_breaks_out_of_a_json_string) {
    struct message_header parts[RANDOM_RECORDS][3];
    START_APP(0);
    configure("handler", "format = json");
    try_lines(random_lines(parts));
    for (int i = 0; i < RANDOM_RECORDS; i++) {
        json_t *records = records_of(i), *record = json_array_get(records, 0);
        json_t *headers = json_object_get(record, "headers");
        ck_assert_uint_eq(json_array_size(records), 1);
        ck_assert_uint_eq(json_object_size(record), 10);
        expect_bytes(record, "key", parts[i][0]);
        expect_bytes(record, "value", parts[i][1]);
        expect_bytes(json_array_get(headers, 0), "value", parts[i][2]);
        ck_assert_str_eq(text_in(json_array_get(headers, 4), "name"), "ce_\r\n\"");
    }
}
END_TEST

static size_t lines_in(const char *head) {
    size_t lines = 0;
    for (const char *at = head; *at != '\0'; at++) {
        bool ends_line = at[0] == '\r' && at[1] == '\n';
        ck_assert_msg(ends_line || (*at >= ' ' && *at <= '~'), "byte %d in %s", *at, head);
        lines += ends_line;
        at += ends_line;
    }
    return lines;
}

START_TEST(no_byte_breaks_out_of_an_attribute) {
    struct message_header parts[RANDOM_RECORDS][3];
    START_APP(0);
    configure("handler", "format = cloudevents");
    try_lines(random_lines(parts));
    for (int i = 0; i < RANDOM_RECORDS; i++) {
        ck_assert_uint_eq(lines_in(app_request(i).head), lines_in(app_request(0).head));
        const char *id = header_of(i, "ce-id");
        ck_assert_ptr_null(strpbrk(id, " \""));
        for (size_t j = 0; j < parts[i][2].size; j++, id += *id == '%' ? 3 : 1) {
            long byte = *id == '%' ? strtol(formatted("%.2s", id + 1), NULL, 16) : *id;
            ck_assert_int_eq(byte, (unsigned char)parts[i][2].value[j]);
        }
        ck_assert_str_eq(id, "");
    }
}
END_TEST

#define REQUIRED "\"ce_specversion\":\"1.0\",\"ce_id\":\"7\",\"ce_source\":\"/shop?a=b\""

START_TEST(an_event_keeps_its_mode_and_any_other_record_is_wrapped) {
    START_APP(0);
    configure("handler", "format = cloudevents");
    configure("kafka", "group.id = my shop");
    configure("retry", "topic = retries");
    configure("dlq", "topic = letters");
    try_lines(
        "{\"value\":\"a,b\",\"headers\":{" REQUIRED ",\"ce_type\":[\"old\",\"paid 5%\"],"
        "\"ce_datacontenttype\":\"text/csv\",\"ce_none\":null}}\n"
        "{\"value\":{},\"headers\":{\"content-type\":\"application/cloudevents+json\"}}\n"
        "{\"topic\":\"orders\",\"timestamp\":1772331004050,\"value\":{},\"headers\":{" REQUIRED
        "}}\n{}");
    expect_header(0, "ce-specversion: 1.0\r\nce-id: 7\r\nce-source: /shop?a=b\r\n"
                     "ce-type: paid%205%25\r\nContent-Type: text/csv");
    ASSERT_LACKS(app_request(0).head, "\nce-datacontenttype");

    expect_header(1, "Content-Type: application/cloudevents+json");
    ASSERT_LACKS(app_request(1).head, "\nce-");

    expect_header(2,
                  formatted("ce-specversion: 1.0\r\nce-id: %s\r\nce-type: weir.record\r\n"
                            "ce-source: /my%%2520shop/orders\r\nce-time: 2026-03-01T02:10:04.050Z",
                            header_of(2, "Weir-Id")));
    expect_header(2, "Content-Type: application/json");
    ck_assert_str_eq(app_request(2).body, "{}");
    ck_assert_ptr_null(header_of(3, "Content-Type"));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("http formats");
    add_scenario_loop(suite, a_request_has_the_id_of_its_record, "", 3);
    add_scenario(suite, names_that_servers_drop_also_go_in_a_query, "");
    add_scenario(suite, json_embeds_a_document_as_it_was_written, "");
    add_scenario(suite, no_byte_breaks_out_of_a_json_string, "");
    add_scenario(suite, no_byte_breaks_out_of_an_attribute, "");
    add_scenario(suite, an_event_keeps_its_mode_and_any_other_record_is_wrapped, "");
    return suite;
}
