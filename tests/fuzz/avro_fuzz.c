/* Input: a line with a schema that the next may refer to, a line with the schema, and then data. */
#include "base/raw_json.h"
#include "base/text.h"
#include "schema/decoder.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    struct schema_source sources[] = {{.name = "reference"}, {.name = ""}};
    sources[0].text = take_line(&input);
    sources[1].text = take_line(&input);
    struct error error;
    void *schema = avro_decoder.compile(sources, COUNT_OF(sources), &error);
    free((void *)sources[0].text.data);
    free((void *)sources[1].text.data);
    if (schema == NULL) {
        return 0;
    }
    struct builder json = {0};
    if (avro_decoder.decode(schema, NULL, 0, input, &json, &error) == 0) {
        INVARIANT(raw_json_read(&(struct raw_json){0}, json.data, json.size));
        INVARIANT(text_is_utf8(json.data, json.size));
    }
    free(json.data);
    avro_decoder.free(schema);
    return 0;
}
