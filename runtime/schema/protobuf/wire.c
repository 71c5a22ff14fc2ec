#include "schema/protobuf/wire.h"

#include <endian.h>

#include "base/alloc.h"

#define USUAL_PIECES 60

enum wire_type {
    WIRE_VARINT,
    WIRE_8_BYTES,
    WIRE_SIZED,
    WIRE_GROUP_START,
    WIRE_GROUP_END,
    WIRE_4_BYTES,
};

static const uint8_t wire_types[PB_SINT64 + 1] = {
    [PB_DOUBLE] = WIRE_8_BYTES, [PB_FIXED64] = WIRE_8_BYTES, [PB_SFIXED64] = WIRE_8_BYTES,
    [PB_FLOAT] = WIRE_4_BYTES,  [PB_FIXED32] = WIRE_4_BYTES, [PB_SFIXED32] = WIRE_4_BYTES,
    [PB_STRING] = WIRE_SIZED,   [PB_BYTES] = WIRE_SIZED,     [PB_MESSAGE] = WIRE_SIZED,
    [PB_GROUP] = WIRE_SIZED,
};

struct wire_field {
    uint32_t number;
    enum wire_type type;
    struct bytes content;
};

static inline bool take(struct bytes *rest, uint64_t size, struct bytes *taken) {
    if (size > rest->size) {
        return false;
    }
    *taken = (struct bytes){rest->data, size};
    *rest = (struct bytes){(const char *)rest->data + size, rest->size - size};
    return true;
}

static inline bool take_varint(struct bytes *rest, uint64_t *number) {
    const uint8_t *bytes = rest->data;
    *number = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        *number |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
        if (bytes[i] < 0x80) {
            *rest = (struct bytes){bytes + i + 1, rest->size - i - 1};
            return true;
        }
    }
    return false;
}

bool pb_take_number(struct bytes *run, enum pb_type type, uint64_t *number) {
    uint64_t raw = 0;
    if (wire_types[type] != WIRE_VARINT) {
        struct bytes fixed;
        if (!take(run, wire_types[type] == WIRE_8_BYTES ? 8 : 4, &fixed)) {
            return false;
        }
        memcpy(&raw, fixed.data, fixed.size);
        raw = le64toh(raw);
    } else if (!take_varint(run, &raw)) {
        return false;
    }
    switch (type) {
    case PB_INT32:
    case PB_SFIXED32:
    case PB_ENUM:
        *number = (uint64_t)(int32_t)raw;
        break;
    case PB_UINT32:
        *number = (uint32_t)raw;
        break;
    case PB_SINT32:
        *number = ((uint32_t)raw >> 1) ^ -(raw & 1);
        break;
    case PB_SINT64:
        *number = (raw >> 1) ^ -(raw & 1);
        break;
    case PB_BOOL:
        *number = raw != 0;
        break;
    default:
        *number = raw;
    }
    return true;
}

/* A group's start and end come as fields of their own. */
static inline bool take_field(struct bytes *rest, struct wire_field *field) {
    uint64_t tag, value;
    if (!take_varint(rest, &tag) || tag > UINT32_MAX || tag >> 3 == 0) {
        return false;
    }
    *field = (struct wire_field){(uint32_t)(tag >> 3), (enum wire_type)(tag & 7), *rest};
    switch (field->type) {
    case WIRE_VARINT:
        if (!take_varint(rest, &value)) {
            return false;
        }
        field->content.size -= rest->size;
        return true;
    case WIRE_8_BYTES:
        return take(rest, 8, &field->content);
    case WIRE_4_BYTES:
        return take(rest, 4, &field->content);
    case WIRE_SIZED:
        return take_varint(rest, &value) && take(rest, value, &field->content);
    case WIRE_GROUP_START:
    case WIRE_GROUP_END:
        return true;
    }
    return false;
}

static int malformed(struct pb_reader *reader, const struct pb_message *type, const void *at) {
    return error_set(reader->error, "the data is no valid %s at byte %td", type->full_name,
                     (const uint8_t *)at - reader->data);
}

/* Takes what lies between the start of a group and its end. */
static int take_group(struct pb_reader *reader, const struct pb_message *type, struct bytes *rest,
                      struct wire_field *group) {
    uint32_t open[DECODED_DEPTH_MAX];
    open[0] = group->number;
    for (size_t depth = 1; depth > 0;) {
        struct bytes before = *rest;
        struct wire_field field;
        if (!take_field(rest, &field) ||
            (field.type == WIRE_GROUP_END && open[--depth] != field.number)) {
            return malformed(reader, type, before.data);
        }
        if (depth == 0) {
            group->content.size -= before.size;
        } else if (field.type == WIRE_GROUP_START) {
            if (depth == DECODED_DEPTH_MAX) {
                return error_set(reader->error, "the data is nested deeper than the limit of %d",
                                 DECODED_DEPTH_MAX);
            }
            open[depth++] = field.number;
        }
    }
    return 0;
}

