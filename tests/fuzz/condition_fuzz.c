/* Input: two lines, each a route's `when`, and then a record's key, value and header `h`. */
#include "core/reachability.h"
#include "tests/fuzz/fuzz.h"

static bool add_route(struct classifier *classifier, struct bytes *input) {
    char *when = take_text(input);
    bool is_valid = classifier_add_route(classifier, "r", when, false, &(struct error){0}) == 0;
    free(when);
    return is_valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    struct classifier *classifier = classifier_new();
    struct error error;
    bool is_first_valid = add_route(classifier, &input);
    if (is_first_valid && add_route(classifier, &input)) {
        classifier_add_route(classifier, "default", NULL, false, &error);
        struct header header = {"h", input};
        struct record record = {
            .topic = "t", .key = input, .value = input, .headers = &header, .header_count = 1};
        struct field_reader reader;
        field_reader_open(&reader, &classifier->fields, &record);
        size_t route = classify_route(classifier, &reader);
        field_reader_close(&reader);
        for (size_t i = 0; i < 2; i++) {
            INVARIANT(route_is_reachable(classifier, i, NULL, &error) || route != i);
        }
    }
    classifier_free(classifier);
    return 0;
}
