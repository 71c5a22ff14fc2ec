#include "base/heap.h"

#include "base/alloc.h"

static void place(struct heap *heap, uint32_t slot, struct heap_node *node) {
    heap->nodes[slot] = node;
    node->slot = slot;
}

/* Moves the hole at `slot` up or down to where the node belongs, and puts it there. */
static void settle(struct heap *heap, uint32_t slot, struct heap_node *node) {
    struct heap_node **nodes = heap->nodes;
    while (slot > 0 && node->key < nodes[(slot - 1) / 2]->key) {
        place(heap, slot, nodes[(slot - 1) / 2]);
        slot = (slot - 1) / 2;
    }
    for (uint32_t child; (child = 2 * slot + 1) < heap->count; slot = child) {
        if (child + 1 < heap->count && nodes[child + 1]->key < nodes[child]->key) {
            child++;
        }
        if (nodes[child]->key >= node->key) {
            break;
        }
        place(heap, slot, nodes[child]);
    }
    place(heap, slot, node);
}

void heap_add(struct heap *heap, struct heap_node *node, int64_t key) {
    if (heap->count == heap->capacity) {
        heap->capacity = MAX(64, 2 * heap->capacity);
        heap->nodes = xreallocarray(heap->nodes, heap->capacity, sizeof(struct heap_node *));
    }
    node->key = key;
    settle(heap, heap->count++, node);
}

void heap_remove(struct heap *heap, struct heap_node *node) {
    struct heap_node *last = heap->nodes[--heap->count];
    if (last != node) {
        settle(heap, node->slot, last);
    }
}

void heap_free(struct heap *heap) {
    free(heap->nodes);
    *heap = (struct heap){0};
}
