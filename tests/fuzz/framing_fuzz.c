/* Input: a line with the header __value_schema_id, empty for none, and then a record's value. */
#include "schema/framing.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    struct header header = {"__value_schema_id", take_line(&input)};
    struct record record = {
        .topic = "t", .value = input, .headers = &header, .header_count = header.value.size > 0};
    struct frame frame;
    struct error error;
    enum framing framing = frame_read(&record, PART_VALUE, &frame, &error);
    if (framing == FRAMING_PREFIX || framing == FRAMING_HEADER) {
        struct id_text id = id_format(frame.id);
        INVARIANT(id.text[strspn(id.text, "0123456789abcdef-")] == '\0');
        uint32_t path[FRAME_PATH_MAX];
        size_t length = 0;
        INVARIANT(frame_take_path(&frame, path, &length, &error) != 0 ||
                  (length > 0 && length <= FRAME_PATH_MAX));
        INVARIANT((const uint8_t *)frame.data.data + frame.data.size == data + size);
        INVARIANT(framing == FRAMING_PREFIX || frame.data.size == input.size);
    }
    free((void *)header.value.data);
    return 0;
}
