/* A lane's offset store port: its group's commits in Kafka, in Postgres or in a transaction. All
 * that waits for the network runs as a background job, which owns the members beside it. */
#ifndef WEIR_KAFKA_OFFSET_STORE_H
#define WEIR_KAFKA_OFFSET_STORE_H

#include "base/background.h"
#include "kafka/cluster.h"
#include "kafka/offsets.h"
#include "kafka/transactor.h"
#include "lane/ports.h"

/* A load, or a confirmation; they never overlap. */
struct start_lookup {
    struct background background;
    struct positions *positions;
    enum lookup_result result;
    struct error error;
};

struct kafka_offset_store {
    struct offset_store port;
    struct group_client *client;
    struct offset_source source;
    struct start_lookup lookup;

    /* A round of commits. */
    struct background background;
    struct positions *positions;
    size_t metadata_size;
    struct position_table *rows;
    struct transactor transactor;
    rd_kafka_consumer_group_metadata_t *member;
    struct commit_answer answer;
    struct error error;
};

void offset_store_open(struct kafka_offset_store *store, struct group_client *client);
void offset_store_close(struct kafka_offset_store *store);
/* Takes a commit event of the consumer. */
void offset_store_note_event(struct kafka_offset_store *store, rd_kafka_event_t *event);

/* For a background job: gives the lookup's positions that are in `list` their commits, and sets its
 * result. */
void offset_store_look_up(struct kafka_offset_store *store, rd_kafka_topic_partition_list_t *list);

#endif
