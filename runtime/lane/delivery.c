#include "lane/delivery.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "retry/foreign.h"

/** formats: Pointers
 *
 * If the dead-letter topic refuses a record, `weir skip` writes a pointer in its place. It has the
 * usual `weir.*` headers and `weir.pointer = 1`, no value, no other headers, and the key if that
 * has at most POINTER_KEY_MAX bytes. Where a compacted topic demands a key it gets
 * `TOPIC:PARTITION:OFFSET`, and is dropped after `delete.retention.ms`. `weir dlq` fetches the
 * original for as long as its topic retains it. A pointer never runs as a tombstone. */

#define POINTER_KEY_MAX 256

/* Sets of write results. */
#define ONLY(result) (1U << (result))
#define UNWRITTEN (~ONLY(WRITE_DONE))
#define OWN_FAULT (UNWRITTEN & ~ONLY(WRITE_NOT_SENT) & ~ONLY(WRITE_OTHER_INVALID))
#define BATCH_REFUSED                                                                              \
    (ONLY(WRITE_TOO_BIG) | ONLY(WRITE_INVALID) | ONLY(WRITE_BAD_TIMESTAMP) |                       \
     ONLY(WRITE_OTHER_INVALID))
#define LASTING (BATCH_REFUSED | ONLY(WRITE_NO_TOPIC) | ONLY(WRITE_FORBIDDEN))

static const char *topic_of(const struct delivery *delivery) {
    const struct lane_settings *settings = &delivery->context->settings;
    return delivery->task->destination == TO_RETRY ? settings->retry_topic : settings->dlq_topic;
}

static struct bytes key_to_write(const struct task *task) {
    struct bytes key = task->record.key;
    return task->as_pointer && key.size > POINTER_KEY_MAX ? (struct bytes){0} : key;
}

/* Returns whether the producer took it. */
static bool produce(struct delivery *delivery, const struct emit *record, int32_t partition,
                    const struct header *extra, size_t extra_count) {
    struct producer *producer = delivery->context->ports.producer;
    bool taken = producer->produce(producer, delivery->writer, record, partition, extra,
                                   extra_count, &delivery->writes[delivery->unanswered]);
    delivery->unanswered += taken;
    return taken;
}

static void send_record(struct delivery *delivery, const struct forward *forward) {
    if (forward->partition < 0) {
        delivery->writes[0] = (struct write){delivery, WRITE_NO_TOPIC, .why = "Unknown topic"};
        return;
    }
    const struct task *task = forward->task;
    const struct record *record = &task->record;
    struct emit copy = {topic_of(delivery), key_to_write(task), record->value, record->headers,
                        record->header_count};
    char position[TOPIC_NAME_SIZE + 32];
    if (task->as_pointer) {
        static const struct header mark = {"weir.pointer", {"1", 1}};
        copy = (struct emit){copy.topic, copy.key, .headers = &mark, .header_count = 1};
        if (copy.key.data == NULL && task->needs_key) {
            snprintf(position, sizeof position, "%s:%d:%" PRId64, record->topic, record->partition,
                     record->offset);
            copy.key = (struct bytes){position, strlen(position)};
        }
    }
    struct header extra[ENVELOPE_FIELDS + 1];
    size_t count = forward->stamp.count;
    memcpy(extra, forward->stamp.headers, count * sizeof *extra);
    if (needs_written_to(copy.topic, delivery->context->settings.routing.group)) {
        extra[count++] = (struct header){WRITTEN_TO_HEADER, {copy.topic, strlen(copy.topic)}};
    }
    produce(delivery, &copy, forward->partition, extra, count);
}

