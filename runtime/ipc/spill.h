/* The sparse part of a host's shared file, past what is mapped. It holds the payload of the request
 * under way, and the emits and records that are too big for their slots.
 *
 * The limit on file size counts offsets, not the pages in use, so all this is laid out below it. */
#ifndef WEIR_IPC_SPILL_H
#define WEIR_IPC_SPILL_H

#include <sys/types.h>

#include "base/list.h"

struct file_range {
    off_t offset;
    size_t size;
};

struct spill_area {
    struct file_range payload;
    struct file_range first_share; /* for one slot's emits; each other slot's follows */
    struct file_range overflow;    /* for emits that exceed their share, one slot's at a time */
    struct file_range records;
};

/* The least limit on file size that leaves room for a spill area. */
int64_t spill_least_limit(size_t mapped_size);
struct spill_area spill_plan(size_t mapped_size, uint32_t slot_count, int64_t file_limit);

bool spill_overflows(const struct spill_area *spill, size_t emits_size);
struct file_range spill_range_for_emits(const struct spill_area *spill, uint32_t slot, size_t size);

/* The place of one record. Those of a host are in one list, by offset. */
struct spilled_record {
    struct list link;
    struct file_range range;
};

/* Adds the record to the list, in the first gap that holds it. False if there is none at present.
 */
bool spill_place_record(const struct spill_area *spill, struct list *spilled_records,
                        struct spilled_record *place, size_t size);

/* Gives the range's pages back to the system. */
void spill_discard(int fd, struct file_range range);

#endif
