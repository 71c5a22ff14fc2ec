#include "lane/forward.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "lane/claim.h"
#include "lane/lane.h"

/* Lives until the report, which can come after the task is gone. */
struct delivery {
    struct task *task; /* NULL once abandoned */
};

static const char *topic_of(const struct lane *lane, const struct task *task) {
    return task->destination == TO_RETRY ? lane->config->retry.topic : lane->config->dlq.topic;
}

static const char *remedy_for(rd_kafka_resp_err_t code, bool too_big) {
    if (too_big) {
        return "raise that topic's max.message.bytes";
    }
    switch (code) {
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        return "the topic is missing, so create it";
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return "grant the ACLs that `weir check` lists";
    default:
        return "check that topic and its brokers";
    }
}

static void note_failure(struct lane *lane, struct task *task, rd_kafka_resp_err_t code) {
    bool too_big = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
                   code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
    struct error cause;
    error_set(&cause, "cannot write to %s (%s): %s", topic_of(lane, task), rd_kafka_err2str(code),
              remedy_for(code, too_big));
    struct log_about about = lane_about_task(lane, task);
    log_error(&about, "%s; the record %s", cause.text,
              too_big && task->destination == TO_RETRY ? "is retried in place"
                                                       : "holds its watermark until then");
    lane->commons->cluster_in_doubt |= !too_big;
    router_forward_failed(&lane->router, task, too_big, cause.text);
}

static void add_headers(rd_kafka_headers_t *list, const struct header *headers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const struct bytes *value = &headers[i].value;
        rd_kafka_header_add(list, headers[i].name, -1, value->data, (ssize_t)value->size);
    }
}

static rd_kafka_resp_err_t produce(struct lane *lane, const struct forward *forward) {
    if (forward->partition < 0) {
        return RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    }
    const struct record *record = &forward->task->record;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count + forward->stamp.count);
    add_headers(headers, record->headers, record->header_count);
    add_headers(headers, forward->stamp.headers, forward->stamp.count);
    struct delivery *delivery = xmalloc(sizeof *delivery);
    delivery->task = forward->task;

    /* With no timestamp given it gets the present one; an old one would make it expire early. */
    rd_kafka_resp_err_t code = rd_kafka_producev(
        lane->commons->producer, RD_KAFKA_V_TOPIC(topic_of(lane, forward->task)),
        RD_KAFKA_V_PARTITION(forward->partition), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(delivery), RD_KAFKA_V_END);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        forward->task->ticket = delivery;
    } else {
        rd_kafka_headers_destroy(headers);
        free(delivery);
    }
    return code;
}

void forward_turn(struct lane *lane) {
    router_relieve(&lane->router);
    for (struct forward forward; router_next_forward(&lane->router, clock_wall_ms(), &forward);) {
        rd_kafka_resp_err_t code = produce(lane, &forward);
        if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
            note_failure(lane, forward.task, code);
        }
    }
}

static void note_report(struct task *task, const rd_kafka_message_t *report) {
    struct lane *lane = claim_of(task->partition)->lane;
    if (report->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        note_failure(lane, task, report->err);
        return;
    }
    if (task->destination == TO_DLQ && report->offset >= 0) {
        struct log_about about = lane_about_task(lane, task);
        log_warn(&about, "dead-lettered to %s after %d attempt%s (%s): %s", topic_of(lane, task),
                 task->attempts, task->attempts == 1 ? "" : "s", reason_name(task->reason),
                 task->error);
    }
    router_forward_acknowledged(&lane->router, task,
                                (struct retry_position){report->partition, report->offset});
}

void forward_note_reports(rd_kafka_event_t *event) {
    for (const rd_kafka_message_t *report; (report = rd_kafka_event_message_next(event)) != NULL;) {
        struct delivery *delivery = report->_private;
        if (delivery->task != NULL) {
            note_report(delivery->task, report);
        }
        free(delivery);
    }
}

void forward_abandon_all(struct partition *partition) {
    LIST_EACH (link, &partition->forwarding) {
        struct delivery *delivery = task_by_state(link)->ticket;
        delivery->task = NULL;
    }
}
