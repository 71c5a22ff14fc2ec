/* Avro and Protobuf records in a running weir, with a mock registry. */
#include <xxhash.h>

#include "base/base64.h"
#include "tests/support/e2e/redis.h"
#include "tests/support/http/trial.h"
#include "tests/support/protoc.h"
#include "tests/support/registry.h"

/* The registry's ids. */
enum schema {
    AVRO = 1,
    PROTOBUF,
    AVRO_STRING,
    AVRO_LONG,
    SECOND_AVRO,
};

static void begin(void) {
    static const char avro[] =
        "{\"type\":\"record\",\"name\":\"Event\",\"fields\":[{\"name\":"
        "\"id\",\"type\":\"string\"},{\"name\":\"do\",\"type\":\"string\"}]}";
    create_topic(the.topic, 1);
    configure("schema", "registry = %s", mock_registry_start());
    configure("schema", "keys = framed");
    struct bytes descriptor =
        protoc_describe("syntax = 'proto3'; message Event { string id = 1; string do = 2; }");
    struct builder text = {0};
    base64_encode(&text, descriptor.data, descriptor.size);
    mock_registry_add((struct mock_schema){.text = avro});
    mock_registry_add((struct mock_schema){.type = "PROTOBUF", .text = keep(builder_text(&text))});
    mock_registry_add((struct mock_schema){.text = "\"string\""});
    mock_registry_add((struct mock_schema){.text = "\"long\""});
    mock_registry_add((struct mock_schema){.text = avro});
}

/* Both texts are short, and not empty. The scripted plugin follows the script only once it is
 * decoded, since it stops at the prefix's NUL. */
static struct bytes event(enum schema schema, const char *id, const char *script) {
    int id_size = (int)strlen(id), script_size = (int)strlen(script);
    if (schema != PROTOBUF) {
        const char *data = formatted("%c%s%c%s", 2 * id_size, id, 2 * script_size, script);
        return framed(schema, data, strlen(data));
    }
    char data[128];
    int size =
        snprintf(data, sizeof data, "%c\x0a%c%s\x12%c%s", 0, id_size, id, script_size, script);
    return framed(schema, data, (size_t)size);
}

static void produce(const char *key, struct bytes value) {
    PRODUCE(.key = key, .value = value.data, .value_size = value.size);
}

static void expect_delivered(int64_t offset, const char *key, struct bytes value) {
    ck_assert_uint_eq(calls_on(0, offset).items[0].digest,
                      XXH64(value.data, value.size, XXH64(key, strlen(key), 0)));
}

static void expect_original(const struct message *copy, struct bytes value) {
    ck_assert_ptr_nonnull(copy);
    ck_assert_uint_eq(copy->value_size, value.size);
    ck_assert_mem_eq(copy->value, value.data, value.size);
}

#define TEXT(text) ((struct bytes){text, sizeof(text) - 1})

