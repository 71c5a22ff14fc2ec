/* An intrusive binary heap, lowest key first. It starts zeroed. */
#ifndef WEIR_BASE_HEAP_H
#define WEIR_BASE_HEAP_H

#include "base/util.h"

struct heap_node {
    int64_t key;
    uint32_t slot;
};

struct heap {
    struct heap_node **nodes;
    uint32_t count, capacity;
};

void heap_add(struct heap *heap, struct heap_node *node, int64_t key);
void heap_remove(struct heap *heap, struct heap_node *node);
void heap_free(struct heap *heap);

/* NEVER if it is empty. */
static inline int64_t heap_lowest(const struct heap *heap) {
    return heap->count > 0 ? heap->nodes[0]->key : NEVER;
}

#endif
