/* How much a lane may hold, and how its partitions share that.
 *
 * Half of each limit is reserved in equal parts, so that no partition can starve another. The
 * other half is lent to whoever needs it. A partition that holds nothing may always take one
 * record, so that a record of any size gets through. */
#ifndef WEIR_CORE_BUFFER_H
#define WEIR_CORE_BUFFER_H

#include <stdbool.h>
#include <stdint.h>

struct load {
    int64_t records;
    int64_t bytes;
};

struct buffer {
    struct load limit;
    struct load reserve; /* of each partition */
    struct load used;
    struct load lent; /* what all partitions hold beyond their reserves */
};

/* Starts the accounts afresh for a new number of partitions; buffer_enter then enters each. */
void buffer_divide(struct buffer *buffer, int64_t partitions);
void buffer_enter(struct buffer *buffer, struct load share);

/* A partition's share gains (sign 1) or loses (sign -1) a record. */
void buffer_count(struct buffer *buffer, struct load *share, int sign, int64_t bytes);
bool buffer_has_room(const struct buffer *buffer, struct load share);
/* Whether it would still, with that much more in the share. */
bool buffer_has_room_after(const struct buffer *buffer, struct load share, struct load more);

/* Whether records that cannot run take so much of a partition's reserve that the rest suffer. */
bool buffer_is_crowded(const struct buffer *buffer, struct load stuck);

static inline void load_add(struct load *load, int sign, struct load amount) {
    load->records += sign * amount.records;
    load->bytes += sign * amount.bytes;
}

#endif
