/* Input: three lines, each a JSON pointer, and then a text. */
#include "base/json_search.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    struct json_pointers pointers = {0};
    for (int i = 0; i < 3; i++) {
        char *pointer = take_text(&input);
        json_pointers_add(&pointers, pointer, &(struct error){0});
        free(pointer);
    }
    const char *text = input.data;
    struct json_findings findings, without_pointers;
    json_search(&pointers, text, input.size, &findings);
    json_search(&(struct json_pointers){0}, text, input.size, &without_pointers);
    INVARIANT(findings.is_json == without_pointers.is_json);
    for (size_t i = 0; findings.is_json && i < pointers.count; i++) {
        struct json_span span = findings.spans[i];
        struct raw_json json;
        INVARIANT((size_t)span.start + span.size <= input.size);
        INVARIANT(span.size == 0 || (raw_json_read(&json, text + span.start, span.size) &&
                                     raw_json_size(json) == span.size));
    }
    json_pointers_clear(&pointers);
    return 0;
}
