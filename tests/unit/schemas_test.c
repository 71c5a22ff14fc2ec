/* Framing, fetching and the cache, against a mock registry. */
#include <malloc.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/clock.h"
#include "schema/lookups.h"
#include "schema/schemas.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/protoc.h"
#include "tests/support/registry.h"

#define BYTES(text) ((struct bytes){text, sizeof(text) - 1})
#define BASE                                                                                       \
    "[kafka]\nbootstrap.servers = broker:9092\ngroup.id = shop\n"                                  \
    "[main]\ntopics = orders\nhandler = orders.so\n[schema]\n"
#define GUID "30313233-3435-3637-3839-616263646566"
#define BY_GUID "\0010123456789abcdef"
#define LONG_SCHEMA ((struct mock_schema){.text = "\"long\""})

static struct schemas *schemas;
static struct error error;
static struct builder json;

static void close_schemas(void) {
    schemas_close(schemas);
    schemas = NULL;
}

static void open_with(const char *url, const char *settings) {
    if (schemas == NULL) {
        when_done(close_schemas);
    }
    close_schemas();
    schemas = schemas_open(config_from(formatted(BASE "registry = %s\n%s", url, settings)), &error);
    ck_assert_ptr_nonnull(schemas);
}

static struct record with_value(struct bytes value) {
    return (struct record){.topic = "orders", .value = value};
}

/* Decodes the key if there is one. */
static enum decoding decode(struct record record) {
    json.size = 0;
    enum decoding decoding = schemas_decode(
        schemas, &record, record.key.data != NULL ? PART_KEY : PART_VALUE, &json, &error);
    ck_assert(decoding == DECODING_DONE || json.size == 0);
    return decoding;
}

static void await_news(void) {
    struct pollfd news = {.fd = schemas_news_fd(schemas), .events = POLLIN};
    ck_assert_msg(poll(&news, 1, WAIT_LIMIT_S * 1000) == 1, "no news came");
    eventfd_read(news.fd, &(eventfd_t){0});
}

static const char *described(enum decoding decoding) {
    if (decoding == DECODING_DONE || decoding == DECODING_PLAIN) {
        return decoding == DECODING_DONE ? builder_text(&json) : "plain";
    }
    return formatted("%s: %s", decoding == DECODING_BAD ? "bad" : "outage", error.text);
}

/* As a caller does, it tries again only on news. */
static const char *result_of(struct record record) {
    enum decoding decoding;
    while ((decoding = decode(record)) == DECODING_FETCHING) {
        await_news();
    }
    return described(decoding);
}

static const char *result_after_outage(struct record record) {
    while (decode(record) == DECODING_OUTAGE) {
        await_news();
    }
    return result_of(record);
}

static const char *value_result(struct bytes value) {
    return result_of(with_value(value));
}

static const char *key_result(struct bytes key) {
    return result_of((struct record){.topic = "orders", .key = key});
}

static const char *header_result(struct bytes id, struct bytes value) {
    struct header header = {"__value_schema_id", id};
    return result_of(
        (struct record){.topic = "orders", .value = value, .headers = &header, .header_count = 1});
}

static struct record one_with(uint32_t id) {
    return with_value(framed(id, "\2", 1));
}

/* ASSERT_HAS evaluates its text again for the message. */
static void expect(const char *result, const char *part) {
    ASSERT_HAS(result, part);
}

START_TEST(every_framing_is_read_and_each_id_is_fetched_once) {
    open_with(formatted("%s/", mock_registry_start()), "");
    mock_registry_add((struct mock_schema){.text = "\"long\"", .guid = GUID});
    ck_assert_str_eq(value_result(BYTES("\0\0\0\0\1\2")), "1");
    ck_assert_str_eq(value_result(BYTES(BY_GUID "\4")), "2");
    ck_assert_str_eq(header_result(BYTES("\0\0\0\0\1"), BYTES("\6")), "3");
    ck_assert_str_eq(header_result(BYTES(BY_GUID), BYTES("\0")), "0");

    ck_assert_str_eq(header_result(BYTES(BY_GUID), (struct bytes){0}), "plain");
    ck_assert_str_eq(value_result(BYTES("")), "plain");
    ck_assert_str_eq(value_result(BYTES("{\"a\":1}")), "plain");
    ck_assert_str_eq(value_result(BYTES("\0\0\0\1")), "plain");
    expect(header_result(BYTES("17"), BYTES("\2")), "bad: the header __value_schema_id holds no");
    expect(value_result(BYTES("\0\xff\0\0\1\2")), "no registry has so high an id");
    ck_assert_str_eq(
        value_result(BYTES("\0\0\0\0\1\2\2")),
        "bad: cannot decode the value with schema 1: the data goes on after the value");
    ck_assert_int_eq(mock_registry_requests(), 2);
}

