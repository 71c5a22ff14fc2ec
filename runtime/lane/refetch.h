/* Turns stubs into tasks again: when they are nearly due, their key is free, and their flow has
 * worked off half of what it had. One request is under way at a time, for any number of partitions.
 */
#ifndef WEIR_LANE_REFETCH_H
#define WEIR_LANE_REFETCH_H

#include "lane/owned.h"

/* Set the first, and zero the rest. */
struct refetcher {
    struct owned_set *partitions;
    bool is_asking;
    int64_t next_at_ms; /* after a failure */
    char *problem;
};

void refetch_turn(struct refetcher *refetcher);
void refetch_take_record(struct refetcher *refetcher, const struct topic_partition *name,
                         int64_t offset, struct arrival *arrival);
void refetch_note_end(struct refetcher *refetcher, const char *problem);

#endif
