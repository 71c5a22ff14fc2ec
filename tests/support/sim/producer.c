/* The producer. A write lands in one step and is answered in a later one, and either may go wrong.
 * The model is harsher than Kafka: writes overtake each other, and one that has failed, or whose
 * member is dead, may land at any later time. */
#include <inttypes.h>

#include "lane/delivery.h"
#include "tests/support/sim/model.h"

#define LATEST_WRITE_MS 1000
#define LONGEST_RESEND_MS 5000

/* What a member writes to one topic in one millisecond. A broker takes all of it or none. */
struct sim_batch {
    int64_t at_ms;
    enum write_result refusal;
};

struct sim_write {
    struct list link; /* in a transaction */
    struct write *write;
    struct partition_reader *reader;
    struct sim_entry *entry; /* NULL for the pointer to a bad batch */
    enum writer writer;
    enum destination destination;
    int emit_index;
    struct sim_batch *batch;
    bool is_culprit;
    struct task *bytes; /* on their way to the retry topic, or of a letter that holds its key */
    struct retry_position at;
    enum write_result result;
    bool is_answered;
};

static struct sim_member *member_of(struct producer *port) {
    return CONTAINER_OF(port, struct sim_member, producer.port);
}

/* Without a record, it is the pointer to the log's bad batch. */
static void land_dead_letter(struct sim *sim, const struct sim_log *log,
                             struct sim_record *record) {
    sim->counts[SIM_DEAD_LETTERS]++;
    if (record != NULL) {
        record->dead_letters++;
        sim_check_dead_letter(sim, record);
        return;
    }
    sim->counts[SIM_SKIPPED_BATCHES]++;
    for (int64_t offset = log->bad_batch.start; offset < log->bad_batch.end; offset++) {
        log->entries[offset]->record->is_pointed_to = true;
    }
}

static void land(struct sim_write *write) {
    struct sim *sim = write->reader->member->sim;
    struct sim_record *record = write->entry != NULL ? write->entry->record : NULL;
    sim->counts[SIM_LATE_WRITES] += write->is_answered || write->reader->member->state == SIM_DEAD;
    write->at.offset = 0;
    if (record == NULL || write->destination == TO_DLQ) {
        land_dead_letter(sim, write->reader->log, record);
        if (record != NULL && write->bytes != NULL) {
            sim_add_letter(sim, record, write->bytes);
            write->bytes = NULL;
        }
    } else if (write->destination == TO_OUTPUT) {
        sim->counts[SIM_OUTPUTS]++;
        record->outputs[write->emit_index]++;
        sim_check_output(sim, record, write->emit_index);
    } else {
        struct sim_log *log = &sim->topics[LANE_RETRY].logs[write->at.partition];
        record->retry_copies++;
        write->bytes->record.timestamp_ms = sim_now_ms(sim);
        write->at.offset = sim_append(sim, log, record, &write->bytes->record)->offset;
    }
    log_debug(NULL, "record %td from %d lands in destination %d, at [%d]@%" PRId64,
              record != NULL ? record - sim->records : -1, write->reader->member->number,
              write->destination, write->at.partition, write->at.offset);
}

static void land_or_drop(struct sim_write *write, bool lands) {
    if (lands) {
        land(write);
    }
    if (write->bytes != NULL) {
        task_free(write->bytes);
    }
    write->reader->member->sim->unlanded--;
}

static void land_late(void *subject) {
    struct sim_write *write = subject;
    land_or_drop(write, sim_one_in(write->reader->member->sim, 2));
}

static void set_result(struct sim_member *member, struct write *write, enum write_result result) {
    write->result = result;
    write->why = result != WRITE_DONE ? "the model says no" : NULL;
    if (result != WRITE_DONE) {
        sim_note_trouble(member, LONGEST_RESEND_MS);
    }
}

static void note_acknowledged(const struct sim_write *write) {
    struct partition_reader *reader = write->reader;
    const struct sim_entry *entry = write->entry;
    if (write->destination == TO_OUTPUT) {
        reader->acknowledged_emits[entry->index] |= (uint8_t)(1 << write->emit_index);
        if (reader->acknowledged_emits[entry->index] + 1 != 1 << entry->record->emit_count) {
            return;
        }
    }
    reader->finished.has[entry->index] = true;
    reader->member->sim->counts[SIM_PARKED] +=
        write->destination == TO_RETRY && entry->record->key >= 0 && !reader->is_closed;
}

