/* The logs, and the producer that writes the source topic while the faults last. */
#include <stdio.h>

#include "tests/support/sim/model.h"

#define LONGEST_BURST 16

struct sim_entry *sim_append(struct sim *sim, struct sim_log *log, struct sim_record *record,
                             const struct record *bytes) {
    SIM_EXPECT(log->entries_ever < SIM_ENTRIES, "forwards never end");
    struct sim_entry *entry = sim_alloc(sim, sizeof *entry);
    *entry = (struct sim_entry){
        .log = log,
        .record = record,
        .bytes = record != NULL ? task_new(bytes) : NULL,
        .offset = log->end,
        .epoch = log->epoch,
        .index = log->entries_ever++,
    };
    log->entries[log->end++] = entry;
    sim_notify_readers(sim, log);
    return entry;
}

struct arrival sim_arrival(const struct sim_entry *entry, struct header headers[SIM_HEADERS]) {
    struct arrival arrival = {entry->bytes->record, headers, entry->epoch};
    memcpy(headers, arrival.record.headers, arrival.record.header_count * sizeof *headers);
    arrival.record.topic = entry->log->topic->name;
    arrival.record.partition = entry->log->partition;
    arrival.record.offset = entry->offset;
    arrival.record.headers = headers;
    return arrival;
}

int64_t sim_end_of_epoch(const struct sim_log *log, int32_t epoch) {
    int64_t offset = log->end;
    while (offset > 0 && log->entries[offset - 1]->epoch > epoch) {
        offset--;
    }
    return offset;
}

static void write_script(struct sim *sim, struct sim_record *record) {
    static const enum destination refusers[] = {TO_RETRY, TO_RETRY, TO_DLQ, TO_OUTPUT};
    record->original = record;
    record->key = sim_below(sim, sim->key_count + 1) - 1;
    record->order = sim_one_in(sim, 5) ? -1 : sim_below(sim, sim->key_count);
    record->type = sim_below(sim, SIM_TYPES + 1) - 1;
    record->tenant = sim_one_in(sim, 2) ? 0 : sim_below(sim, SIM_TENANTS + 1) - 1;
    if (sim->has_hot_key && sim_one_in(sim, 2)) {
        record->key = record->order = record->tenant = 0;
    }
    record->is_poison = sim_fault(sim, SIM_POISON_RECORDS, 60);
    record->schema =
        sim->settings.decodes && !sim_one_in(sim, 4) ? sim_below(sim, SIM_SCHEMAS) : -1;
    record->is_undecodable = record->schema >= 0 && sim_fault(sim, SIM_UNDECODABLE_RECORDS, 15);
    record->failures = sim_one_in(sim, sim->failure_odds) ? 1 + sim_below(sim, 5) : 0;
    record->is_rejected = sim_one_in(sim, 40);
    if (sim_one_in(sim, sim_mode_is(sim, COMMIT_TRANSACTION) ? 2 : 6)) {
        record->emit_count = 1 + sim_below(sim, SIM_EMITS);
    }
    if (sim_fault(sim, SIM_REFUSED_RECORDS, 12)) {
        record->refused_by = refusers[sim_below(sim, COUNT_OF(refusers))];
    }
}

static size_t write_value(struct sim *sim, struct sim_record *record, char value[SIM_VALUE_SIZE]) {
    int size = 0;
    if (record->schema >= 0) {
        value[size++] = 0;
        value[size++] = (char)record->schema;
    }
    size += sprintf(value + size, "{\"id\":%td,\"%s\":%d,\"%s\":%d,\"%s\":%d,\"copy\":%td}",
                    record->original - sim->records, record->order >= 0 ? "order" : "a",
                    record->order, record->type >= 0 ? "type" : "b", record->type,
                    record->tenant >= 0 ? "tenant" : "c", record->tenant, record - sim->records);
    int padding = sim_below(sim, SIM_VALUE_SIZE - size);
    memset(value + size, ' ', (size_t)padding);
    record->decoded_size =
        (size_t)SIM_VALUE_SIZE + (size_t)sim_below(sim, SIM_DECODED_SIZE - SIM_VALUE_SIZE - 100);
    return (size_t)size + (size_t)padding;
}

static void produce_record(struct sim *sim, struct sim_log *log) {
    int index = sim->record_count;
    struct sim_record *record = &sim->records[index];
    if (sim->store != SIM_NO_STORE && index > 0 && sim_fault(sim, SIM_PRODUCER_DUPLICATES, 8)) {
        struct sim_record *original = record[-1 - sim_below(sim, MIN(index, 4))].original;
        *record = (struct sim_record){
            .original = original,
            .key = original->key,
            .order = original->order,
            .type = original->type,
            .tenant = original->tenant,
            .schema = original->schema,
            .is_undecodable = original->is_undecodable,
            .failures = original->failures,
            .emit_count = original->emit_count,
            .is_rejected = original->is_rejected,
        };
        log = original->entry->log;
    } else {
        write_script(sim, record);
    }
    sim_produce(sim, log);
}

