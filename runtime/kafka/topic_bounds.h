/* Where a topic's partitions start and end. Waits for the network: never on the poll thread. */
#ifndef WEIR_KAFKA_TOPIC_BOUNDS_H
#define WEIR_KAFKA_TOPIC_BOUNDS_H

#include "kafka/topics.h"

/* The offsets of one partition from `start` up to, but without, `end`. */
struct span {
    int64_t start, end;
};

struct topic_bounds {
    const char *topic;      /* borrowed */
    char id[TOPIC_ID_SIZE]; /* as in topic_info */
    int64_t cluster;        /* as in a checkpoint */
    int32_t partitions;     /* 0 if the topic is missing */
    struct span *spans;     /* by partition */
};

/* A missing topic is an answer, and one that may not be seen is a failure. Free the bounds also
 * after a failure. */
int topic_bounds_read(struct topic_bounds *bounds, rd_kafka_t *client, const char *topic,
                      int timeout_ms, struct error *error);
void topic_bounds_free(struct topic_bounds *bounds);

/* Sets each partition's offset to that of its first record at or after `when`, which is a time in
 * epoch ms, RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. Negative if no record is so late. */
int offsets_look_up(rd_kafka_t *client, rd_kafka_topic_partition_list_t *partitions, int64_t when,
                    int timeout_ms, struct error *error);

#endif