static int compare_number(const void *number, const void *field) {
    uint32_t a = *(const uint32_t *)number, b = ((const struct pb_field *)field)->number;
    return (a > b) - (a < b);
}

static const struct pb_field *find_field(const struct pb_message *type, uint32_t number) {
    if (type->field_count == 0) {
        return NULL;
    }
    if (number <= type->field_count && type->fields[number - 1].number == number) {
        return &type->fields[number - 1];
    }
    return bsearch(&number, type->fields, type->field_count, sizeof *type->fields, compare_number);
}

/* Any list of numbers may be packed, and since editions any message may be a group. */
static bool fits(const struct pb_field *field, enum wire_type type) {
    return type == wire_types[field->type] || (type == WIRE_SIZED && field->repeated) ||
           (type == WIRE_GROUP_START && field->message != NULL);
}

static inline int push(struct pb_reader *reader, const struct pb_field *field,
                       struct bytes content) {
    if (reader->count == reader->capacity) {
        if (reader->count == PB_PIECES_MAX) {
            return error_set(reader->error,
                             "a message has more fields and items than the limit "
                             "of %d",
                             PB_PIECES_MAX);
        }
        reader->capacity = MIN(MAX(2 * reader->capacity, USUAL_PIECES), PB_PIECES_MAX);
        reader->pieces = xreallocarray(reader->pieces, reader->capacity, sizeof *reader->pieces);
    }
    reader->pieces[reader->count++] = (struct pb_piece){
        field, (uint32_t)((const uint8_t *)content.data - reader->data), (uint32_t)content.size};
    return 0;
}

int pb_reader_start(struct pb_reader *reader, struct bytes data, struct error *error) {
    data.data = data.data != NULL ? data.data : "";
    *reader = (struct pb_reader){.data = data.data, .error = error};
    if (data.size > INT32_MAX) {
        return error_set(error, "the data is larger than Protobuf's limit of 2 GiB");
    }
    return push(reader, NULL, data);
}

static int compare_starts(const struct pb_piece *a, const struct pb_piece *b) {
    return (a->start > b->start) - (a->start < b->start);
}

static int compare_fields(const void *left, const void *right) {
    const struct pb_piece *a = left, *b = right;
    return a->field == b->field ? compare_starts(a, b) : a->field < b->field ? -1 : 1;
}

static int compare_oneofs_latest_first(const void *left, const void *right) {
    const struct pb_piece *a = left, *b = right;
    if (a->field->oneof == b->field->oneof) {
        return compare_starts(b, a);
    }
    return a->field->oneof < b->field->oneof ? -1 : 1;
}

/* Of each oneof, keeps the last member from where it took over. Returns the new count. */
static size_t drop_replaced(struct pb_piece *pieces, size_t count) {
    qsort(pieces, count, sizeof *pieces, compare_oneofs_latest_first);
    size_t kept = 0;
    const struct pb_field *previous = NULL;
    bool replaced = false;
    for (size_t i = 0; i < count; i++) {
        const struct pb_field *field = pieces[i].field;
        replaced = previous != NULL && field->oneof != 0 && field->oneof == previous->oneof &&
                   (replaced || field != previous);
        previous = field;
        if (!replaced) {
            pieces[kept++] = pieces[i];
        }
    }
    return kept;
}

int pb_read(struct pb_reader *reader, const struct pb_message *type, struct pb_range parts,
            struct pb_range *fields) {
    size_t first = reader->count;
    uint64_t oneofs_seen = 0;
    uint32_t last_number = 0;
    bool in_order = true, oneof_again = false;
    for (size_t i = parts.first; i < parts.end; i++) {
        struct bytes rest = pb_bytes(reader, (struct pb_range){i, i + 1});
        while (rest.size > 0) {
            const void *start = rest.data;
            struct wire_field found;
            if (!take_field(&rest, &found) || found.type == WIRE_GROUP_END) {
                return malformed(reader, type, start);
            }
            if (found.type == WIRE_GROUP_START && take_group(reader, type, &rest, &found) != 0) {
                return -1;
            }
            const struct pb_field *field = find_field(type, found.number);
            if (field == NULL || !fits(field, found.type)) {
                continue;
            }
            if (push(reader, field, found.content) != 0) {
                return -1;
            }
            in_order &= found.number >= last_number;
            last_number = found.number;
            uint64_t oneof = (uint64_t)(field->oneof != 0) << field->oneof % 64;
            oneof_again |= (oneofs_seen & oneof) != 0;
            oneofs_seen |= oneof;
        }
    }
    if (oneof_again) {
        reader->count = first + drop_replaced(reader->pieces + first, reader->count - first);
    }
    if (oneof_again || !in_order) {
        qsort(reader->pieces + first, reader->count - first, sizeof *reader->pieces,
              compare_fields);
    }
    *fields = (struct pb_range){first, reader->count};
    return 0;
}
