/* A set of partitions, by name. */
#ifndef WEIR_CORE_PARTITION_SET_H
#define WEIR_CORE_PARTITION_SET_H

#include "core/record.h"

/* Sorted, without repeats, and owning its topic names. It starts zeroed. */
struct partition_set {
    struct topic_partition *items;
    size_t count;
};

/* For sorting and searching. */
int topic_partition_compare(const void *left, const void *right);

void partition_set_add(struct partition_set *set, const struct topic_partition *partitions,
                       size_t count);
void partition_set_remove(struct partition_set *set, const struct topic_partition *partitions,
                          size_t count);
bool partition_set_has(const struct partition_set *set, const struct topic_partition *partition);
void partition_set_free(struct partition_set *set);

#endif