void sim_produce(struct sim *sim, struct sim_log *log) {
    int index = sim->record_count++;
    struct sim_record *record = &sim->records[index];
    char value[SIM_VALUE_SIZE], tenant = (char)('0' + record->tenant);
    char order = (char)('a' + record->order), type = (char)('0' + record->type);
    int id = (int)(record->original - sim->records);
    struct record bytes = {
        .topic = "",
        .timestamp_ms = index,
        .key = {record->key >= 0 ? &record->key : NULL, record->key >= 0 ? sizeof record->key : 0},
        .value = {value, write_value(sim, record, value)},
        .headers = (struct header[]){{"id", {&id, sizeof id}},
                                     {"null", {NULL, 0}},
                                     {record->order >= 0 ? "order" : "a", {&order, 1}},
                                     {record->type >= 0 ? "type" : "b", {&type, 1}},
                                     {record->tenant >= 0 ? "tenant" : "c", {&tenant, 1}}},
        .header_count = 5,
    };
    record->entry = sim_append(sim, log, record, &bytes);
}

static void produce_bad_batch(struct sim *sim, struct sim_log *log) {
    log->bad_batch.start = log->end;
    for (int left = 1 + sim_below(sim, 3); left > 0 && sim->record_count < SIM_RECORDS; left--) {
        produce_record(sim, log);
    }
    log->bad_batch.end = log->end;
    log->bad_until_ms = sim_one_in(sim, 2) ? NEVER : sim_now_ms(sim) + sim_below(sim, 3000);
}

static void produce_burst(void *subject) {
    struct sim *sim = subject;
    struct sim_topic *topic = &sim->topics[LANE_MAIN];
    if (sim->is_calm || sim->trouble != SIM_NO_TROUBLE) {
        return;
    }
    int size = 1 + sim_below(sim, LONGEST_BURST);
    for (int i = 0; i < size && sim->record_count < SIM_RECORDS; i++) {
        struct sim_log *log = &topic->logs[sim_below(sim, topic->partition_count)];
        if (log->bad_batch.end == 0 && !sim->logs_change && sim_fault(sim, SIM_BAD_BATCHES, 300)) {
            produce_bad_batch(sim, log);
        } else {
            produce_record(sim, log);
        }
        while (sim_one_in(sim, 6)) {
            sim_append(sim, log, NULL, NULL);
        }
    }
    sim_after(sim, sim_below(sim, 2 * size * SIM_STORM_MS / SIM_RECORDS), produce_burst, sim);
}

void sim_refill(struct sim *sim, struct sim_log *log) {
    for (int i = 0; i < 2 && log->end < log->commit.offset && sim->record_count < SIM_RECORDS;
         i++) {
        produce_record(sim, log);
    }
    while (log->end < log->commit.offset) {
        sim_append(sim, log, NULL, NULL);
    }
}

void sim_grow_retry_topic(struct sim *sim) {
    sim->topics[LANE_RETRY].partition_count++;
    sim_announce_topics(sim);
    sim_reshuffle(sim, LANE_RETRY);
}

void sim_open_topics(struct sim *sim) {
    sim->cluster = 1;
    for (enum lane_id lane = 0; lane < LANE_COUNT; lane++) {
        struct sim_topic *topic = &sim->topics[lane];
        topic->name = lane == LANE_MAIN ? "orders" : "retries";
        snprintf(topic->id, sizeof topic->id, "%d", ++sim->topics_ever);
        topic->partition_count = 1 + sim_below(sim, SIM_PARTITIONS - (lane == LANE_RETRY));
        for (int32_t i = 0; i < SIM_PARTITIONS; i++) {
            topic->logs[i].topic = topic;
            topic->logs[i].partition = i;
            topic->logs[i].commit.offset = OFFSET_NONE;
            topic->logs[i].commit.leader_epoch = -1;
        }
    }
    sim_after(sim, 0, produce_burst, sim);
}

void sim_free_topics(struct sim *sim) {
    for (int i = 0; i < sim->record_count; i++) {
        task_free(sim->records[i].entry->bytes);
    }
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        const struct sim_log *log = &sim->topics[LANE_RETRY].logs[i];
        for (int64_t offset = 0; offset < log->end; offset++) {
            task_free(log->entries[offset]->bytes);
        }
    }
}
