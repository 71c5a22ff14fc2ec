/* All of a group's positions, in Kafka and in the database, for commands that do not join it. It
 * waits for the network. */
#ifndef WEIR_KAFKA_GROUP_POSITIONS_H
#define WEIR_KAFKA_GROUP_POSITIONS_H

#include "kafka/position_choice.h"
#include "kafka/postgres_positions.h"

/* Fill in the first part and zero the rest. */
struct group_positions {
    const char *group;
    enum commit_mode mode;
    struct position_table *database; /* NULL if only Kafka counts */

    /* These name the same partitions, sorted. An offset is negative where there is none. */
    rd_kafka_topic_partition_list_t *commits, *rows;
    rd_kafka_topic_partition_list_t *chosen; /* the row, where that is in doubt */
};

/* A client that is fit to read them, and joins no group. For it, as for Kafka's own tool, a
 * partition ends after any transaction that is still open. */
rd_kafka_t *group_positions_open_client(const struct config *config, struct error *error);
void group_positions_close_client(rd_kafka_t *client);

/* On a client of its own, which knows of no former coordinator. NULL after a failure. */
rd_kafka_topic_partition_list_t *group_read_commits(const struct config *config, enum lane_id lane,
                                                    int timeout_ms, struct error *error);

/* Free them also after a failure. */
int group_positions_read(struct group_positions *positions, rd_kafka_t *client, int timeout_ms,
                         struct error *error);
void group_positions_free(struct group_positions *positions);

enum choice group_positions_choice(const struct group_positions *positions, int index);
/* Returns -1. */
int group_positions_explain_doubt(const struct group_positions *positions, int index,
                                  struct error *error);

/* Adds to `to`, without an offset, each partition that only `from` has, and sorts it. */
void partitions_add_missing(rd_kafka_topic_partition_list_t *to,
                            const rd_kafka_topic_partition_list_t *from);

#endif
