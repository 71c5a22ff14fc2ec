/* The member "decoded" of `weir dlq list --json`. It is written as text, since Jansson would round
 * or refuse some numbers. */
#include <stdlib.h>

#include "base/invariant.h"
#include "cli/dlq.h"
#include "cli/output.h"
#include "schema/schemas.h"

/* Takes over the JSON. */
static void add_dumped(struct builder *out, json_t *json, size_t trimmed_start,
                       size_t trimmed_end) {
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    INVARIANT(text != NULL);
    builder_add(out, text + trimmed_start, strlen(text) - trimmed_start - trimmed_end);
    free(text);
    json_decref(json);
}

/* On one line and in ASCII, as print_json does. Control characters lie only between tokens, and
 * characters above ASCII only in strings. */
static void add_as_ascii(struct builder *out, const struct builder *json) {
    const unsigned char *bytes = (const unsigned char *)json->data;
    for (size_t i = 0, end = 0; i < json->size; i = MAX(end, i + 1)) {
        for (end = i; end < json->size && bytes[end] >= 0x80;) {
            end++;
        }
        if (end > i) {
            add_dumped(out, json_stringn(json->data + i, end - i), 1, 1);
        } else if (bytes[i] >= ' ') {
            builder_add(out, bytes + i, 1);
        }
    }
}

static void add_part(struct builder *members, struct schemas *schemas, const struct record *record,
                     enum record_part part) {
    struct builder json = {0};
    struct error error;
    enum decoding decoding = schemas_decode_waiting(schemas, record, part, &json, &error);
    if (decoding != DECODING_PLAIN) {
        builder_add_text(members, members->size > 0 ? "," : "");
        builder_add_text(members, part == PART_KEY ? "\"key" : "\"value");
    }
    if (decoding == DECODING_DONE) {
        builder_add_text(members, "\":");
        add_as_ascii(members, &json);
    } else if (decoding != DECODING_PLAIN) {
        builder_add_text(members, "_error\":");
        add_dumped(members, json_clean_string(error.text), 0, 0);
    }
    free(json.data);
}

void dlq_print_decoded(json_t *line, struct schemas *schemas, const struct record *record) {
    struct builder members = {0}, start = {0};
    if (schemas != NULL) {
        add_part(&members, schemas, record, PART_KEY);
        add_part(&members, schemas, record, PART_VALUE);
    }
    if (members.size == 0) {
        print_json(line);
        return;
    }
    add_dumped(&start, line, 0, strlen("}"));
    printf("%s,\"decoded\":{%s}}\n", builder_text(&start), builder_text(&members));
    free(start.data);
    free(members.data);
}
