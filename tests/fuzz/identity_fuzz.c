/* Input: a line with `[dedup] id`, and then a record's value. */
#include "core/identity.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    char *text = take_text(&input);
    struct error error;
    struct identity_rule *rule = identity_rule_parse(text, &error);
    if (rule != NULL) {
        struct header header = {"id", input};
        struct record record = {
            .topic = "t", .key = input, .value = input, .headers = &header, .header_count = 1};
        struct identity first, again, moved;
        bool by_rule = identity_of(rule, &record, &first, &error);
        identity_of(rule, &record, &again, &error);
        record.offset++;
        identity_of(rule, &record, &moved, &error);
        INVARIANT(memcmp(&first, &again, sizeof first) == 0);
        /* A record that falls back to its position must never suppress another. */
        INVARIANT(by_rule || memcmp(&first, &moved, sizeof first) != 0);
        identity_rule_free(rule);
    }
    free(text);
    return 0;
}
