/* What the cluster says about a config's topics. Whatever takes a client waits for the
 * network: never call it on the poll thread. */
#ifndef WEIR_KAFKA_TOPICS_H
#define WEIR_KAFKA_TOPICS_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "config/config.h"
#include "core/checkpoint.h"
#include "kafka/topics_settings.h"

struct topic_info {
    char *name;
    /* Changes when a topic is deleted and created again. Base64, or empty where the library or
     * the broker does not tell. */
    char id[TOPIC_ID_SIZE];
    int32_t partitions; /* 0 unless the cluster described it */
    int32_t replication;
    rd_kafka_resp_err_t error;      /* why it has no partitions */
    struct topic_settings settings; /* unknown until topics_read_settings */
};

void topic_add_partition(struct topic_info *topic, int32_t replicas);
/* Only "unknown topic" means that there is none. */
bool topic_is_missing(const struct topic_info *topic);
/* Neither described, missing nor forbidden: the cluster cannot tell just now. */
bool topic_is_in_doubt(const struct topic_info *topic);

struct topics {
    struct topic_info *sources; /* every named topic, and every match of a pattern */
    size_t source_count;
    struct topic_info retry; /* name is NULL without a retry topic */
    struct topic_info dlq;
    int32_t broker; /* one that was alive */
    int broker_count;
};

/* Fails only if the cluster does not answer. A missing topic is an answer. */
struct topics *topics_read(rd_kafka_t *client, const struct config *config, int timeout_ms,
                           struct error *error);
void topics_free(struct topics *topics);
/* NULL unless it is one of these topics. */
const struct topic_info *topics_find(const struct topics *topics, const char *name);

/* The sources, then the retry topic if there is one, then the dead-letter topic. */
size_t topics_count(const struct topics *topics);
struct topic_info *topics_at(struct topics *topics, size_t index);

/* Any one topic, without its name and id. Missing and forbidden are answers; it fails if the
 * cluster cannot tell in time. */
int topics_describe(rd_kafka_t *client, const char *name, struct topic_info *topic, int timeout_ms,
                    struct error *error);
/* Of any one topic. A missing topic has none; any other error is a failure. */
int topics_count_partitions(rd_kafka_t *client, const char *name, int32_t *count, int timeout_ms,
                            struct error *error);
/* The id of any one topic, as in topic_info. A missing topic has an empty one. */
int topics_read_id(rd_kafka_t *client, const char *name, char id[TOPIC_ID_SIZE], int timeout_ms,
                   struct error *error);

/* Under the classic protocol, a static member that returns is handed its old partitions with no
 * rebalance, even if its topics have changed meanwhile. Nobody would ever read the new ones.
 * Whether the lane's group keeps a place for this member, and either leaves out a partition of the
 * lane's topics or has one in that place that is not among them. False if the coordinator does not
 * tell. Waits for the network: never call it on the poll thread. */
bool assignment_is_stale(rd_kafka_t *client, const struct config *config, enum lane_id lane,
                         const struct topics *topics, int timeout_ms);

#endif
