/* Partitions, each with a place in its log: what a lane and its adapters tell each other about
 * assignments and commits. */
#ifndef WEIR_CORE_POSITION_H
#define WEIR_CORE_POSITION_H

#include "core/checkpoint.h"
#include "core/record.h"

/* Starts that are not offsets. Kafka's clients use the same numbers. */
#define OFFSET_END (-1)
#define OFFSET_BEGINNING (-2)
#define OFFSET_STORED (-1000) /* the group's commit, as the consumer reads it by itself */
#define OFFSET_NONE (-1001)

/* lane/ports.h says which members count in each request. */
struct position {
    struct topic_partition name;
    struct checkpoint checkpoint;
    int64_t previous;
    char topic_id[TOPIC_ID_SIZE];
    bool accepted;
};

/* It owns the names and the checkpoints, and starts zeroed. */
struct positions {
    struct position *items;
    size_t count, capacity;
    int64_t cluster;
};

/* Appends a position at OFFSET_NONE. The pointer lasts until the next change to the list. */
struct position *positions_add(struct positions *positions, struct topic_partition name);
void positions_clear(struct positions *positions);
void positions_sort(struct positions *positions);
/* In a sorted list. NULL if it is not there. */
struct position *positions_find(const struct positions *positions, struct topic_partition name);
/* Such as "orders[0-3,7] refunds[1]" for a sorted list. The caller frees it. */
char *positions_describe(const struct positions *positions);

#endif
