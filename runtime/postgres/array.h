/* Arrays as statement parameters, in Postgres's binary form, where nothing needs quoting. */
#ifndef WEIR_POSTGRES_ARRAY_H
#define WEIR_POSTGRES_ARRAY_H

#include "postgres/connection.h"

/* The server's own numbers for these types. */
enum element_type {
    ELEMENT_BYTEA = 17,
    ELEMENT_BIGINT = 20,
    ELEMENT_INTEGER = 23,
    ELEMENT_TEXT = 25,
    ELEMENT_UUID = 2950,
};

/* Starts as {.type = ...}. */
struct array {
    enum element_type type;
    uint32_t count;
    char *data;
    size_t size, capacity;
};

void array_add_bytes(struct array *array, const void *data, size_t size);
void array_add_number(struct array *array, int64_t number);
/* Invalid UTF-8, which would fail the whole statement, becomes '?'. */
void array_add_text(struct array *array, const char *text);

/* Makes the arrays the statement's next parameters. They must outlive its run. */
void arrays_bind(struct array *arrays, size_t count, struct statement *statement);
void arrays_free(struct array *arrays, size_t count);

#endif
