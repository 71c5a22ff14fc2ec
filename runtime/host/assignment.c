/* A sorted array, so that a change to thousands of partitions costs one sort. */
#include "host/assignment.h"

#include <string.h>

#include "base/alloc.h"

int topic_partition_compare(const void *left, const void *right) {
    const struct topic_partition *a = left;
    const struct topic_partition *b = right;
    int order = strcmp(a->topic, b->topic);
    return order != 0 ? order : (a->partition > b->partition) - (a->partition < b->partition);
}

static const struct topic_partition *find(const struct assignment *assignment,
                                          const struct topic_partition *partition) {
    if (assignment->count == 0) {
        return NULL;
    }
    return bsearch(partition, assignment->items, assignment->count, sizeof *partition,
                   topic_partition_compare);
}

bool assignment_has(const struct assignment *assignment, const struct topic_partition *partition) {
    return find(assignment, partition) != NULL;
}

static void drop_marked(struct assignment *assignment, const bool *marked) {
    size_t kept = 0;
    for (size_t i = 0; i < assignment->count; i++) {
        if (marked[i]) {
            free((char *)assignment->items[i].topic);
        } else {
            assignment->items[kept++] = assignment->items[i];
        }
    }
    assignment->count = kept;
}

void assignment_add(struct assignment *assignment, const struct topic_partition *partitions,
                    size_t count) {
    struct topic_partition *items =
        xreallocarray(assignment->items, assignment->count + count, sizeof *items);
    assignment->items = items;
    for (size_t i = 0; i < count; i++) {
        items[assignment->count++] =
            (struct topic_partition){xstrdup(partitions[i].topic), partitions[i].partition};
    }
    qsort(items, assignment->count, sizeof *items, topic_partition_compare);
    bool *repeated = xcalloc(assignment->count, sizeof *repeated);
    for (size_t i = 1; i < assignment->count; i++) {
        repeated[i] = topic_partition_compare(&items[i - 1], &items[i]) == 0;
    }
    drop_marked(assignment, repeated);
    free(repeated);
}

void assignment_remove(struct assignment *assignment, const struct topic_partition *partitions,
                       size_t count) {
    bool *removed = xcalloc(assignment->count, sizeof *removed);
    for (size_t i = 0; i < count; i++) {
        const struct topic_partition *found = find(assignment, &partitions[i]);
        if (found != NULL) {
            removed[found - assignment->items] = true;
        }
    }
    drop_marked(assignment, removed);
    free(removed);
}

void assignment_free(struct assignment *assignment) {
    for (size_t i = 0; i < assignment->count; i++) {
        free((char *)assignment->items[i].topic);
    }
    free(assignment->items);
}
