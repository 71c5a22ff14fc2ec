/* Reads a group's commits from wherever the commit mode keeps them. It waits for the network. */
#ifndef WEIR_KAFKA_OFFSETS_H
#define WEIR_KAFKA_OFFSETS_H

#include <librdkafka/rdkafka.h>

#include "config/config.h"

struct offset_source {
    rd_kafka_t *consumer; /* of that group */
    const char *group;
    struct positions *database; /* NULL unless the mode is postgres */
};

struct offset_source offset_source_open(const struct config *config, enum lane_id lane,
                                        rd_kafka_t *consumer);
void offset_source_close(struct offset_source *source);

/* Fills in each entry. One that has no commit, or whose topic is gone, gets a negative offset. */
int offset_source_read(const struct offset_source *source, rd_kafka_topic_partition_list_t *list,
                       struct error *error);

#endif
