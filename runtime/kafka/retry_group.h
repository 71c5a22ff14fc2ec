/* All that is known of G.retry: its members, and its commits on any topic. Whatever takes a client
 * waits for the network: never call it on the poll thread. */
#ifndef WEIR_KAFKA_RETRY_GROUP_H
#define WEIR_KAFKA_RETRY_GROUP_H

#include "core/checkpoint.h"
#include "kafka/groups.h"
#include "kafka/topic_bounds.h"

struct retry_group {
    const char *name;
    struct group_info info;
    struct group_member *members;
    rd_kafka_topic_partition_list_t *in_kafka, *in_postgres;
    bool is_forbidden;   /* so Kafka shows no member and no commit */
    bool lacks_postgres; /* it did not answer; Kafka has a copy of its rows, until that expires */
};

/* Free the group also after a failure. */
int retry_group_read(struct retry_group *group, rd_kafka_t *client, const struct config *config,
                     int timeout_ms, struct error *error);
void retry_group_free(struct retry_group *group);

/* Whether there is a commit on the topic whose metadata starts with `prefix`. */
bool commits_include(const rd_kafka_topic_partition_list_t *commits, const char *topic,
                     const char *prefix);
/* The higher of Kafka's commit and Postgres's row, of those that were written for this log. */
struct checkpoint retry_group_commit(const struct retry_group *group,
                                     const struct topic_bounds *bounds, int32_t partition);

/* Gives a topic that has no commit a first one, at its start, which moves nothing. */
void retry_group_note_topic(const struct retry_group *group, rd_kafka_t *client, const char *topic,
                            int timeout_ms);

#endif
