/* A lane's producer port. Its three writers are the process's producer, a second one that starts
 * when it is first needed, and the lane's transactor. */
#ifndef WEIR_KAFKA_PRODUCER_H
#define WEIR_KAFKA_PRODUCER_H

#include "base/background.h"
#include "kafka/cluster.h"
#include "kafka/transactor.h"
#include "lane/ports.h"

struct kafka_producer {
    struct producer port;
    struct cluster *cluster;
    const struct transactor *transactor;
    rd_kafka_t *single;
    struct watched_queue single_reports;

    /* Owned by the background job while it opens the second producer. */
    struct background background;
    rd_kafka_t *opened;
    struct error error;
};

void kafka_producer_open(struct kafka_producer *producer, struct cluster *cluster,
                         const struct transactor *transactor);
void kafka_producer_close(struct kafka_producer *producer);
/* Hands the lanes what the broker has answered. */
void kafka_producer_poll(struct kafka_producer *producer);
/* Whether no job runs for it, and the broker owes it nothing. */
bool kafka_producer_is_idle(const struct kafka_producer *producer);

/* Gives a write its result, and touches nothing else. Any thread. */
report_fn note_write_result;

#endif