START_TEST(a_plugin_gets_json_and_forwards_keep_the_bytes) {
    begin();
    struct bytes values[] = {event(AVRO, "a", "fail"), event(PROTOBUF, "b", "fail")};
    struct bytes key = framed(AVRO_STRING, "\2k", 2);
    PRODUCE(.key = key.data, .key_size = key.size, .value = values[0].data,
            .value_size = values[0].size);
    produce("b", values[1]);
    produce("c", TEXT("plain"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    expect_delivered(0, "\"k\"", TEXT("{\"id\":\"a\",\"do\":\"fail\"}"));
    expect_delivered(1, "b", TEXT("{\"id\":\"b\",\"do\":\"fail\"}"));
    expect_delivered(2, "c", TEXT("plain"));
    struct messages retries = read_topic(the.retry_topic), letters = read_topic(the.dlq_topic);
    for (int i = 0; i < 2; i++) {
        struct logged_calls calls = calls_on(0, i);
        ck_assert(calls.count == 3 && calls.items[2].digest == calls.items[0].digest);
        expect_original(copy_of(retries, 0, i), values[i]);
        expect_original(copy_of(letters, 0, i), values[i]);
    }
    ck_assert_mem_eq(copy_of(letters, 0, 0)->key, key.data, key.size);
    stop_weir(weir);
}
END_TEST

START_TEST(an_app_gets_json_in_either_format) {
    begin();
    START_APP(0);
    configure("route.batches", "when = header:format is json");
    configure("route.batches", "handler.format = json");
    configure("main", "ordering = partition");
    struct bytes avro = event(AVRO, "a", "x"), text = framed(AVRO_STRING, "\2k", 2);
    struct bytes values[] = {event(PROTOBUF, "b", "x"), framed(AVRO_LONG, "\x0e", 1)};
    PRODUCE(.value = avro.data, .value_size = avro.size,
            .headers = HEADERS({.name = "content-type", .value = "application/avro"}));
    produce(NULL, text);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        PRODUCE(.key = text.data, .key_size = text.size, .value = values[i].data,
                .value_size = values[i].size,
                .headers = HEADERS({.name = "format", .value = "json"}));
    }
    struct bytes keys[] = {framed(AVRO_STRING, "\6o\"3", 4), values[1], avro};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        PRODUCE(.key = keys[i].data, .key_size = keys[i].size, .value = "");
    }
    PRODUCE(.key = "\"k\"", .value = "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_str_eq(header_of(4, "Weir-Key"), "o%223");
    ck_assert_str_eq(header_of(5, "Weir-Key"), "7");
    ck_assert_str_eq(header_of(6, "Weir-Key"), "%7B%22id%22%3A%22a%22%2C%22do%22%3A%22x%22%7D");
    ck_assert_str_eq(header_of(7, "Weir-Key"), "%22k%22");
    ck_assert_str_eq(app_request(0).body, "{\"id\":\"a\",\"do\":\"x\"}");
    ck_assert_str_eq(app_request(1).body, "\"k\"");
    ck_assert_str_eq(header_of(0, "Content-Type"), "application/json");
    ck_assert_str_eq(header_of(1, "Content-Type"), "application/json");
    ASSERT_HAS(app_request(2).body, "\"key\":\"k\",\"value\":{\"id\":\"b\",\"do\":\"x\"},");
    ASSERT_HAS(app_request(3).body, "\"key\":\"k\",\"value\":7,");
    stop_weir(weir);
}
END_TEST

START_TEST(fields_see_the_decoded_form_even_if_the_handler_does_not) {
    begin();
    use_redis("json:/id");
    configure("schema", "deliver = raw");
    configure("main", "ordering = json:/id");
    configure("route.noise", "when = json:/do is nothing");
    configure("route.noise", "handler = ignore");
    produce("a", event(AVRO, "1", "first"));
    produce("b", event(PROTOBUF, "1", "copy"));
    produce("c", event(PROTOBUF, "2", "nothing"));
    produce("d", event(PROTOBUF, "2", "second"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), 2);
    expect_delivered(0, "a", event(AVRO, "1", "first"));
    expect_delivered(3, "d", event(PROTOBUF, "2", "second"));
    ck_assert_int_eq(metric_of(weir, "main", "dedup_hits_total"), 1);
    ck_assert_int_eq(metric_of(weir, "main", "records_ignored_total"), 1);
    ck_assert_int_eq(metric_of(weir, "main", "ordering_fallbacks_total"), 0);
    stop_weir(weir);
}
END_TEST

static void expect_rejected(int64_t offset, struct bytes value, const char *cause) {
    const struct message *letter = copy_of(read_topic(the.dlq_topic), 0, offset);
    expect_original(letter, value);
    ck_assert_str_eq(header_text(letter, "weir.reason"), "rejected");
    ASSERT_HAS(header_text(letter, "weir.error"), cause);
    ck_assert_uint_eq(calls_on(0, offset).count, 0);
}

START_TEST(a_record_that_cannot_be_decoded_holds_up_nobody) {
    begin();
    configure("main", "ordering = %s", _i == 0 ? "key" : "json:/id");
    struct bytes cut = framed(AVRO, "\x20x", 2), unknown = framed(99, "x", 1);
    produce("k", cut);
    produce("k", unknown);
    produce("k", event(AVRO, "a", "x"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert(has_succeeded(0, 2));
    expect_rejected(0, cut, "the data ends early");
    expect_rejected(1, unknown, "99");
    ck_assert_int_eq(metric_of(weir, "main", "records_undecodable_total"), 2);
    ck_assert_int_eq(written_to(the.retry_topic), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(a_registry_outage_spends_no_attempts_and_known_schemas_go_on) {
    begin();
    configure("retry", "attempts = 1");
    produce("a", event(AVRO, "a", "x"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 0));
    mock_registry_stop();
    produce("b", event(SECOND_AVRO, "b", "x"));
    produce("b", event(AVRO, "b", "x"));
    flush_produced();
    WAIT_UNTIL(has_logged(weir, "records wait, and spend no attempts"));
    produce("a", event(AVRO, "a", "x"));
    flush_produced();
    WAIT_UNTIL(has_succeeded(0, 3));
    ck_assert_int_eq(count_calls(), 2);

    mock_registry_listen();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 4);
    assert_key_order(1);
    WAIT_FOR_VALUE(metric_of(weir, "main", "undecoded_records"), 0);
    stop_weir(weir);
}
END_TEST

/* A file of /proc has no size to go by. */
static char *start_of(const char *path) {
    enum {
        SIZE = 256
    };
    char *text = keep(calloc(SIZE + 1, 1));
    FILE *file = fopen(path, "re");
    if (file != NULL) {
        text[fread(text, 1, SIZE, file)] = '\0';
        fclose(file);
    }
    return text;
}

/* The main lane's, among the instance's own children. */
static pid_t inspector_of(const struct instance *weir) {
    static const char line[] = "weir\0inspector\0main";
    pid_t parent = weir->process.pid, child;
    char *children = start_of(formatted("/proc/%d/task/%d/children", parent, parent));
    do {
        child = (pid_t)strtol(children, &children, 10);
        ck_assert_int_gt(child, 0);
    } while (memcmp(start_of(formatted("/proc/%d/cmdline", child)), line, sizeof line) != 0);
    return child;
}

START_TEST(killing_the_inspector_loses_nothing) {
    enum {
        RECORDS = 300
    };
    begin();
    produce("first", event(AVRO, "a", "x"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 0));
    pid_t inspector = inspector_of(weir);
    kill(inspector, SIGSTOP); /* so that it dies with records in hand */
    for (int i = 0; i < RECORDS; i++) {
        produce(formatted("k%d", i % 7), event(i % 2 == 0 ? AVRO : PROTOBUF, "a", "x"));
    }
    flush_produced();
    WAIT_FOR_VALUE(metric_of(weir, "main", "buffered_records"), RECORDS);
    kill(inspector, SIGKILL);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), RECORDS + 1);
    ck_assert_int_eq(count_succeeded(), RECORDS + 1);
    assert_key_order(1);
    ck_assert_int_eq(metric_of(weir, "main", "inspector_restarts_total"), 1);
    inspector = inspector_of(weir);
    stop_weir(weir);
    WAIT_UNTIL(process_is_gone(inspector));
}
END_TEST

START_TEST(a_record_that_keeps_killing_the_inspector_is_rejected) {
    enum {
        RECORDS = 21,
        DEADLY = 10
    };
    begin();
    for (int i = 0; i < RECORDS; i++) {
        produce("k", event(AVRO, "a", i == DEADLY ? "deadly" : "x"));
    }
    struct instance *weir =
        START_WEIR(.environment =
                       WORDS(formatted("LD_PRELOAD=%s", test_plugin("brittle_decoder"))));
    WAIT_UNTIL(all_is_committed());
    expect_rejected(DEADLY, event(AVRO, "a", "deadly"), "the decoder crashed on it");
    ck_assert_int_eq(count_succeeded(), RECORDS - 1);
    assert_key_order(1);
    ck_assert_int_le(metric_of(weir, "main", "inspector_restarts_total"), 3);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("decoding");
    add_scenario(suite, a_plugin_gets_json_and_forwards_keep_the_bytes, "sanitize");
    add_scenario(suite, an_app_gets_json_in_either_format, "");
    add_scenario(suite, fields_see_the_decoded_form_even_if_the_handler_does_not, "");
    add_scenario_loop(suite, a_record_that_cannot_be_decoded_holds_up_nobody, "slow", 2);
    add_scenario(suite, a_registry_outage_spends_no_attempts_and_known_schemas_go_on, "");
    add_scenario(suite, killing_the_inspector_loses_nothing, "slow sanitize");
    add_scenario(suite, a_record_that_keeps_killing_the_inspector_is_rejected, "slow");
    return suite;
}
