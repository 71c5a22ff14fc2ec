/* The member "decoded" of `weir dlq list --json`. It is written as text, since Jansson would round
 * or refuse some numbers. */
#include <stdlib.h>

#include "cli/dlq.h"
#include "cli/output.h"
#include "schema/schemas.h"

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
        json_add_as_ascii(members, (struct bytes){json.data, json.size});
    } else if (decoding != DECODING_PLAIN) {
        builder_add_text(members, "_error\":");
        json_add_dumped(members, json_clean_string(error.text), 0, 0);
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
    json_add_dumped(&start, line, 0, strlen("}"));
    printf("%s,\"decoded\":{%s}}\n", builder_text(&start), builder_text(&members));
    free(start.data);
    free(members.data);
}
