/* Bytes that grow at the end. A zeroed builder is empty, and its owner frees `data`. */
#ifndef WEIR_BASE_BUILDER_H
#define WEIR_BASE_BUILDER_H

#include <string.h>

#include "base/util.h"

struct builder {
    char *data;
    size_t size, capacity;
};

void builder_grow(struct builder *builder, size_t more);

/* The end, with room for `more` bytes and a NUL. Add to `size` what you write there. */
static inline char *builder_room(struct builder *builder, size_t more) {
    if (builder->capacity - builder->size <= more) {
        builder_grow(builder, more);
    }
    return builder->data + builder->size;
}

static inline void builder_add(struct builder *builder, const void *data, size_t size) {
    char *end = builder_room(builder, size);
    if (size > 0) {
        memcpy(end, data, size);
    }
    builder->size += size;
}

static inline void builder_add_text(struct builder *builder, const char *text) {
    builder_add(builder, text, strlen(text));
}

void builder_add_number(struct builder *builder, int64_t number);

/* Puts a NUL after the bytes, and returns them. */
static inline char *builder_text(struct builder *builder) {
    *builder_room(builder, 0) = '\0';
    return builder->data;
}

#endif
