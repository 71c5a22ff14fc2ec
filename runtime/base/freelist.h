/* Keeps small blocks for their next use. Records come and go by the hundred, while malloc's quick
 * path holds seven of a size. A block must be given back with the size that it was taken with. For
 * one thread only. */
#ifndef WEIR_BASE_FREELIST_H
#define WEIR_BASE_FREELIST_H

#include <stddef.h>

void *freelist_take(size_t size) __attribute__((returns_nonnull));
void freelist_give(void *block, size_t size);

#endif
