/* What is written to Kafka for one task: its record, bound for the retry or dead-letter topic, or
 * all that its handler emitted. A delivery lives until its last report, which can come after the
 * task is gone. */
#ifndef WEIR_LANE_DELIVERY_H
#define WEIR_LANE_DELIVERY_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "retry/router.h"

struct lane;

/* One for each record, as its opaque. */
struct receipt {
    struct delivery *delivery;
    rd_kafka_resp_err_t code;
};

struct delivery {
    struct task *task; /* NULL once abandoned */
    struct retry_position at;
    size_t count, unreported;
    struct receipt receipts[];
};

/* Queues the records, and becomes the task's ticket. One that the producer refuses counts as
 * reported, and so do those after it. The caller frees the delivery. */
struct delivery *delivery_send(struct lane *lane, rd_kafka_t *producer,
                               const struct forward *forward);
/* Touches nothing but the report's delivery, which it returns. */
struct delivery *delivery_note_report(const rd_kafka_message_t *report);

struct delivery_failure {
    bool too_big;
    struct error cause;
};

/* Whether any record was not written; in a transaction, only for a reason of its own. If so, it is
 * logged. */
bool delivery_failed(struct lane *lane, const struct delivery *delivery,
                     struct delivery_failure *failure);
/* Leaves the task only those emits that were not acknowledged. */
void delivery_drop_acknowledged(const struct delivery *delivery);
/* Logs and counts what has been written for good. */
void delivery_note_success(struct lane *lane, const struct delivery *delivery);

#endif
