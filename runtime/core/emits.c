#include "core/emits.h"

#include <endian.h>
#include <string.h>

#include "base/alloc.h"

#define VERSION 1
#define COUNT_SIZE sizeof(uint32_t)
#define NULL_COUNT UINT32_MAX
#define TOPIC_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define OWN_PREFIX "weir."
#define EMIT_COST 256
#define HEADER_COST 64

static bool is_topic_name(const char *name) {
    size_t length = strspn(name, TOPIC_CHARACTERS);
    return length > 0 && length <= TOPIC_LENGTH_MAX && name[length] == '\0' &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool is_own_header(const char *name) {
    return strncmp(name, OWN_PREFIX, strlen(OWN_PREFIX)) == 0;
}

/* Names are not quoted, since a handler may have made them from a record's value. */
static int check_names(const struct emit *emit, struct error *error) {
    if (emit->topic == NULL || !is_topic_name(emit->topic)) {
        return error_set(error, "its topic is not a legal name; use 1 to %d of a-z A-Z 0-9 . _ -",
                         TOPIC_LENGTH_MAX);
    }
    for (size_t i = 0; i < emit->header_count; i++) {
        if (emit->headers[i].name == NULL) {
            return error_set(error, "its header %zu has no name; give it one", i + 1);
        }
        if (is_own_header(emit->headers[i].name)) {
            return error_set(
                error, "the name of its header %zu starts with `" OWN_PREFIX "`; choose another",
                i + 1);
        }
    }
    return 0;
}

static struct bytes text_field(const char *text) {
    return (struct bytes){text, strlen(text) + 1};
}

/* Capped, so that no sum of them overflows. */
static uint64_t field_size(struct bytes field) {
    return COUNT_SIZE + (field.data == NULL ? 0 : MIN(field.size, EMITS_SIZE_MAX));
}

static uint64_t measure(const struct emit *emit) {
    uint64_t size = field_size(text_field(emit->topic)) + field_size(emit->key) +
                    field_size(emit->value) + COUNT_SIZE;
    for (size_t i = 0; i < emit->header_count; i++) {
        size += field_size(text_field(emit->headers[i].name)) + field_size(emit->headers[i].value);
    }
    return size;
}

static void put(struct emits_builder *builder, const void *data, size_t size) {
    memcpy(builder->data + builder->size, data, size);
    builder->size += size;
}

static void put_count(struct emits_builder *builder, size_t count) {
    put(builder, &(uint32_t){htobe32((uint32_t)count)}, COUNT_SIZE);
}

static void put_field(struct emits_builder *builder, struct bytes field) {
    put_count(builder, field.data == NULL ? NULL_COUNT : field.size);
    if (field.data != NULL) {
        put(builder, field.data, field.size);
    }
}

int emits_add(struct emits_builder *builder, const struct emit *emit, struct error *error) {
    if (check_names(emit, error) != 0) {
        return -1;
    }
    uint64_t size = MAX(builder->size, 1) + measure(emit);
    if (size > EMITS_SIZE_MAX) {
        return error_set(error, "one record may emit %zuMB in all; emit fewer or smaller records",
                         EMITS_SIZE_MAX >> 20);
    }
    if (size > builder->capacity) {
        builder->capacity = MAX((size_t)size, MIN(2 * builder->capacity, EMITS_SIZE_MAX));
        builder->data = xreallocarray(builder->data, builder->capacity, 1);
    }
    if (builder->size == 0) {
        put(builder, &(unsigned char){VERSION}, 1);
    }
    put_field(builder, text_field(emit->topic));
    put_field(builder, emit->key);
    put_field(builder, emit->value);
    put_count(builder, emit->header_count);
    for (size_t i = 0; i < emit->header_count; i++) {
        put_field(builder, text_field(emit->headers[i].name));
        put_field(builder, emit->headers[i].value);
    }
    return 0;
}

void emits_assign(struct emits_builder *builder, struct bytes emits) {
    emits_free(builder);
    if (emits.size > 0) {
        *builder = (struct emits_builder){.data = xmalloc(emits.size), .capacity = emits.size};
        put(builder, emits.data, emits.size);
    }
}

struct bytes emits_bytes(const struct emits_builder *builder) {
    return (struct bytes){builder->data, builder->size};
}

void emits_free(struct emits_builder *builder) {
    free(builder->data);
    *builder = (struct emits_builder){0};
}

/* NULL if so many bytes are not left. */
static const void *take(struct emits_reader *reader, size_t size) {
    if (size > reader->left) {
        return NULL;
    }
    const void *data = reader->next;
    reader->next += size;
    reader->left -= size;
    return data;
}

static bool take_count(struct emits_reader *reader, size_t *count) {
    uint32_t stored;
    const void *data = take(reader, sizeof stored);
    if (data == NULL) {
        return false;
    }
    memcpy(&stored, data, sizeof stored);
    *count = be32toh(stored);
    return true;
}

static bool take_field(struct emits_reader *reader, struct bytes *field) {
    size_t size;
    if (!take_count(reader, &size)) {
        return false;
    }
    *field = size == NULL_COUNT ? (struct bytes){0} : (struct bytes){take(reader, size), size};
    return size == NULL_COUNT || field->data != NULL;
}

static bool take_text(struct emits_reader *reader, const char **text) {
    struct bytes field;
    if (!take_field(reader, &field) || field.size == 0) {
        return false;
    }
    *text = field.data;
    return strnlen(*text, field.size) == field.size - 1;
}

static bool take_emit(struct emits_reader *reader, struct emit *emit) {
    if (!take_text(reader, &emit->topic) || !is_topic_name(emit->topic) ||
        !take_field(reader, &emit->key) || !take_field(reader, &emit->value) ||
        !take_count(reader, &emit->header_count) ||
        emit->header_count > reader->left / (2 * COUNT_SIZE)) {
        return false;
    }
    if (emit->header_count > reader->header_capacity) {
        reader->header_capacity = emit->header_count;
        reader->headers = xreallocarray(reader->headers, emit->header_count, sizeof(struct header));
    }
    emit->headers = reader->headers;
    for (size_t i = 0; i < emit->header_count; i++) {
        struct header *header = &reader->headers[i];
        if (!take_text(reader, &header->name) || is_own_header(header->name) ||
            !take_field(reader, &header->value)) {
            return false;
        }
    }
    return true;
}

bool emits_valid(struct bytes emits) {
    struct emits_reader reader;
    struct emit emit;
    emits_open(&reader, emits);
    bool valid = emits.size == 0 || (reader.left > 0 && emits.size <= EMITS_SIZE_MAX);
    while (valid && reader.left > 0) {
        valid = take_emit(&reader, &emit);
    }
    emits_close(&reader);
    return valid;
}

int64_t emits_cost(struct bytes emits) {
    size_t cost = emits.size;
    struct emits_reader reader;
    emits_open(&reader, emits);
    for (struct emit emit; emits_next(&reader, &emit);) {
        cost += EMIT_COST + emit.header_count * HEADER_COST;
    }
    emits_close(&reader);
    return (int64_t)cost;
}

void emits_open(struct emits_reader *reader, struct bytes emits) {
    const unsigned char *data = emits.data;
    *reader = (struct emits_reader){0};
    if (emits.size > 0 && data[0] == VERSION) {
        reader->next = data + 1;
        reader->left = emits.size - 1;
    }
}

bool emits_next(struct emits_reader *reader, struct emit *emit) {
    if (take_emit(reader, emit)) {
        return true;
    }
    reader->left = 0;
    return false;
}

void emits_close(struct emits_reader *reader) {
    free(reader->headers);
    *reader = (struct emits_reader){0};
}
