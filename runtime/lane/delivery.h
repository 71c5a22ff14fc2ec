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
    bool alone; /* no other task's record shared a batch with it */
    size_t count, unreported;
    struct receipt receipts[];
};

/* Queues the records, and becomes the task's ticket. One that the producer refuses counts as
 * reported, and so do those after it. The caller frees the delivery. */
struct delivery *delivery_send(struct lane *lane, rd_kafka_t *producer,
                               const struct forward *forward);
/* Touches nothing but the report's delivery, which it returns. */
struct delivery *delivery_note_report(const rd_kafka_message_t *report);

/* Whether any record that would be written for the task has no key. */
bool delivery_lacks_key(const struct task *task);
/* Whether a record went in a batch that the broker refused for what one of its records is like. */
bool delivery_was_refused(const struct delivery *delivery);
bool delivery_was_too_big(const struct delivery *delivery);

struct delivery_failure {
    bool refused; /* for what the record is like */
    bool lasting; /* it will fail again until somebody changes the topic or the record */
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