START_TEST(only_the_named_topics_are_decoded) {
    open_with(mock_registry_start(), "topics = ^ord.*");
    struct record record = one_with(mock_registry_add(LONG_SCHEMA));
    ck_assert_str_eq(result_of(record), "1");
    record.topic = "images";
    ck_assert_str_eq(result_of(record), "plain");
}

START_TEST(json_schema_data_must_be_json) {
    open_with(mock_registry_start(), "");
    mock_registry_add((struct mock_schema){.type = "JSON", .text = "{}"});
    ck_assert_str_eq(value_result(BYTES("\0\0\0\0\1 {\"a\": 1.10}\n")), "{\"a\": 1.10}");
    expect(value_result(BYTES("\0\0\0\0\1{\"a\"}")), "stops being JSON at byte 4");
    expect(value_result(BYTES("\0\0\0\0\1\"\xff\"")), "not UTF-8");
}

/* Each of the first two would decode with schema 1. */
START_TEST(binary_keys_pass_as_they_are) {
    const char *url = mock_registry_start();
    mock_registry_add((struct mock_schema){.text = "\"string\"", .subject = "other-key"});
    struct bytes long_key = BYTES("\0\0\0\0\1\4hi");
    const struct bytes keys[] = {
        long_key,
        BYTES("\0\0\0\0\1\x14"
              "0123456789"),
        BYTES("\0\0\0\0\0\0\0\x2a"),
        BYTES("\0\0\1\x8b\xcf\xe5\x68\0"),
        BYTES("\0\0\0\1"),
        BYTES("\1 is a UUID here"),
        BYTES("\0 starts this hash of 32 bytes.."),
        BYTES("\1 starts this hash of 32 bytes.."),
    };
    open_with(url, "");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        ck_assert_str_eq(key_result(keys[i]), "plain");
    }
    ck_assert_int_eq(mock_registry_requests(), 2); /* for the subject, and to be sure */
    ck_assert_str_eq(key_result(BYTES("\0\0\0\0\1\6abc")), "\"abc\"");
    ck_assert_str_eq(key_result(BYTES("\0\0\0\0\1\6a")), "plain");

    open_with(url, "keys = framed");
    ck_assert_str_eq(key_result(long_key), "\"hi\"");

    mock_registry_add((struct mock_schema){.text = "\"string\"", .subject = "orders-key"});
    open_with(url, "");
    ck_assert_str_eq(key_result(long_key), "\"hi\"");
    expect(key_result(BYTES("\0\0\0\0\1\6a")), "bad: cannot decode the key with schema 1");

    open_with(url, "keys = plain");
    ck_assert_str_eq(key_result(long_key), "plain");
}

static const char *serialized(struct bytes descriptor) {
    struct builder text = {0};
    base64_encode(&text, descriptor.data, descriptor.size);
    return keep(builder_text(&text));
}

/* With _i = 1 the registry serializes only by subject. */
START_TEST(a_protobuf_path_picks_the_message) {
    open_with(mock_registry_start(), "");
    mock_registry_add((struct mock_schema){
        .type = "PROTOBUF",
        .subject = "orders-value",
        .only_by_subject = _i == 1,
        .text =
            serialized(protoc_describe("syntax = 'proto3'; message A { int32 a = 1; } "
                                       "message B { int32 b = 1; message C { int32 c = 1; } }"))});
    ck_assert_str_eq(value_result(BYTES("\0\0\0\0\1\0\x08\7")), "{\"a\":7}");
    ck_assert_str_eq(value_result(BYTES("\0\0\0\0\1\2\2\x08\7")), "{\"b\":7}");
    ck_assert_str_eq(value_result(BYTES("\0\0\0\0\1\4\2\0\x08\7")), "{\"c\":7}");
    ck_assert_str_eq(header_result(BYTES("\0\0\0\0\1\4\2\0"), BYTES("\x08\7")), "{\"c\":7}");
    expect(value_result(BYTES("\0\0\0\0\1\2\4")), "bad: ");
    expect(value_result(BYTES("\0\0\0\0\1")), "message indexes");
    expect(value_result(BYTES("\0\0\0\0\1\xfe\x7f")), "message indexes");
}

