/* Input: a line with `[dedup] id`, and then a record's value. */
#include "core/identity.h"
#include "tests/fuzz/fuzz.h"

static bool identify(const struct field_table *table, const struct field_list *rule,
                     const struct record *record, struct identity *identity) {
    struct field_reader reader;
    field_reader_open(&reader, table, record);
    bool by_rule = identity_of(rule, NULL, &reader, identity, &(struct error){0});
    field_reader_close(&reader);
    return by_rule;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    char *text = take_text(&input);
    struct error error;
    struct field_table table = {0};
    struct field_list rule;
    if (identity_rule_parse(&table, text, &rule, &error) == 0) {
        struct header header = {"id", input};
        struct record record = {
            .topic = "t", .key = input, .value = input, .headers = &header, .header_count = 1};
        struct identity first, again, moved;
        bool by_rule = identify(&table, &rule, &record, &first);
        identify(&table, &rule, &record, &again);
        record.offset++;
        identify(&table, &rule, &record, &moved);
        INVARIANT(memcmp(&first, &again, sizeof first) == 0);
        /* A record that falls back to its position must never suppress another. */
        INVARIANT(by_rule || memcmp(&first, &moved, sizeof first) != 0);
    }
    field_table_free(&table);
    free(text);
    return 0;
}
