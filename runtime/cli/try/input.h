/* Records from JSON Lines, in weir's form, kcat's or rpk's. docs/handlers.md defines the format. */
#ifndef WEIR_CLI_TRY_INPUT_H
#define WEIR_CLI_TRY_INPUT_H

#include <stdio.h>

#include "base/error.h"
#include "base/raw_json.h"
#include "core/record.h"

/* One record from one JSON object. Start with it zeroed. */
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

/* Set `file` and `default_topic`, and zero the rest. */
struct record_lines {
    FILE *file;
    const char *default_topic;

    /* The last record read, and the line that it starts on. It lasts until the next is read. */
    size_t number;
    struct record_json parsed;

    size_t count; /* of the lines read */
    char *text;
    size_t size, capacity;
};

enum line_result {
    LINE_RECORD,
    LINE_BAD,    /* later lines can still be read */
    LINE_BROKEN, /* they cannot */
    LINE_END,
};

enum line_result record_lines_next(struct record_lines *lines, struct error *error);
/* Leaves the file open. */
void record_lines_free(struct record_lines *lines);

#endif
