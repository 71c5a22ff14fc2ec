#include "lane/forward.h"

/** topics: A write that is refused
 *
 * A topic refuses a record that is too large, has no key while the topic is compacted, or fails the
 * broker's validation. If that is the retry topic, the record is retried in place. Otherwise it
 * holds its key and its watermark, and is sent again about every 5 s without another call, until
 * the topic is changed or `weir skip` gives it up.
 *
 * The single writer starts at the first refusal. It is not idempotent, so a lost connection can
 * repeat one of its records. At most 200 refused records a second are sent again. */

/* While the single writer starts, or is busy. */
#define ASK_AGAIN_MS 50
/* Each of its records takes a round trip, so its backlog is kept short: for a skip, which joins at
 * any length, and more so for those that have not failed yet. */
#define LONGEST_BACKLOG 64
#define LONGEST_BACKLOG_TO_REJOIN 8
/* The usual cause of a refusal has no key. Once those go apart, the rest get through in batches. */
#define MOST_DOUBTS_WITH_A_KEY 2

static void note_refused_batch(struct forwarder *forwarder, const struct delivery *delivery) {
    struct task *task = delivery->task;
    delivery_drop_acknowledged(delivery);
    bool too_big = delivery_was_too_big(delivery);
    bool keyless = !too_big && delivery_lacks_key(task);
    forwarder->demands_keys[task->destination] |= keyless;
    task->suspect = too_big || keyless || ++task->doubts > MOST_DOUBTS_WITH_A_KEY;
    router_forward_again(&forwarder->context->router, task, 0);
}

static void report_to_router(struct forwarder *forwarder, struct delivery *delivery) {
    struct router *router = &forwarder->context->router;
    struct task *task = delivery->task;
    bool alone = delivery->writer == WRITER_SINGLE;
    bool emitted = task->destination == TO_OUTPUT;
    task->delivery = NULL;
    if (emitted) { /* the router has that rule for forwards */
        delivery_doubt_unplaced(delivery);
    }
    if (!alone && delivery_was_refused(delivery)) {
        note_refused_batch(forwarder, delivery);
        return;
    }
    struct delivery_failure failure;
    if (delivery_failed(delivery, &failure)) {
        task->suspect |= alone && failure.refused;
        delivery_drop_acknowledged(delivery);
        router_forward_failed(router, task, failure.refused, failure.cause.text);
        return;
    }
    delivery_note_success(delivery);
    if (alone && !task->as_pointer && delivery_lacks_key(task)) {
        forwarder->demands_keys[task->destination] = false;
    }
    end_lease(forwarder->context, task, emitted);
    /* Nothing depends on where emitted records are. */
    router_forward_acknowledged(router, task,
                                emitted ? (struct retry_position){0} : delivery->writes[0].at);
}

static void end_if_answered(struct forwarder *forwarder, struct delivery *delivery) {
    if (delivery->unanswered == 0) {
        if (delivery->task != NULL) {
            report_to_router(forwarder, delivery);
        }
        delivery_free(delivery);
    }
}

void forward_note_written(struct forwarder *forwarder, struct delivery *delivery) {
    delivery->unanswered--;
    end_if_answered(forwarder, delivery);
}

static bool single_writer_takes(struct producer *producer, const struct task *task) {
    int backlog = producer->single_backlog(producer);
    bool has_failed = task->obstacle != NULL;
    return backlog >= 0 && ((task->skipped && !has_failed) ||
                            backlog < (has_failed ? LONGEST_BACKLOG_TO_REJOIN : LONGEST_BACKLOG));
}

void forward_turn(struct forwarder *forwarder) {
    struct lane_context *context = forwarder->context;
    router_relieve(&context->router);
    for (struct forward forward;
         router_next_forward(&context->router, context->wall_ms, &forward);) {
        struct task *task = forward.task;
        bool alone = task->suspect ||
                     (forwarder->demands_keys[task->destination] && delivery_lacks_key(task));
        if (alone && !single_writer_takes(context->ports.producer, task)) {
            router_forward_again(&context->router, task, ASK_AGAIN_MS);
            continue;
        }
        struct delivery *delivery = delivery_send(context, alone ? WRITER_SINGLE : WRITER_BATCHED,
                                                  &forward, &forwarder->deliveries);
        end_if_answered(forwarder, delivery);
    }
}
