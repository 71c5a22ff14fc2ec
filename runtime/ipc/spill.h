/* The sparse part of a host's shared file, past what is mapped. It holds the mail of the request
 * under way, emits that are too big for their reply, and records that are too big for their order.
 *
 * The limit on file size counts offsets, not the pages in use, so all this is laid out below it. */
#ifndef WEIR_IPC_SPILL_H
#define WEIR_IPC_SPILL_H

#include <sys/types.h>

#include "base/list.h"

struct extent {
    off_t offset;
    size_t size;
};

struct extents {
    struct extent mail;
    struct extent first_share; /* for one slot's emits; each other slot's follows */
    struct extent overflow;    /* for emits that exceed their share, one slot's at a time */
    struct extent records;
};

/* The least limit on file size that leaves room for them. */
int64_t extents_least_limit(size_t mapped_size);
struct extents extents_plan(size_t mapped_size, uint32_t slot_count, int64_t file_limit);

bool extents_overflow(const struct extents *extents, size_t emits_size);
struct extent extents_for_emits(const struct extents *extents, uint32_t slot, size_t size);

/* The place of one record. Those of a host are in one list, by offset. */
struct berth {
    struct list link;
    struct extent extent;
};

/* Adds the berth to the list, in the first gap that holds it. False if there is none at present. */
bool extents_find_berth(const struct extents *extents, struct list *berths, struct berth *berth,
                        size_t size);

/* Gives its pages back to the system. */
void extent_discard(int fd, struct extent extent);

#endif
