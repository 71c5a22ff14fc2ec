/* A partition's reader, which behaves as librdkafka does. It checks a leader epoch on a seek and
 * after an election, but not on an assignment. It drops its queue when it finds a truncation,
 * starts over from 0 when it is beyond the log, and never fetches from a topic that was created
 * again. It may deliver records twice where the lane tolerates that. Here a seek may also be lost.
 */
#include <inttypes.h>

#include "tests/support/sim/model.h"

static void fetch(void *subject);

static void fetch_soon(struct partition_reader *reader) {
    if (reader->is_fetching && !reader->fetch_is_due) {
        reader->fetch_is_due = true;
        sim_after(reader->member->sim, 1 + sim_below(reader->member->sim, 20), fetch, reader);
    }
}

static void drop_queue(struct partition_reader *reader) {
    reader->count = 0;
    reader->fetched = reader->passed;
    reader->reported_end = -1;
    fetch_soon(reader);
}

static void move_to(struct partition_reader *reader, int64_t offset, int32_t epoch) {
    reader->passed = (struct sim_cursor){MAX(offset, 0), epoch};
    reader->has_passed = false;
    drop_queue(reader);
}

static void enqueue(struct partition_reader *reader, struct sim_offer offer) {
    reader->queue[(reader->first + reader->count++) % SIM_QUEUE_SIZE] = offer;
}

static bool is_at_bad_batch(const struct partition_reader *reader) {
    const struct sim_log *log = reader->log;
    return reader->fetched.offset >= log->bad_batch.start &&
           reader->fetched.offset < log->bad_batch.end &&
           sim_now_ms(reader->member->sim) < log->bad_until_ms;
}

static void fetch(void *subject) {
    struct partition_reader *reader = subject;
    struct sim *sim = reader->member->sim;
    const struct sim_log *log = reader->log;
    struct sim_cursor *fetched = &reader->fetched;
    reader->fetch_is_due = false;
    if (!reader->is_fetching || !reader->is_accepted ||
        topic_ids_differ(reader->member->consumer.topic_id, log->topic->id) ||
        !sim_wake(reader->member)) {
        return;
    }
    if (sim_fault(sim, SIM_READ_PROBLEMS, 50)) {
        lane_on_read_problem(reader->member->lane, reader->partition, "the leader is away");
        fetch_soon(reader);
        return;
    }
    if (fetched->epoch >= 0 && sim_end_of_epoch(log, fetched->epoch) < fetched->offset) {
        move_to(reader, sim_end_of_epoch(log, fetched->epoch), fetched->epoch);
    } else if (fetched->offset > log->end) {
        *fetched = (struct sim_cursor){0, -1};
    }
    for (int left = 1 + sim_below(sim, SIM_QUEUE_SIZE); reader->count < SIM_QUEUE_SIZE; left--) {
        if (left == 0) {
            fetch_soon(reader);
            return;
        }
        if (fetched->offset == log->end || is_at_bad_batch(reader)) {
            if (reader->reported_end != fetched->offset) {
                enqueue(reader, (struct sim_offer){NULL, fetched->offset, is_at_bad_batch(reader)});
            }
            reader->reported_end = fetched->offset;
            return;
        }
        const struct sim_entry *entry = log->entries[fetched->offset++];
        fetched->epoch = entry->epoch;
        reader->reported_end = -1;
        enqueue(reader, (struct sim_offer){entry, entry->offset, false});
    }
}

void sim_notify_readers(struct sim *sim, const struct sim_log *log) {
    SIM_EACH_MEMBER(member, sim) {
        struct partition_reader *reader = member->readers[log->partition];
        if (reader != NULL && reader->log == log) {
            reader->reported_end = -1;
            fetch_soon(reader);
        }
    }
}

static bool offer_record(struct partition_reader *reader, const struct sim_entry *entry) {
    struct sim_member *member = reader->member;
    const struct sim_entry *next = reader->count > 0 ? reader->queue[reader->first].entry : NULL;
    struct header headers[SIM_HEADERS];
    struct arrival arrival = sim_arrival(entry, headers);
    bool outdates =
        progress_outdates_inherited(&reader->partition->progress, entry->offset, entry->epoch);

    log_debug(NULL, "reads %s[%d]@%" PRId64 " of epoch %d: record %td, key %d", member->topic->name,
              reader->log->partition, entry->offset, entry->epoch,
              entry->record - member->sim->records, entry->record->key);
    reader->may_lose_seek = next != NULL && next->record != NULL && !next->has_expired;
    sim_note_rules(member, entry->record);
    bool is_taken = lane_on_record(member->lane, reader->partition, &arrival,
                                   arrival.record.key.size + arrival.record.value.size);
    reader->may_lose_seek = false;
    member->sim->counts[SIM_OUTDATED_RANGES] += is_taken && outdates;
    sim_check_buffer(reader);
    return is_taken;
}

static void hand_over_next(struct partition_reader *reader) {
    struct sim_member *member = reader->member;
    struct sim_offer offer = reader->queue[reader->first];
    reader->first = (reader->first + 1) % SIM_QUEUE_SIZE;
    if (reader->count-- == SIM_QUEUE_SIZE) {
        fetch_soon(reader);
    }
    bool is_taken = true;
    if (offer.is_bad_batch) {
        drop_queue(reader);
        lane_on_bad_batch(member->lane, reader->partition, offer.offset, "bad checksum", false);
    } else if (offer.entry == NULL) {
        is_taken = lane_on_log_end(member->lane, reader->partition, offer.offset,
                                   reader->has_passed ? reader->passed.epoch : INT32_MAX);
    } else {
        reader->passed = (struct sim_cursor){offer.offset + 1, offer.entry->epoch};
        reader->has_passed = true;
        is_taken = offer.entry->record == NULL || offer.entry->has_expired ||
                   offer_record(reader, offer.entry);
    }
    member->sim->counts[SIM_DOUBTS] += !is_taken;
}

