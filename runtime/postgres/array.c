#include "postgres/array.h"

#include <endian.h>
#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/text.h"

/* Dimensions, whether there are nulls, element type, length and lower bound. */
#define HEADER_SIZE (5 * sizeof(uint32_t))
#define LENGTH_SIZE sizeof(uint32_t)

/* Returns where the bytes of the next element go. */
static char *make_room(struct array *array, size_t size) {
    array->size = MAX(array->size, HEADER_SIZE);
    size_t needed = array->size + LENGTH_SIZE + size;
    if (needed > array->capacity) {
        array->capacity = 2 * needed;
        array->data = xreallocarray(array->data, array->capacity, 1);
    }
    return array->data + array->size + LENGTH_SIZE;
}

static void end_element(struct array *array, size_t size) {
    uint32_t length = htobe32((uint32_t)size);
    memcpy(array->data + array->size, &length, LENGTH_SIZE);
    array->size += LENGTH_SIZE + size;
    array->count++;
}

void array_add_bytes(struct array *array, const void *data, size_t size) {
    memcpy(make_room(array, size), data, size);
    end_element(array, size);
}

void array_add_number(struct array *array, int64_t number) {
    uint64_t wide = htobe64((uint64_t)number);
    size_t size = array->type == ELEMENT_BIGINT ? sizeof(int64_t) : sizeof(int32_t);
    array_add_bytes(array, (const char *)&wide + sizeof wide - size, size);
}

void array_add_text(struct array *array, const char *text) {
    size_t size = strlen(text) + 1;
    end_element(array, text_clean(make_room(array, size), size, text));
}

void arrays_bind(struct array *arrays, size_t count, struct statement *statement) {
    size_t next = 0;
    while (statement->values[next] != NULL) {
        next++;
    }
    INVARIANT(next + count <= POSTGRES_MAX_PARAMETERS);
    for (struct array *array = arrays; array < arrays + count; array++, next++) {
        const uint32_t header[] = {htobe32(1), 0, htobe32(array->type), htobe32(array->count),
                                   htobe32(1)};
        make_room(array, 0);
        memcpy(array->data, header, HEADER_SIZE);
        statement->values[next] = array->data;
        statement->sizes[next] = (int)array->size;
    }
}

void arrays_free(struct array *arrays, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(arrays[i].data);
    }
}