/* A drain or a revoke waits only so long for a write, and not for one that the limit on parked keys
 * has held back. */
static bool is_overdue(const struct sim_write *write) {
    const struct sim_member *member = write->reader->member;
    return sim_now_ms(member->sim) >= sim_stop_by_ms(write->reader) ||
           (write->destination == TO_RETRY && member->settings.routing.parked_keys < SIM_RECORDS);
}

/* As when another record's emit has overtaken this one's last. */
static bool passes_for_done(const struct sim_write *write) {
    const struct delivery *delivery = write->write->delivery;
    return write->destination == TO_OUTPUT && write->result == WRITE_FAILED &&
           write->write == &delivery->writes[delivery->count - 1] &&
           sim_now_ms(write->reader->member->sim) % 2 == 0;
}

static void answer(void *subject) {
    struct sim_write *write = subject;
    struct sim_member *member = write->reader->member;
    write->is_answered = true;
    member->producer.single_backlog -= write->writer == WRITER_SINGLE;
    if (!sim_wake(member)) {
        return;
    }
    set_result(member, write->write, write->result);
    if (!write->reader->is_closed && is_overdue(write)) {
        sim_note_trouble(member, 0);
    }
    write->write->at = write->at;
    if (write->result == WRITE_DONE && write->destination != TO_OUTPUT &&
        sim_fault(member->sim, SIM_ACKS_WITHOUT_OFFSET, 20)) {
        write->write->at.offset = -1;
        sim_note_trouble(member, LONGEST_RESEND_MS);
    } else if (write->result == WRITE_DONE && write->entry != NULL) {
        note_acknowledged(write);
    } else if (passes_for_done(write)) {
        member->sim->counts[SIM_ACKS_WITHOUT_OFFSET]++;
        *write->write = (struct write){write->write->delivery, WRITE_DONE, .at = {0, -1}};
    }
    lane_on_written(write->write);
}

static enum write_result verdict(const struct sim_write *write) {
    static const enum write_result failures[] = {WRITE_FAILED, WRITE_FAILED, WRITE_FAILED,
                                                 WRITE_NO_TOPIC, WRITE_FORBIDDEN};
    struct sim *sim = write->reader->member->sim;
    enum write_result refusal = write->batch->refusal;
    if (refusal != WRITE_DONE) {
        sim->counts[SIM_REFUSED_BYSTANDERS] += !write->is_culprit;
        return refusal == WRITE_INVALID && !write->is_culprit ? WRITE_OTHER_INVALID : refusal;
    }
    int odds = write->writer == WRITER_TRANSACTION ? 50 : 7;
    return sim_fault(sim, SIM_FAILED_WRITES, odds) ? failures[sim_below(sim, COUNT_OF(failures))]
                                                   : WRITE_DONE;
}

static void reach_broker(void *subject) {
    struct sim_write *write = subject;
    struct sim_member *member = write->reader->member;
    write->result = verdict(write);
    if (write->result == WRITE_FAILED ||
        (write->result == WRITE_DONE && member->state == SIM_DEAD)) {
        sim_after(member->sim, sim_below(member->sim, LATEST_WRITE_MS), land_late, write);
    } else {
        land_or_drop(write, write->result == WRITE_DONE);
    }
    sim_after(member->sim, sim_latency_ms(member), answer, write);
}

/* The retry topic never takes such a record. The others do once the faults have ended, and the
 * dead-letter topic always takes a pointer. */
static bool is_refused(const struct sim_write *write, const struct emit *record) {
    return write->entry != NULL && write->entry->record->refused_by == write->destination &&
           record->value.data != NULL &&
           (write->destination == TO_RETRY || !write->reader->member->sim->is_calm);
}

static void join_batch(struct sim_member *member, struct sim_write *write,
                       const struct emit *record) {
    struct sim *sim = member->sim;
    struct sim_batch **latest = &member->producer.batches[write->destination];
    write->batch = *latest;
    if (write->writer == WRITER_SINGLE || *latest == NULL || (*latest)->at_ms != sim_now_ms(sim)) {
        write->batch = sim_alloc(sim, sizeof *write->batch);
        write->batch->at_ms = sim_now_ms(sim);
    }
    if (write->writer != WRITER_SINGLE) {
        *latest = write->batch;
    }
    write->is_culprit = is_refused(write, record);
    if (write->is_culprit) {
        write->batch->refusal = write->entry->index % 2 == 0 ? WRITE_TOO_BIG : WRITE_INVALID;
    }
}

