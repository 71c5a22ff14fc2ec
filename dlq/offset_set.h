/* A set of offsets at one bit each, however they are scattered. It starts zeroed. */
#ifndef WEIR_DLQ_OFFSET_SET_H
#define WEIR_DLQ_OFFSET_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct offset_set {
    struct offset_block *blocks; /* ascending */
    size_t count;
};

/* Offsets are never negative. */
void offset_set_add(struct offset_set *set, int64_t offset);
bool offset_set_has(const struct offset_set *set, int64_t offset);
void offset_set_clear(struct offset_set *set);

#endif