static void redeliver(struct partition_reader *reader) {
    reader->finished.may_repeat = true;
    reader->member->sim->has_gone_back = true;
    int64_t offset = reader->passed.offset - 1 - sim_below(reader->member->sim, 4);
    move_to(reader, offset, -1);
}

void sim_hand_over_records(struct sim_member *member) {
    struct sim *sim = member->sim;
    for (bool any = true; any;) {
        any = false;
        for (int i = 0; i < SIM_PARTITIONS; i++) {
            struct partition_reader *reader = member->readers[i];
            if (reader == NULL || reader->count == 0 ||
                !lane_wants_records(member->lane, reader->partition)) {
                continue;
            }
            any = true;
            hand_over_next(reader);
            if (reader->has_passed && !sim->logs_change && reader->log->bad_batch.end == 0 &&
                lane_tolerates_repeats(member->lane, reader->partition) &&
                sim_fault(sim, SIM_REDELIVERIES, 1000)) {
                redeliver(reader);
            }
        }
    }
}

struct partition_reader *sim_reader_of(const struct sim_member *member, const struct task *task) {
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        if (member->readers[i] != NULL && member->readers[i]->partition == task->partition) {
            return member->readers[i];
        }
    }
    sim_fail("a task outlived its partition");
}

/* The source's log may have lost the task's offset, but the retry topic's is never cut. */
struct sim_entry *sim_entry_of(const struct partition_reader *reader, const struct task *task) {
    const struct sim *sim = reader->member->sim;
    int64_t index = task->record.timestamp_ms;
    SIM_EXPECT(index < sim->record_count, "a record's timestamp changed");
    if (reader->member->settings.id == LANE_RETRY) {
        return reader->log->entries[task->offset];
    }
    return index >= 0 ? sim->records[index].entry : NULL;
}

void sim_start_reader(struct partition_reader *reader, int64_t offset) {
    reader->is_accepted = true;
    reader->has_start = offset >= 0 || offset == OFFSET_BEGINNING;
    move_to(reader, offset, -1);
}

static struct partition_reader *open_reader(struct consumer *port,
                                            const struct topic_partition *name,
                                            struct partition *partition) {
    struct sim_member *member = CONTAINER_OF(port, struct sim_member, consumer.port);
    SIM_EXPECT(member->readers[name->partition] == NULL, "a partition has two readers");
    struct partition_reader *reader = sim_alloc(member->sim, sizeof *reader);
    reader->member = member;
    reader->log = &member->topic->logs[name->partition];
    reader->partition = partition;
    reader->revoked_at_ms = reader->commit_sent_at_ms = NEVER;
    return member->readers[name->partition] = reader;
}

static void close_reader(struct partition_reader *reader) {
    SIM_EXPECT(!reader->is_accepted, "a reader was closed before its partition was released");
    reader->is_closed = true;
    reader->member->readers[reader->log->partition] = NULL;
}

static void set_fetching(struct partition_reader *reader, bool on) {
    SIM_EXPECT(!on || reader->has_start, "a partition was read without a start");
    if (on != reader->is_fetching) {
        reader->is_fetching = on;
        drop_queue(reader);
    }
}

static void seek(struct partition_reader *reader, int64_t offset, int32_t leader_epoch) {
    /* A lane gives up after eight doubts in a row, and each lost seek costs it two. */
    bool is_last_chance = reader->partition->progress.doubts > 6;
    if (!reader->may_lose_seek || is_last_chance ||
        !sim_fault(reader->member->sim, SIM_LOST_SEEKS, 20)) {
        log_debug(NULL, "seeks %" PRId64 " with epoch %d", offset, leader_epoch);
        move_to(reader, offset, leader_epoch);
    }
}

static struct log_bounds bounds(const struct partition_reader *reader) {
    return (struct log_bounds){0, reader->log->end, reader->is_fetching && reader->count == 0};
}

static void answer_batch_end(void *subject) {
    struct partition_reader *reader = subject;
    const struct sim_log *log = reader->log;
    if (reader->is_closed || !sim_wake(reader->member)) {
        return;
    }
    bool fails = sim_fault(reader->member->sim, SIM_FAILED_LOOKUPS, 4);
    for (int64_t offset = log->bad_batch.start; !fails && offset < log->bad_batch.end; offset++) {
        log->entries[offset]->record->is_in_skipped_batch = true;
    }
    lane_on_batch_end(reader->member->lane, reader->partition, reader->bad_offset,
                      log->bad_batch.end, fails ? "timed out" : NULL);
}

static void find_batch_end(struct partition_reader *reader, int64_t offset) {
    reader->bad_offset = offset;
    sim_after(reader->member->sim, sim_latency_ms(reader->member), answer_batch_end, reader);
}

void sim_add_reader_requests(struct consumer *port) {
    port->open_reader = open_reader;
    port->close_reader = close_reader;
    port->set_fetching = set_fetching;
    port->seek = seek;
    port->bounds = bounds;
    port->find_batch_end = find_batch_end;
}
