/* Reads records from JSON Lines. docs/handlers.md defines the format. */
#ifndef WEIR_CLI_TRY_RECORD_LINES_H
#define WEIR_CLI_TRY_RECORD_LINES_H

#include <stdio.h>

#include "cli/try/record_json.h"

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