static struct task *copy_bytes(const struct emit *record, const struct header *extra,
                               size_t extra_count) {
    struct header headers[SIM_HEADERS];
    SIM_EXPECT(record->header_count + extra_count <= SIM_HEADERS, "headers pile up");
    memcpy(headers, record->headers, record->header_count * sizeof *headers);
    memcpy(headers + record->header_count, extra, extra_count * sizeof *headers);
    return task_new(&(struct record){.topic = "",
                                     .key = record->key,
                                     .value = record->value,
                                     .headers = headers,
                                     .header_count = record->header_count + extra_count});
}

static enum destination destination_of(const struct sim_member *member, const char *topic) {
    if (strcmp(topic, member->sim->topics[LANE_RETRY].name) == 0) {
        return TO_RETRY;
    }
    return strcmp(topic, member->settings.dlq_topic) == 0 ? TO_DLQ : TO_OUTPUT;
}

static bool produce(struct producer *port, enum writer writer, const struct emit *record,
                    int32_t partition, const struct header *extra, size_t extra_count,
                    struct write *lanes_write) {
    struct sim_member *member = member_of(port);
    struct sim *sim = member->sim;
    SIM_EXPECT((writer == WRITER_TRANSACTION) == sim_mode_is(sim, COMMIT_TRANSACTION) &&
                   (writer != WRITER_TRANSACTION || !member->offsets.is_busy) &&
                   (writer != WRITER_SINGLE || member->producer.single_has_started),
               "a record went to a producer that was not ready for it");
    if (sim_fault(sim, SIM_FULL_QUEUES, 60)) {
        set_result(member, lanes_write, WRITE_FAILED);
        return false;
    }
    const struct task *task = lanes_write->delivery->task;
    struct sim_write *write = sim_alloc(sim, sizeof *write);
    write->write = lanes_write;
    write->reader = sim_reader_of(member, task);
    write->entry = sim_entry_of(write->reader, task);
    write->writer = writer;
    write->destination = destination_of(member, record->topic);
    write->at = (struct retry_position){MAX(partition, 0), -1};
    if (write->destination == TO_OUTPUT) {
        write->emit_index = *(const uint8_t *)record->value.data;
    } else if (write->destination == TO_RETRY || sim->letters != NULL) {
        write->bytes = copy_bytes(record, extra, extra_count);
    }
    if (write->destination == TO_DLQ && task->reason == REASON_FOLLOWS) {
        sim_check_follower(write->reader, task);
    }
    sim_check_write(write->reader, write->entry, write->destination, record);
    join_batch(member, write, record);
    SIM_EXPECT(++sim->unlanded < SIM_ENTRIES, "forwards pile up");
    if (writer == WRITER_TRANSACTION) {
        list_append(&member->producer.transaction, &write->link);
    } else {
        member->producer.single_backlog += writer == WRITER_SINGLE;
        sim_after(sim, 1 + sim_latency_ms(member), reach_broker, write);
    }
    return true;
}

bool sim_flush_transaction(struct sim_member *member) {
    bool all_taken = true;
    LIST_EACH (link, &member->producer.transaction) {
        struct sim_write *write = CONTAINER_OF(link, struct sim_write, link);
        write->result = all_taken || sim_one_in(member->sim, 2) ? verdict(write) : WRITE_NOT_SENT;
        all_taken &= write->result == WRITE_DONE;
        if (member->state != SIM_DEAD) {
            set_result(member, write->write, write->result);
            write->write->at = (struct retry_position){0};
        }
    }
    return all_taken;
}

void sim_end_transaction(struct sim_member *member, bool commit) {
    LIST_EACH (link, &member->producer.transaction) {
        list_remove(link);
        land_or_drop(CONTAINER_OF(link, struct sim_write, link), commit);
    }
}

static void start_single_writer(void *subject) {
    struct sim_member *member = subject;
    member->producer.single_has_started = true;
}

static int single_backlog(struct producer *port) {
    struct sim_member *member = member_of(port);
    if (!member->producer.single_is_starting) {
        member->producer.single_is_starting = true;
        sim_after(member->sim, sim_latency_ms(member), start_single_writer, member);
    }
    return member->producer.single_has_started ? member->producer.single_backlog : -1;
}

void sim_open_producer(struct sim_member *member) {
    member->producer.port = (struct producer){produce, single_backlog};
    list_init(&member->producer.transaction);
}
