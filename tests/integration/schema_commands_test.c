/* `weir check` and `weir dlq list` with a schema registry, on the mock cluster. */
#include "tests/support/config_text.h"
#include "tests/support/e2e/letters.h"
#include "tests/support/registry.h"

static const char *begin(void) {
    use_mock_cluster();
    create_all_topics(1);
    const char *url = mock_registry_start();
    configure("schema", "registry = %s", url);
    return url;
}

static void write_letter(struct bytes key, struct bytes value) {
    PRODUCE(.topic = the.dlq_topic, .key = key.data, .key_size = key.size, .value = value.data,
            .value_size = value.size);
}

static struct bytes framed_text(uint32_t id, const char *text) {
    return framed(id, text, strlen(text));
}

START_TEST(check_reaches_the_registry) {
    const char *url = begin();
    mock_registry_require("Authorization", "Bearer right");
    configure("schema", "token = hunter2");
    struct printed refused = RUN(1, "check");
    ASSERT_HAS(refused.errors, "status 401; check the login in [schema]");
    ASSERT_LACKS(formatted("%s%s", refused.output, refused.errors), "hunter2");

    configure("schema", "token = right");
    const char *output = RUN(0, "check").output;
    ASSERT_HAS(output, formatted("the schema registry at %s answers", url + strlen("http://")));

    configure("schema", "registry = %s/wrong", url);
    const char *errors = RUN(1, "check").errors;
    ASSERT_HAS(errors, "status 404; check the URL");
}

START_TEST(letters_are_listed_decoded_and_still_feed_try) {
    begin();
    uint32_t avro = mock_registry_add((struct mock_schema){.text = "\"string\""});
    uint32_t json = mock_registry_add((struct mock_schema){.type = "JSON", .text = "{}"});
    write_letter(framed_text(avro, "\6\033\xc2\x9b"),
                 framed_text(json, "[19.99,\n123456789012345678901234567890]"));
    write_letter(framed_text(avro, "\2k"), (struct bytes){"ok", 2});
    const char *lines = RUN(0, "dlq", "list", "--json").output;
    ASSERT_HAS(lines, "\"key_base64\":\"AAAAAAEGG8Kb\"");
    ASSERT_HAS(lines, ",\"decoded\":{\"key\":\"\\u001b\\u009B\","
                      "\"value\":[19.99,123456789012345678901234567890]}}\n");
    const char *second = strchr(lines, '\n') + 1;
    ASSERT_HAS(second, ",\"decoded\":{\"key\":\"k\"}}\n");
    RUN(0, "try", file_with("line", second));
}

START_TEST(a_listing_goes_on_past_what_cannot_be_decoded) {
    begin();
    write_letter((struct bytes){0}, framed_text(7, "a"));
    write_letter((struct bytes){0}, (struct bytes){"last", 4});
    const char *lines = RUN(0, "dlq", "list", "--json").output;
    ASSERT_HAS(lines, "{\"value_error\":\"cannot decode the value with schema 7: the registry has");
    mock_registry_stop();
    lines = RUN(0, "dlq", "list", "--json").output;
    ASSERT_HAS(lines, "{\"value_error\":\"the schema registry at 127.0.0.1:");
    ASSERT_HAS(lines, "\"value\":\"last\"");
    ASSERT_LACKS(strchr(lines, '\n'), "decoded");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("schema commands");
    add_scenario(suite, check_reaches_the_registry, "");
    add_scenario(suite, letters_are_listed_decoded_and_still_feed_try, "");
    add_scenario(suite, a_listing_goes_on_past_what_cannot_be_decoded, "");
    return suite;
}
