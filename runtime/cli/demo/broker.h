/* The demo's Kafka: librdkafka's mock cluster, inside this process. Every call blocks, briefly. */
#ifndef WEIR_CLI_DEMO_BROKER_H
#define WEIR_CLI_DEMO_BROKER_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "config/config.h"

#define DEMO_GROUP "shop"
#define DEMO_SOURCE "orders"
#define DEMO_RETRY DEMO_GROUP ".retry" /* the retry lane's topic, and its group */
#define DEMO_DLQ DEMO_GROUP ".dlq"
#define DEMO_TOPICS 4
#define DEMO_PARTITIONS 4

struct demo_broker {
    rd_kafka_t *producer;            /* owns the cluster */
    rd_kafka_t *readers[LANE_COUNT]; /* see each lane's commits, and never join its group */
    rd_kafka_topic_t *topics[DEMO_TOPICS];
    const char *address;
};

/* How far a lane has got in its topic, by partition. */
struct demo_offsets {
    int64_t committed[DEMO_PARTITIONS];
    int64_t end[DEMO_PARTITIONS];
};

typedef void demo_visit_fn(void *context, const rd_kafka_message_t *message);

/* `broker` starts zeroed, and needs demo_broker_stop even if this fails. */
int demo_broker_start(struct demo_broker *broker, struct error *error);
void demo_broker_stop(struct demo_broker *broker);

int demo_broker_send(struct demo_broker *broker, const char *key, char *value, struct error *error);
int demo_broker_flush(struct demo_broker *broker, struct error *error);

int demo_broker_offsets(struct demo_broker *broker, enum lane_id lane, struct demo_offsets *offsets,
                        struct error *error);
/* Visits every record of a topic. */
int demo_broker_read(struct demo_broker *broker, const char *topic, demo_visit_fn *visit,
                     void *context, struct error *error);

#endif
