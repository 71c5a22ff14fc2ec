/* The partitions that a lane owns, kept for the hosts that have yet to start. */
#ifndef WEIR_HOST_ASSIGNMENT_H
#define WEIR_HOST_ASSIGNMENT_H

#include "host/pool.h"

/* Sorted, without repeats, and owning its topic names. It starts zeroed. */
struct assignment {
    struct topic_partition *items;
    size_t count;
};

/* For sorting and searching. */
int topic_partition_compare(const void *left, const void *right);

void assignment_add(struct assignment *assignment, const struct topic_partition *partitions,
                    size_t count);
void assignment_remove(struct assignment *assignment, const struct topic_partition *partitions,
                       size_t count);
bool assignment_has(const struct assignment *assignment, const struct topic_partition *partition);
void assignment_free(struct assignment *assignment);

#endif
