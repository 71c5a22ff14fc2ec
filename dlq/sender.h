/* Writes dead letters to the retry topic in batches, under the journal's lease, and journals each
 * batch once the broker has answered for all of it. */
#ifndef WEIR_DLQ_SENDER_H
#define WEIR_DLQ_SENDER_H

#include <signal.h>

#include "dlq/scan.h"

/* Set `scan`, `retry` and `interrupted`, and zero the rest. */
struct sender {
    struct dlq_scan *scan;
    const struct topic_bounds *retry;
    const volatile sig_atomic_t *interrupted;

    rd_kafka_t *producer;
    char run[RUN_ID_SIZE];
    bool may_finish;       /* it has started, and knows the fate of every write */
    int64_t lease_from_ms; /* when it began to write the last entry that proved its lease */
    int64_t journaled_at_ms;

    struct letter_id *batch;
    size_t batch_count, batch_bytes;

    int64_t sent;
    int64_t refused; /* by the retry topic, as too big */
};

/* Takes the lease, settles what an earlier run left, and starts the scan. */
int sender_start(struct sender *sender, struct error *error);
/* Sends the scan's latest letter. */
int sender_send(struct sender *sender, struct error *error);
/* Journals the batch if it is time to, which also renews the lease. Call it often. */
int sender_tick(struct sender *sender, struct error *error);
/* Journals the last batch and gives up the lease, if it can. Call it also after a failure. */
int sender_finish(struct sender *sender, struct error *error);

#endif