static void send_emits(struct delivery *delivery) {
    struct emits_reader reader;
    emits_open(&reader, delivery->task->emits);
    for (struct emit emit; emits_next(&reader, &emit) && produce(delivery, &emit, -1, NULL, 0);) {
    }
    emits_close(&reader);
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

struct delivery *delivery_send(struct lane_context *context, enum writer writer,
                               const struct forward *forward, struct list *list) {
    struct task *task = forward->task;
    size_t count =
        task->destination == TO_OUTPUT ? read_emits(task, SIZE_MAX, &(struct emit){0}) : 1;
    struct delivery *delivery = xmalloc(sizeof *delivery + count * sizeof(struct write));
    *delivery =
        (struct delivery){.context = context, .task = task, .writer = writer, .count = count};
    for (size_t i = 0; i < count; i++) {
        delivery->writes[i] = (struct write){delivery, WRITE_NOT_SENT, .why = "not sent"};
    }
    list_append(list, &delivery->link);
    task->delivery = delivery;
    if (task->destination == TO_OUTPUT) {
        send_emits(delivery);
    } else {
        send_record(delivery, forward);
    }
    return delivery;
}

void delivery_free(struct delivery *delivery) {
    list_remove(&delivery->link);
    free(delivery);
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

static const struct write *find_write(const struct delivery *delivery, unsigned results) {
    for (size_t i = 0; i < delivery->count; i++) {
        if ((ONLY(delivery->writes[i].result) & results) != 0) {
            return &delivery->writes[i];
        }
    }
    return NULL;
}

bool delivery_was_refused(const struct delivery *delivery) {
    return find_write(delivery, BATCH_REFUSED) != NULL;
}

bool delivery_was_too_big(const struct delivery *delivery) {
    return find_write(delivery, ONLY(WRITE_TOO_BIG)) != NULL;
}

static const char *remedy_for(enum write_result result, const struct task *task, bool keyless) {
    switch (result) {
    case WRITE_TOO_BIG:
        return "raise that topic's max.message.bytes, or use `weir skip`";
    case WRITE_INVALID:
        if (!keyless) {
            return "check what that topic demands of its records, or use `weir skip`";
        }
        return task->destination == TO_OUTPUT
                   ? "a compacted topic takes no record without a key; have the handler give one, "
                     "turn "
                     "compaction off with cleanup.policy=delete, or use `weir skip`"
                   : "a compacted topic takes no record without a key; turn compaction off with "
                     "cleanup.policy=delete, or use `weir skip`";
    case WRITE_NO_TOPIC:
        return "the topic is missing, so create it";
    case WRITE_BAD_TIMESTAMP:
        return "check this machine's clock, and that topic's message.timestamp.* limits";
    case WRITE_FORBIDDEN:
        return "grant the ACLs that `weir check` lists, and Write on every topic that the handler "
               "emits to";
    default:
        return "check that topic and its brokers";
    }
}

bool delivery_failed(const struct delivery *delivery, struct delivery_failure *failure) {
    const struct write *write = find_write(delivery, OWN_FAULT);
    if (write == NULL && delivery->writer != WRITER_TRANSACTION) {
        write = find_write(delivery, UNWRITTEN);
    }
    if (write == NULL) {
        return false;
    }
    struct task *task = delivery->task;
    struct emit failed = {.topic = topic_of(delivery), .key = key_to_write(task)};
    read_emits(task, (size_t)(write - delivery->writes) + 1, &failed);
    bool keyless = failed.key.data == NULL;
    task->needs_key |= write->result == WRITE_INVALID && keyless && task->destination == TO_DLQ;
    failure->refused = write->result == WRITE_TOO_BIG || write->result == WRITE_INVALID;
    failure->lasting = (ONLY(write->result) & LASTING) != 0;
    error_set(&failure->cause, "cannot write to %s (%s): %s", failed.topic, write->why,
              remedy_for(write->result, task, keyless));

    struct log_about about = about_task(delivery->context, task);
    log_error(&about, "%s; the record %s", failure->cause.text,
              failure->refused && task->destination == TO_RETRY ? "is retried in place"
                                                                : "holds its watermark until then");
    delivery->context->health->topics_in_doubt |= !failure->refused;
    return true;
}

void delivery_doubt_unplaced(struct delivery *delivery) {
    bool is_in_doubt = false;
    for (size_t i = 0; i < delivery->count; i++) {
        struct write *write = &delivery->writes[i];
        is_in_doubt |= write->result == WRITE_DONE && write->at.offset < 0;
        if (is_in_doubt && write->result == WRITE_DONE) {
            write->result = WRITE_FAILED;
            write->why = "it was acknowledged without an offset";
        }
    }
}

void delivery_drop_acknowledged(const struct delivery *delivery) {
    struct emits_builder rest = {0};
    struct emits_reader reader;
    emits_open(&reader, delivery->task->emits);
    struct emit emit;
    for (size_t i = 0; emits_next(&reader, &emit); i++) {
        struct error cannot_happen;
        if (delivery->writes[i].result != WRITE_DONE) {
            emits_add(&rest, &emit, &cannot_happen);
        }
    }
    emits_close(&reader);
    task_set_emits(delivery->task, emits_bytes(&rest));
    emits_free(&rest);
}

void delivery_note_success(const struct delivery *delivery) {
    const struct task *task = delivery->task;
    if (task->destination == TO_OUTPUT) {
        delivery->context->metrics.records_emitted_total += (int64_t)delivery->count;
    } else if (task->destination == TO_DLQ && delivery->writes[0].at.offset >= 0) {
        struct log_about about = about_task(delivery->context, task);
        log_warn(&about, "dead-lettered to %s%s after %d attempt%s (%s): %s", topic_of(delivery),
                 task->as_pointer ? " as a pointer" : "", task->attempts,
                 task->attempts == 1 ? "" : "s", reason_name(task->reason),
                 task->error != NULL ? task->error : "no error");
    }
}
