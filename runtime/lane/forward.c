#include "lane/forward.h"

#include <stdlib.h>

#include "lane/claim.h"
#include "lane/delivery.h"
#include "lane/lane.h"

static void report_to_router(const struct delivery *delivery) {
    struct task *task = delivery->task;
    struct lane *lane = claim_of(task->partition)->lane;
    task->ticket = NULL;
    struct delivery_failure failure;
    if (delivery_failed(lane, delivery, &failure)) {
        delivery_drop_acknowledged(delivery);
        router_forward_failed(&lane->router, task, failure.too_big, failure.cause.text);
        return;
    }
    delivery_note_success(lane, delivery);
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
    router_relieve(&lane->router);
    for (struct forward forward; router_next_forward(&lane->router, lane->wall_ms, &forward);) {
        end_if_reported(delivery_send(lane, lane->commons->producer, &forward));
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
