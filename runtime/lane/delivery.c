#include "lane/delivery.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "core/emits.h"
#include "kafka/convert.h"
#include "lane/lane.h"
#include "retry/foreign.h"

/* Stands for "not sent, because of another record". */
#define NOT_SENT RD_KAFKA_RESP_ERR__PURGE_QUEUE
/* RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD, which older libraries neither define nor report. */
#define ANOTHER_IS_INVALID (-138)
#define POINTER_KEY_MAX 256

static const char *forward_topic(const struct lane *lane, const struct task *task) {
    return task->destination == TO_RETRY ? lane->config->retry.topic : lane->config->dlq.topic;
}

/* With no timestamp given a record gets the present one; an old one would make it expire early. */
static void produce(rd_kafka_t *producer, const struct emit *record, int32_t partition,
                    const struct stamp *stamp, struct receipt *receipt) {
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count + stamp->count + 1);
    headers_append(headers, record->headers, record->header_count);
    headers_append(headers, stamp->headers, stamp->count);
    if (stamp->count > 0 &&
        needs_written_to(record->topic, stamp->headers[ENVELOPE_GROUP].value.data)) {
        rd_kafka_header_add(headers, WRITTEN_TO_HEADER, -1, record->topic, -1);
    }
    receipt->code =
        rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(record->topic),
                          RD_KAFKA_V_PARTITION(partition), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                          RD_KAFKA_V_KEY(record->key.data, record->key.size),
                          RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
                          RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(receipt), RD_KAFKA_V_END);
    if (receipt->code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        receipt->delivery->unreported++;
    } else {
        rd_kafka_headers_destroy(headers);
    }
}

static struct delivery *delivery_new(struct task *task, size_t count) {
    struct delivery *delivery = xmalloc(sizeof *delivery + count * sizeof(struct receipt));
    *delivery = (struct delivery){.task = task, .count = count};
    for (size_t i = 0; i < count; i++) {
        delivery->receipts[i] = (struct receipt){delivery, NOT_SENT};
    }
    task->ticket = delivery;
    return delivery;
}

static struct bytes key_to_write(const struct task *task) {
    struct bytes key = task->record.key;
    return task->as_pointer && key.size > POINTER_KEY_MAX ? (struct bytes){0} : key;
}

static struct delivery *send_record(const struct lane *lane, rd_kafka_t *producer,
                                    const struct forward *forward) {
    const struct record *record = &forward->task->record;
    struct emit copy = {forward_topic(lane, forward->task), key_to_write(forward->task),
                        record->value, record->headers, record->header_count};
    char position[TOPIC_NAME_SIZE + 32];
    if (forward->task->as_pointer) {
        static const struct header mark = {"weir.pointer", {"1", 1}};
        copy = (struct emit){copy.topic, copy.key, .headers = &mark, .header_count = 1};
        if (copy.key.data == NULL && forward->task->needs_key) {
            snprintf(position, sizeof position, "%s:%d:%" PRId64, record->topic, record->partition,
                     record->offset);
            copy.key = (struct bytes){position, strlen(position)};
        }
    }
    struct delivery *delivery = delivery_new(forward->task, 1);
    if (forward->partition < 0) {
        delivery->receipts[0].code = RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    } else {
        produce(producer, &copy, forward->partition, &forward->stamp, &delivery->receipts[0]);
    }
    return delivery;
}

/* Reads at most that many emits. Returns how many it read, and leaves the last in `emit`, without
 * its headers. */
static size_t read_emits(const struct task *task, size_t most, struct emit *emit) {
    struct emits_reader reader;
    emits_open(&reader, task->emits);
    size_t count = 0;
    while (count < most && emits_next(&reader, emit)) {
        count++;
    }
    emits_close(&reader);
    return count;
}

static struct delivery *send_emits(rd_kafka_t *producer, struct task *task) {
    static const struct stamp no_stamp;
    struct emit emit;
    struct delivery *delivery = delivery_new(task, read_emits(task, SIZE_MAX, &emit));
    struct emits_reader reader;
    emits_open(&reader, task->emits);
    for (size_t i = 0; i == delivery->unreported && emits_next(&reader, &emit); i++) {
        produce(producer, &emit, RD_KAFKA_PARTITION_UA, &no_stamp, &delivery->receipts[i]);
    }
    emits_close(&reader);
    return delivery;
}

struct delivery *delivery_send(struct lane *lane, rd_kafka_t *producer,
                               const struct forward *forward) {
    return forward->task->destination == TO_OUTPUT ? send_emits(producer, forward->task)
                                                   : send_record(lane, producer, forward);
}

struct delivery *delivery_note_report(const rd_kafka_message_t *report) {
    struct receipt *receipt = report->_private;
    struct delivery *delivery = receipt->delivery;
    receipt->code = report->err;
    delivery->unreported--;
    if (delivery->count == 1) {
        delivery->at = (struct retry_position){report->partition, report->offset};
    }
    return delivery;
}