START_TEST(a_registry_that_cannot_serialize_protobuf_is_an_outage) {
    open_with(mock_registry_start(), "");
    mock_registry_force(200, "{\"schemaType\":\"PROTOBUF\",\"schema\":\"message A {}\"}");
    expect(result_of(one_with(1)), "outage: ");
    ASSERT_HAS(error.text, "ignores format=serialized");
}

static const char *reference(const char *name) {
    return formatted("{\"name\":\"%s\",\"subject\":\"a/b? %s\",\"version\":1}", name, name);
}

static uint32_t add_record(const char *name, const char *type, const char *references) {
    return mock_registry_add(
        (struct mock_schema){.text = formatted("{\"type\":\"record\",\"name\":\"%s\",\"fields\":"
                                               "[{\"name\":\"%s\",\"type\":%s}]}",
                                               name, name, type),
                             .subject = formatted("a/b? %s", name),
                             .references = formatted("[%s]", references)});
}

START_TEST(references_are_followed_once_each) {
    open_with(mock_registry_start(), "");
    add_record("D", "\"long\"", "");
    add_record("C", "\"D\"", reference("D"));
    add_record("B", "\"D\"", reference("D"));
    uint32_t id =
        add_record("A", "[\"B\",\"C\"]", formatted("%s,%s", reference("B"), reference("C")));
    ck_assert_str_eq(value_result(framed(id, "\2\4", 2)), "{\"A\":{\"C\":{\"D\":2}}}");
    ck_assert_int_eq(mock_registry_requests(), 4);
}

START_TEST(a_schema_that_cannot_be_used_is_bad) {
    open_with(mock_registry_start(), "");
    add_record("A", "\"long\"", reference("B"));
    expect(result_of(one_with(add_record("B", "\"long\"", reference("A")))),
           "leads back to itself");
    expect(result_of(one_with(add_record("C", "\"long\"", reference("Gone")))),
           "bad: cannot decode the value with schema 3: the registry does not have its reference");
    expect(result_of(one_with(add_record("E", "\"F\"", ""))), "the schema is invalid: the type F");
    expect(result_of(one_with(mock_registry_add((struct mock_schema){.type = "XML", .text = ""}))),
           "its type is XML");

    uint32_t id = add_record("R0", "\"long\"", "");
    for (int i = 1; i <= REFERENCE_DEPTH_MAX + 1; i++) {
        id = add_record(formatted("R%d", i), "\"long\"", reference(formatted("R%d", i - 1)));
    }
    ck_assert_str_eq(result_of(one_with(id - 1)), "{\"R100\":1}");
    expect(result_of(one_with(id)), "its references pass the limit");
}

START_TEST(known_schemas_go_on_in_an_outage_and_the_rest_after_it) {
    open_with(mock_registry_start(), "");
    struct record known = one_with(mock_registry_add(LONG_SCHEMA));
    struct record unknown = one_with(mock_registry_add(LONG_SCHEMA));
    ck_assert_str_eq(result_of(known), "1");
    mock_registry_stop();
    expect(result_of(unknown), "outage: the schema registry at 127.0.0.1:");
    ck_assert_str_eq(result_of(known), "1");
    mock_registry_listen();
    ck_assert_str_eq(result_after_outage(unknown), "1");
}

static const struct {
    unsigned status;
    const char *body, *remedy;
} troubles[] = {
    {404, "<html>Not Found</html>", "check the URL"},
    {404, "{\"error_code\":404,\"message\":\"HTTP 404 Not Found\"}", "check the URL"},
    {200, "<html>Sign in</html>", "but no JSON"},
    {200, "{}", "not a schema registry's"},
    {302, "", "check the URL"},
    {403, "{\"error_code\":40301}", "check the login"},
    {429, "", "status 429"},
    {500, "{\"error_code\":40403}", "status 500"},
};

