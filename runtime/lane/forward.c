#include "lane/forward.h"

#include <stdlib.h>

#include "lane/claim.h"
#include "lane/delivery.h"
#include "lane/lane.h"

/* While the second producer starts, or is busy. */
#define ASK_AGAIN_MS 50

static void report_to_router(const struct delivery *delivery) {
    struct task *task = delivery->task;
    struct lane *lane = claim_of(task->partition)->lane;
    task->ticket = NULL;
    if (!delivery->alone && delivery_was_refused(delivery)) {
        delivery_drop_acknowledged(delivery);
        single_file_note_refusal(lane, task, delivery_was_too_big(delivery));
        router_forward_again(&lane->router, task, 0);
        return;
    }
    struct delivery_failure failure;
    if (delivery_failed(lane, delivery, &failure)) {
        task->suspect |= delivery->alone && failure.refused;
        delivery_drop_acknowledged(delivery);
        router_forward_failed(&lane->router, task, failure.refused, failure.cause.text);
        return;
    }
    delivery_note_success(lane, delivery);
    if (delivery->alone) {
        single_file_note_success(lane, task);
    }
    bool emitted = task->destination == TO_OUTPUT;
    calls_end_lease(task, emitted);
    /* Nothing depends on where emitted records are. */
    router_forward_acknowledged(&lane->router, task,
                                emitted ? (struct retry_position){0} : delivery->at);
}

static void end_if_reported(struct delivery *delivery) {
    if (delivery->unreported == 0) {
        if (delivery->task != NULL) {
            report_to_router(delivery);
        }
        free(delivery);
    }
}

void forward_turn(struct lane *lane) {
    single_file_turn(lane);
    router_relieve(&lane->router);
    for (struct forward forward; router_next_forward(&lane->router, lane->wall_ms, &forward);) {
        bool alone = single_file_is_for(lane, forward.task);
        rd_kafka_t *producer =
            alone ? single_file_producer(lane, forward.task) : lane->commons->producer;
        if (producer == NULL) {
            router_forward_again(&lane->router, forward.task, ASK_AGAIN_MS);
            continue;
        }
        struct delivery *delivery = delivery_send(lane, producer, &forward);
        delivery->alone = alone;
        end_if_reported(delivery);
    }
}

void forward_note_reports(rd_kafka_event_t *event) {
    for (const rd_kafka_message_t *report; (report = rd_kafka_event_message_next(event)) != NULL;) {
        end_if_reported(delivery_note_report(report));
    }
}

void forward_abandon(struct task *task) {
    if (task->ticket != NULL) {
        ((struct delivery *)task->ticket)->task = NULL;
    }
}