static bool is_too_big(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
           code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

/* Brokers before Kafka 2.4 call such a record corrupt. */
static bool is_invalid(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_INVALID_RECORD || code == RD_KAFKA_RESP_ERR_INVALID_MSG;
}

static bool is_missing(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC ||
           code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

static bool is_refusal_of_batch(rd_kafka_resp_err_t code) {
    return is_too_big(code) || is_invalid(code) || (int)code == ANOTHER_IS_INVALID ||
           code == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP;
}

static const char *remedy_for_invalid(const struct task *task, bool keyless) {
    if (!keyless) {
        return "check what that topic demands of its records, or use `weir skip`";
    }
    return task->destination == TO_OUTPUT
               ? "a compacted topic takes no record without a key; have the handler give one, turn "
                 "compaction off with cleanup.policy=delete, or use `weir skip`"
               : "a compacted topic takes no record without a key; turn compaction off with "
                 "cleanup.policy=delete, or use `weir skip`";
}

static const char *remedy_for(rd_kafka_resp_err_t code) {
    if (is_too_big(code)) {
        return "raise that topic's max.message.bytes, or use `weir skip`";
    }
    if (is_missing(code)) {
        return "the topic is missing, so create it";
    }
    switch (code) {
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        return "check this machine's clock, and that topic's message.timestamp.* limits";
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return "grant the ACLs that `weir check` lists, and Write on every topic that the handler "
               "emits to";
    default:
        return "check that topic and its brokers";
    }
}

/* Not so what a producer purges, when its transaction is aborted or after a fatal error. */
static bool is_own_failure(rd_kafka_resp_err_t code) {
    return code != RD_KAFKA_RESP_ERR_NO_ERROR && code != NOT_SENT &&
           code != RD_KAFKA_RESP_ERR__PURGE_INFLIGHT && code != RD_KAFKA_RESP_ERR__STATE;
}

static bool is_unwritten(rd_kafka_resp_err_t code) {
    return code != RD_KAFKA_RESP_ERR_NO_ERROR;
}

static size_t find_receipt(const struct delivery *delivery, bool (*matches)(rd_kafka_resp_err_t)) {
    size_t index = 0;
    while (index < delivery->count && !matches(delivery->receipts[index].code)) {
        index++;
    }
    return index;
}

static bool is_culprit(rd_kafka_resp_err_t code) {
    return is_own_failure(code) && (int)code != ANOTHER_IS_INVALID;
}

bool delivery_lacks_key(const struct task *task) {
    bool lacks = task->destination != TO_OUTPUT && task->record.key.data == NULL;
    struct emits_reader reader;
    emits_open(&reader, task->emits);
    for (struct emit emit; !lacks && emits_next(&reader, &emit);) {
        lacks = emit.key.data == NULL;
    }
    emits_close(&reader);
    return lacks;
}

bool delivery_was_refused(const struct delivery *delivery) {
    return find_receipt(delivery, is_refusal_of_batch) < delivery->count;
}

bool delivery_was_too_big(const struct delivery *delivery) {
    return find_receipt(delivery, is_too_big) < delivery->count;
}

bool delivery_failed(struct lane *lane, const struct delivery *delivery,
                     struct delivery_failure *failure) {
    size_t index = find_receipt(delivery, is_culprit);
    if (index == delivery->count && lane->config->commit_mode != COMMIT_TRANSACTION) {
        index = find_receipt(delivery, is_unwritten);
    }
    if (index == delivery->count) {
        return false;
    }
    struct task *task = delivery->task;
    struct emit failed = {.topic = forward_topic(lane, task), .key = key_to_write(task)};
    read_emits(task, index + 1, &failed);
    rd_kafka_resp_err_t code = delivery->receipts[index].code;
    bool keyless = failed.key.data == NULL;
    task->needs_key |= is_invalid(code) && keyless && task->destination == TO_DLQ;
    failure->refused = is_too_big(code) || is_invalid(code);
    failure->lasting = is_refusal_of_batch(code) || is_missing(code) ||
                       code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    error_set(&failure->cause, "cannot write to %s (%s): %s", failed.topic, rd_kafka_err2str(code),
              is_invalid(code) ? remedy_for_invalid(task, keyless) : remedy_for(code));

    struct log_about about = lane_about_task(lane, task);
    log_error(&about, "%s; the record %s", failure->cause.text,
              failure->refused && task->destination == TO_RETRY ? "is retried in place"
                                                                : "holds its watermark until then");
    lane->commons->cluster_in_doubt |= !failure->refused;
    return true;
}

void delivery_drop_acknowledged(const struct delivery *delivery) {
    struct emits_builder rest = {0};
    struct emits_reader reader;
    emits_open(&reader, delivery->task->emits);
    struct emit emit;
    for (size_t i = 0; emits_next(&reader, &emit); i++) {
        struct error cannot_happen;
        if (delivery->receipts[i].code != RD_KAFKA_RESP_ERR_NO_ERROR) {
            emits_add(&rest, &emit, &cannot_happen);
        }
    }
    emits_close(&reader);
    task_set_emits(delivery->task, emits_bytes(&rest));
    emits_free(&rest);
}

void delivery_note_success(struct lane *lane, const struct delivery *delivery) {
    const struct task *task = delivery->task;
    if (task->destination == TO_OUTPUT) {
        lane->metrics.records_emitted_total += (int64_t)delivery->count;
    } else if (task->destination == TO_DLQ && delivery->at.offset >= 0) {
        struct log_about about = lane_about_task(lane, task);
        log_warn(&about, "dead-lettered to %s%s after %d attempt%s (%s): %s",
                 forward_topic(lane, task), task->as_pointer ? " as a pointer" : "", task->attempts,
                 task->attempts == 1 ? "" : "s", reason_name(task->reason),
                 task->error != NULL ? task->error : "no error");
    }
}
