/* Finds the fields in Protobuf's binary form, and settles what the format leaves open: fields come
 * in any order and any number of times. No data is copied. */
#ifndef WEIR_SCHEMA_PROTOBUF_WIRE_H
#define WEIR_SCHEMA_PROTOBUF_WIRE_H

#include "schema/protobuf/model.h"

/* Of a message and those around it together. A packed list counts once. */
#define PB_PIECES_MAX 2000000

/* One appearance of a field: a string, a part of a message, or a run of numbers. */
struct pb_piece {
    const struct pb_field *field;
    uint32_t start, size;
};

/* Some of a reader's pieces, by index. */
struct pb_range {
    size_t first, end;
};

struct pb_reader {
    const uint8_t *data;
    struct pb_piece *pieces; /* a stack */
    size_t count, capacity;
    struct error *error;
};

/* The data is the range {0, 1}. The caller frees `pieces`. */
int pb_reader_start(struct pb_reader *reader, struct bytes data, struct error *error);

/* Reads the message that `parts` make up. Pushes its known fields in order of number, without those
 * that a later member of their oneof replaces. */
int pb_read(struct pb_reader *reader, const struct pb_message *type, struct pb_range parts,
            struct pb_range *fields);

static inline void pb_pop(struct pb_reader *reader, struct pb_range fields) {
    reader->count = fields.first;
}

/* Takes the pieces of `field` off the front of `fields`. There may be none. */
static inline struct pb_range pb_take(const struct pb_reader *reader, struct pb_range *fields,
                                      const struct pb_field *field) {
    size_t first = fields->first;
    while (fields->first < fields->end && reader->pieces[fields->first].field == field) {
        fields->first++;
    }
    return (struct pb_range){first, fields->first};
}

/* The last piece, which is the one that counts. Empty if there is none. */
static inline struct bytes pb_bytes(const struct pb_reader *reader, struct pb_range range) {
    if (range.first == range.end) {
        return (struct bytes){"", 0};
    }
    const struct pb_piece *piece = &reader->pieces[range.end - 1];
    return (struct bytes){reader->data + piece->start, piece->size};
}

static inline bool pb_is_text(enum pb_type type) {
    return type == PB_STRING || type == PB_BYTES;
}

/* Takes a number off the front: a signed one as an int64_t, and a real one as its bits. */
bool pb_take_number(struct bytes *run, enum pb_type type, uint64_t *number);

/* The value of a field that is not repeated, or 0. */
static inline uint64_t pb_number(const struct pb_reader *reader, struct pb_range range,
                                 enum pb_type type) {
    struct bytes run = pb_bytes(reader, range);
    uint64_t number;
    return pb_take_number(&run, type, &number) ? number : 0;
}

#endif
