/* What is written to Kafka for one task: its record, bound for the retry or dead-letter topic, or
 * all that its handler emitted. A delivery lives until its last answer, which can come after the
 * task is gone. */
#ifndef WEIR_LANE_DELIVERY_H
#define WEIR_LANE_DELIVERY_H

#include "lane/context.h"

struct delivery {
    struct list link;
    struct lane_context *context;
    struct task *task; /* NULL once its partition has gone */
    enum writer writer;
    size_t count, unanswered;
    struct write writes[];
};

/* Queues the records, becomes the task's delivery and joins the list. A record that the producer
 * does not take counts as answered, and so do those after it. */
struct delivery *delivery_send(struct lane_context *context, enum writer writer,
                               const struct forward *forward, struct list *list);
void delivery_free(struct delivery *delivery);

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
bool delivery_failed(const struct delivery *delivery, struct delivery_failure *failure);
/* Counts an emit that was acknowledged without an offset as failed, and those after it too, so that
 * they go again in their order. */
void delivery_doubt_unplaced(struct delivery *delivery);
/* Leaves the task only those emits that were not acknowledged. */
void delivery_drop_acknowledged(const struct delivery *delivery);
/* Logs and counts what has been written for good. */
void delivery_note_success(const struct delivery *delivery);

static inline struct delivery *delivery_by_link(const struct list *link) {
    return CONTAINER_OF(link, struct delivery, link);
}

#endif
