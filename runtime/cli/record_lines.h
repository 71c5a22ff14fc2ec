/* Reads records from JSON Lines. docs/handlers.md defines the format. */
#ifndef WEIR_CLI_RECORD_LINES_H
#define WEIR_CLI_RECORD_LINES_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"
#include "core/record.h"

/* Set `file` and `default_topic`, and zero the rest. */
struct record_lines {
    FILE *file;
    const char *default_topic;

    /* The last line read. The record lasts until the next is. */
    size_t number;
    struct record record;
    int32_t attempt;
    bool has_position; /* it gives the topic, the partition and the offset */

    char *text;
    size_t size, capacity;
    json_t *json;
    struct header *headers;
    unsigned char *decoded; /* the bytes of the line's base64 strings, one after another */
    size_t decoded_size;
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
