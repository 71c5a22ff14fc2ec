/* Input: the size of a FileDescriptorProto in two bytes, low one first, then that, and then data.
 * The data is read as each of the first few messages. */
#include <jansson.h>

#include "schema/decoder.h"
#include "tests/fuzz/fuzz.h"

#define MESSAGES 3

static size_t depth_of(json_t *value) {
    size_t deepest = 0, index;
    const char *name;
    json_t *inner;
    json_array_foreach (value, index, inner) {
        size_t depth = depth_of(inner);
        deepest = MAX(deepest, depth);
    }
    json_object_foreach (value, name, inner) {
        size_t depth = depth_of(inner);
        deepest = MAX(deepest, depth);
    }
    return deepest + (json_is_array(value) || json_is_object(value));
}

static void check_json(const struct builder *json) {
    json_error_t error;
    json_t *value = json_loadb(json->data, json->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    /* A map may have such a key, and JSON too. */
    INVARIANT(value != NULL || json_error_code(&error) == json_error_null_byte_in_key);
    INVARIANT(json->size <= DECODED_SIZE_MAX && depth_of(value) <= DECODED_DEPTH_MAX);
    json_decref(value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) {
        return 0;
    }
    size_t schema_size = MIN((size_t)(data[0] | data[1] << 8), size - 2);
    struct schema_source source = {"", {data + 2, schema_size}};
    struct bytes message = {data + 2 + schema_size, size - 2 - schema_size};
    struct error error;
    const struct decoder *decoder = protobuf_decoder(&error);
    INVARIANT(decoder != NULL);
    void *schema = decoder->compile(&source, 1, &error);
    if (schema == NULL) {
        return 0;
    }
    for (uint32_t index = 0; index < MESSAGES; index++) {
        struct builder json = {0};
        if (decoder->decode(schema, &index, 1, message, &json, &error) == 0) {
            check_json(&json);
        }
        free(json.data);
    }
    decoder->free(schema);
    return 0;
}