START_TEST(no_other_answer_says_that_a_schema_does_not_exist) {
    open_with(mock_registry_start(), "");
    struct record record = one_with(mock_registry_add(LONG_SCHEMA));
    mock_registry_force(troubles[_i].status, troubles[_i].body);
    expect(result_of(record), "outage: ");
    ASSERT_HAS(error.text, troubles[_i].remedy);
    expect(value_result(BYTES(BY_GUID "\2")), "outage: ");
    mock_registry_force(0, NULL);
    ck_assert_str_eq(result_after_outage(record), "1");
}

START_TEST(a_registry_without_guids_has_no_schema_by_one) {
    open_with(mock_registry_start(), "");
    mock_registry_force_at("/schemas/guids/*", 404, "from a proxy");
    expect(value_result(BYTES(BY_GUID "\2")), "outage: ");
    mock_registry_force_at("/schemas/guids/*", 404, "{\"error_code\":404}");
    ck_assert_str_eq(result_after_outage(with_value(BYTES(BY_GUID "\2"))),
                     "bad: cannot decode the value with schema " GUID
                     ": the registry has no GUIDs");
}

START_TEST(an_outage_is_tried_again_with_backoff) {
    open_with(mock_registry_start(), "");
    mock_registry_force(503, "");
    struct record record = one_with(1);
    int64_t start_ms = clock_now_ms();
    WAIT_UNTIL(decode(record) == DECODING_OUTAGE && mock_registry_requests() >= 5);
    ck_assert_int_ge(clock_now_ms() - start_ms, 100 + 200 + 400 + 800);
}

START_TEST(an_id_that_did_not_exist_may_exist_later) {
    open_with(mock_registry_start(), "");
    struct record record = one_with(1);
    ck_assert_str_eq(result_of(record),
                     "bad: cannot decode the value with schema 1: the registry has no such schema");
    mock_registry_add(LONG_SCHEMA);
    WAIT_UNTIL(decode(record) == DECODING_DONE);
}

START_TEST(a_replica_that_lags_costs_no_record) {
    open_with(mock_registry_start(), "");
    ck_assert_int_eq(decode(one_with(1)), DECODING_FETCHING);
    await_news();
    mock_registry_add(LONG_SCHEMA);
    ck_assert_str_eq(result_of(one_with(1)), "1");
}

START_TEST(a_flood_of_unknown_ids_is_paced_and_holds_up_no_schema) {
    open_with(mock_registry_start(), "");
    struct record real = one_with(mock_registry_add(LONG_SCHEMA));
    int64_t start_ms = clock_now_ms();
    size_t before = mallinfo2().uordblks;
    for (uint32_t i = 0; i < 200000; i++) {
        uint8_t value[] = {0, 0x40, (uint8_t)(i >> 16), (uint8_t)(i >> 8), (uint8_t)i};
        struct record record = with_value((struct bytes){value, sizeof value});
        schemas_decode(schemas, &record, PART_VALUE, &json, &error);
    }
    ck_assert_uint_lt(mallinfo2().uordblks, before + (4 << 20));
    WAIT_UNTIL(mock_registry_requests() > MISSES_BURST + 20);
    int requests = mock_registry_requests();
    ck_assert_int_le(requests,
                     MISSES_BURST + 10 + (clock_now_ms() - start_ms) * MISSES_PER_SECOND / 1000);
    ck_assert_str_eq(result_of(real), "1");
    ck_assert_int_lt(mock_registry_requests(), requests + 200);
}

static const char *const logins[][3] = {
    {"user = me\npassword = p:@ w", "Authorization", "Basic bWU6cDpAIHc="},
    {"token = t0ken", "Authorization", "Bearer t0ken"},
    {"header.target-sr-cluster = lsrc-1", "Target-SR-Cluster", "lsrc-1"},
};

