/* One record from one JSON object, in weir's form, kcat's or rpk's. docs/handlers.md defines it. */
#ifndef WEIR_CLI_TRY_RECORD_JSON_H
#define WEIR_CLI_TRY_RECORD_JSON_H

#include "base/error.h"
#include "base/raw_json.h"
#include "core/record.h"

/* Start with it zeroed. */
struct record_json {
    struct record record;
    int32_t attempt;
    bool has_position; /* it gives the topic, the partition and the offset */

    struct header *headers;
    size_t header_capacity;
    char *strings; /* their bytes, one after another */
    size_t strings_size;
};

/* The topic and offset are for a record that gives none. The record lasts until the next is read,
 * and points into `json`. */
int record_json_read(struct record_json *parsed, struct raw_json json, const char *topic,
                     int64_t offset, struct error *error);
void record_json_free(struct record_json *parsed);

#endif
