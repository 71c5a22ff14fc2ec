/* The records that a handler emitted for one record, as bytes. They travel from a host to the lane,
 * and are kept in Postgres beside the dedup row, so this is a stored format:
 *
 *     emits  = nothing | version emit+
 *     emit   = text field field count (text field)*     topic, key, value, headers
 *     field  = count and that many bytes | ff ff ff ff  the latter is null
 *     text   = a field that ends in its only NUL
 *
 * The version is one byte, 1. A count is 32 bits, the most significant byte first. */
#ifndef WEIR_CORE_EMITS_H
#define WEIR_CORE_EMITS_H

#include <stdbool.h>

#include "base/error.h"
#include "core/record.h"

#define EMITS_SIZE_MAX ((size_t)16 * 1024 * 1024)

struct emit {
    const char *topic;
    struct bytes key, value;
    const struct header *headers;
    size_t header_count;
};

/* Starts zeroed. */
struct emits_builder {
    unsigned char *data;
    size_t size, capacity;
};

/* Refuses, and adds nothing of, a record with an illegal topic name or a header that is weir's, and
 * one that would take the whole past EMITS_SIZE_MAX. */
int emits_add(struct emits_builder *builder, const struct emit *emit, struct error *error);
/* Makes the builder hold a copy of valid emits, in place of its own. */
void emits_assign(struct emits_builder *builder, struct bytes emits);
/* Null if nothing was added. It lasts until the builder changes. */
struct bytes emits_bytes(const struct emits_builder *builder);
/* Leaves the builder empty, and fit for use. */
void emits_free(struct emits_builder *builder);

/* Whether a builder could have made these bytes. Null and empty are valid, and hold no record. */
bool emits_valid(struct bytes emits);

/* The memory that they take while they are being written: their bytes, and the producer's
 * bookkeeping for each record and header, which dwarfs a small one. */
int64_t emits_cost(struct bytes emits);

struct emits_reader {
    const unsigned char *next;
    size_t left;
    struct header *headers;
    size_t header_capacity;
};

void emits_open(struct emits_reader *reader, struct bytes emits);
/* False at the end, or where the bytes stop being valid. The emit points into the bytes, but for
 * its array of headers, which lasts until the next call. */
bool emits_next(struct emits_reader *reader, struct emit *emit);
void emits_close(struct emits_reader *reader);

#endif