START_TEST(the_login_is_sent_and_a_refused_one_is_an_outage) {
    const char *url = mock_registry_start();
    struct record record = one_with(mock_registry_add(LONG_SCHEMA));
    mock_registry_require(logins[_i][1], logins[_i][2]);
    open_with(formatted("http://me:hunter2@%s", url + strlen("http://")), "");
    expect(result_of(record), "status 401; check the login");
    ASSERT_LACKS(error.text, "hunter2");
    open_with(url, logins[_i][0]);
    ck_assert_str_eq(result_of(record), "1");
}

START_TEST(a_certificate_must_be_trusted) {
    const char *url = mock_registry_start_tls();
    struct record record = one_with(mock_registry_add(LONG_SCHEMA));
    open_with(url, "tls.ca = stranger.crt");
    expect(result_of(record), "certificate");
    open_with(url, "tls.ca = ca.crt\ntls.cert = client.crt\ntls.key = client.key");
    ck_assert_str_eq(result_of(record), "1");
    open_with(url, "tls.ca = ca.crt\ntls.cert = client.crt\ntls.key = stranger.key");
    expect(result_of(record), "outage: ");
}

static const char *waiting_result(struct record record) {
    json.size = 0;
    return described(schemas_decode_waiting(schemas, &record, PART_VALUE, &json, &error));
}

START_TEST(a_command_waits_for_its_answer) {
    open_with(mock_registry_start(), "");
    ck_assert_str_eq(waiting_result(one_with(mock_registry_add(LONG_SCHEMA))), "1");
    expect(waiting_result(one_with(7)), "no such schema");
    mock_registry_stop();
    expect(waiting_result(one_with(8)), "outage: ");
}

START_TEST(a_silent_registry_is_an_outage_and_delays_no_close) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int silent = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(silent, (struct sockaddr *)&address, size) == 0 && listen(silent, 16) == 0 &&
              getsockname(silent, (struct sockaddr *)&address, &size) == 0);
    const char *url = formatted("http://127.0.0.1:%d", ntohs(address.sin_port));
    open_with(url, "timeout = 1h");
    ck_assert_int_eq(decode(one_with(1)), DECODING_FETCHING);
    ck_assert_int_ge(accept(silent, NULL, NULL), 0);

    /* A wait for each would outlast the test. */
    open_with(url, "timeout = 1s");
    for (uint32_t id = 1; id < 2000; id++) {
        expect(waiting_result(one_with(id)), "outage: ");
        ASSERT_HAS(error.text, "timed out");
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("schemas");
    add_scenario(suite, every_framing_is_read_and_each_id_is_fetched_once, "sanitize");
    add_scenario(suite, only_the_named_topics_are_decoded, "sanitize");
    add_scenario(suite, json_schema_data_must_be_json, "sanitize");
    add_scenario(suite, binary_keys_pass_as_they_are, "sanitize");
    add_scenario_loop(suite, a_protobuf_path_picks_the_message, "sanitize", 2);
    add_scenario(suite, a_registry_that_cannot_serialize_protobuf_is_an_outage, "sanitize");
    add_scenario(suite, references_are_followed_once_each, "sanitize");
    add_scenario(suite, a_schema_that_cannot_be_used_is_bad, "sanitize");
    add_scenario(suite, known_schemas_go_on_in_an_outage_and_the_rest_after_it, "sanitize");
    add_scenario_loop(suite, no_other_answer_says_that_a_schema_does_not_exist, "sanitize",
                      COUNT_OF(troubles));
    add_scenario(suite, a_registry_without_guids_has_no_schema_by_one, "sanitize");
    add_scenario(suite, an_outage_is_tried_again_with_backoff, "sanitize");
    add_scenario(suite, an_id_that_did_not_exist_may_exist_later, "sanitize");
    add_scenario(suite, a_replica_that_lags_costs_no_record, "sanitize");
    add_scenario(suite, a_flood_of_unknown_ids_is_paced_and_holds_up_no_schema, "sanitize");
    add_scenario_loop(suite, the_login_is_sent_and_a_refused_one_is_an_outage, "sanitize",
                      COUNT_OF(logins));
    add_scenario(suite, a_certificate_must_be_trusted, "sanitize");
    add_scenario(suite, a_command_waits_for_its_answer, "sanitize");
    add_scenario(suite, a_silent_registry_is_an_outage_and_delays_no_close, "sanitize");
    return suite;
}
