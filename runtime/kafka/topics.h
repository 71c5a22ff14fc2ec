/* What the cluster says about a config's topics, and the creation of those that weir writes.
 * Everything here waits for the network: never call it on the poll thread. */
#ifndef WEIR_KAFKA_TOPICS_H
#define WEIR_KAFKA_TOPICS_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "config/config.h"

#define TOPIC_ID_SIZE 24

struct topic_info {
    char *name;
    /* Changes when a topic is deleted and created again. Base64, or empty where the library or
     * the broker does not tell. */
    char id[TOPIC_ID_SIZE];
    int32_t partitions; /* 0 if the topic is missing or may not be seen */
    int32_t replication;
    rd_kafka_resp_err_t error; /* why it has no partitions */
};

void topic_add_partition(struct topic_info *topic, int32_t replicas);

struct topics {
    struct topic_info *sources; /* every named topic, and every match of a pattern */
    size_t source_count;
    struct topic_info retry; /* name is NULL without a retry topic */
    struct topic_info dlq;
    int32_t broker; /* one that was alive */
};

/* Fails only if the cluster does not answer. A missing topic is an answer. */
struct topics *topics_survey(rd_kafka_t *client, const struct config *config, int timeout_ms,
                             struct error *error);
void topics_free(struct topics *topics);
/* NULL if the survey did not cover it. */
const struct topic_info *topics_find(const struct topics *topics, const char *name);

/* Creates the retry and dead-letter topics where they are missing and `create` allows it, modelled
 * on the sources; does nothing while no source exists. Returns how many it created, counting any
 * that another instance created first, or -1. */
int topics_create_missing(rd_kafka_t *client, const struct config *config,
                          const struct topics *topics, int timeout_ms, struct error *error);

struct topic_settings {
    int64_t retention_ms, retention_bytes; /* -1 is no limit */
    int64_t max_message_bytes;
    int64_t min_insync_replicas;
    bool compacts, deletes; /* its cleanup.policy */
};

/* Reads the settings of `count` topics of the survey, which must exist, into `settings`. */
int topics_read_settings(rd_kafka_t *client, const struct topics *survey,
                         const struct topic_info *const *topics, struct topic_settings *settings,
                         size_t count, int timeout_ms, struct error *error);

/* What topics_create_missing would give the retry topic. The dead-letter topic differs only in
 * keeping records for ever. */
struct topic_plan {
    int32_t partitions; /* 0 while no source exists */
    int32_t replication;
    int64_t retention_ms;
    int64_t max_message_bytes;
    int64_t min_insync_replicas;
    int64_t source_message_bytes; /* the largest limit of any source */
};

int topics_plan(rd_kafka_t *client, const struct config *config, const struct topics *topics,
                struct topic_plan *plan, int timeout_ms, struct error *error);

/* Of any one topic. A missing topic has none. */
int topics_count_partitions(rd_kafka_t *client, const char *name, int32_t *count, int timeout_ms,
                            struct error *error);
/* The id of any one topic, as in topic_info. A missing topic has an empty one. */
int topics_read_id(rd_kafka_t *client, const char *name, char id[TOPIC_ID_SIZE], int timeout_ms,
                   struct error *error);

#endif
