/* A sorted array, so that a change to thousands of partitions costs one sort. */
#include "core/partition_set.h"

#include <string.h>

#include "base/alloc.h"

int topic_partition_compare(const void *left, const void *right) {
    const struct topic_partition *a = left;
    const struct topic_partition *b = right;
    int order = strcmp(a->topic, b->topic);
    return order != 0 ? order : (a->partition > b->partition) - (a->partition < b->partition);
}

static const struct topic_partition *find(const struct partition_set *set,
                                          const struct topic_partition *partition) {
    if (set->count == 0) {
        return NULL;
    }
    return bsearch(partition, set->items, set->count, sizeof *partition, topic_partition_compare);
}

bool partition_set_has(const struct partition_set *set, const struct topic_partition *partition) {
    return find(set, partition) != NULL;
}

static void drop_marked(struct partition_set *set, const bool *marked) {
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (marked[i]) {
            free((char *)set->items[i].topic);
        } else {
            set->items[kept++] = set->items[i];
        }
    }
    set->count = kept;
}

void partition_set_add(struct partition_set *set, const struct topic_partition *partitions,
                       size_t count) {
    struct topic_partition *items = xreallocarray(set->items, set->count + count, sizeof *items);
    set->items = items;
    for (size_t i = 0; i < count; i++) {
        items[set->count++] =
            (struct topic_partition){xstrdup(partitions[i].topic), partitions[i].partition};
    }
    qsort(items, set->count, sizeof *items, topic_partition_compare);
    bool *repeated = xcalloc(set->count, sizeof *repeated);
    for (size_t i = 1; i < set->count; i++) {
        repeated[i] = topic_partition_compare(&items[i - 1], &items[i]) == 0;
    }
    drop_marked(set, repeated);
    free(repeated);
}

void partition_set_remove(struct partition_set *set, const struct topic_partition *partitions,
                          size_t count) {
    bool *removed = xcalloc(set->count, sizeof *removed);
    for (size_t i = 0; i < count; i++) {
        const struct topic_partition *found = find(set, &partitions[i]);
        if (found != NULL) {
            removed[found - set->items] = true;
        }
    }
    drop_marked(set, removed);
    free(removed);
}

void partition_set_free(struct partition_set *set) {
    for (size_t i = 0; i < set->count; i++) {
        free((char *)set->items[i].topic);
    }
    free(set->items);
    *set = (struct partition_set){0};
}
