/* Reads a group's positions from wherever they count: kafka/position_choice.h has the rule. It
 * waits for the network. */
#ifndef WEIR_KAFKA_OFFSETS_H
#define WEIR_KAFKA_OFFSETS_H

#include <librdkafka/rdkafka.h>

#include "config/config.h"

struct offset_source {
    rd_kafka_t *consumer; /* of that group */
    const char *group;
    struct position_table *database; /* NULL unless the dedup store is Postgres */
    enum commit_mode mode;
    bool in_doubt; /* the last take failed, and asking again will not help */
};

struct offset_source offset_source_open(const struct config *config, enum lane_id lane,
                                        rd_kafka_t *consumer);
void offset_source_close(struct offset_source *source);

/* Fills in each entry. One that has no commit, or whose topic is gone, gets a negative offset. A
 * position that is in doubt is given as the lower of the two. */
int offset_source_read(const struct offset_source *source, rd_kafka_topic_partition_list_t *list,
                       struct error *error);
/* The same for the partitions' new owner, except that a doubt is a failure. With `mode = postgres`
 * each position that it gives is in the database by then. */
int offset_source_take(struct offset_source *source, rd_kafka_topic_partition_list_t *list,
                       struct error *error);

#endif
