/* A round of commits in transaction mode. It writes each claim's staged tasks, up to the first task
 * that is not staged, and commits that task's offset with them. The tasks are finished only once
 * the outcome is known; after an abort they are simply written again in a later round. */
#ifndef WEIR_LANE_TRANSACTION_H
#define WEIR_LANE_TRANSACTION_H

#include "kafka/transactor.h"
#include "lane/suspects.h"

struct lane;

/* All of it is the errand's while that is out, but for the deliveries' tasks and the suspects. */
struct transaction {
    struct transactor transactor;
    rd_kafka_consumer_group_metadata_t *member; /* NULL makes it abort */
    bool offered;                               /* its commit was asked for */
    struct delivery **deliveries;
    size_t delivery_count, delivery_capacity;
    struct suspects suspects;
};

/* Starts the producer, as the first round. */
void transaction_open(struct lane *lane);
void transaction_close(struct lane *lane);

/* Whether staged tasks take so much of the buffer that the round should not wait for its time. */
bool transaction_is_urgent(const struct lane *lane);
void transaction_begin_round(struct lane *lane);

#endif
