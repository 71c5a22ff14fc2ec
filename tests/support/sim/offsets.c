/* The offset store. Kafka refuses a commit from a member whose epoch has moved on, and Postgres
 * guards its rows as the real statement does. Where a repeat is allowed, the model is harsher than
 * Kafka: the commit of a dead or evicted member may land at any later time. */
#include <inttypes.h>

#include "tests/support/sim/model.h"

#define COPY_MARK_SIZE 10
#define LATEST_COMMIT_MS 2000

static struct sim_member *member_of(struct offset_store *port) {
    return CONTAINER_OF(port, struct sim_member, offsets.port);
}

struct checkpoint sim_read_commit(const struct sim_commit *commit) {
    struct checkpoint checkpoint =
        checkpoint_read(commit->offset, commit->metadata, strlen(commit->metadata));
    checkpoint.leader_epoch = commit->leader_epoch;
    if (checkpoint.log_epoch < 0) {
        checkpoint.log_epoch = commit->leader_epoch;
    }
    return checkpoint;
}

/* Loading and confirming. */

static void read_position(struct sim_member *member, struct position *position) {
    const struct sim_commit *commit = &member->topic->logs[position->name.partition].commit;
    checkpoint_clear(&position->checkpoint);
    position->checkpoint = sim_read_commit(commit);
    log_debug(NULL, "%d finds %s[%d] at %" PRId64 " %s", member->number, member->topic->name,
              position->name.partition, commit->offset, commit->metadata);

    struct partition_reader *reader = member->readers[position->name.partition];
    if (reader != NULL && !reader->is_announced) {
        member->sim->counts[SIM_MOVED_COMMITS] +=
            position->accepted && reader->loaded_offset != commit->offset;
        reader->loaded_offset = commit->offset;
        reader->finished = reader->committed = commit->finished;
        reader->has_loaded_lags = position->checkpoint.lag_count > 0;
        if (reader->has_loaded_lags) {
            bool is_other = position->checkpoint.lag_rules != lane_lag_rules(&member->settings);
            member->sim->counts[is_other ? SIM_LAGS_OF_OTHER_RULES : SIM_LAGS_INHERITED]++;
            reader->has_dropped_lags |= is_other;
            reader->finished.may_repeat |= reader->has_dropped_lags || member->sim->logs_change;
        }
    }
}

static bool lookup_fails(struct sim_member *member) {
    bool fails = sim_fault(member->sim, SIM_FAILED_LOOKUPS, 10);
    member->offsets.lookup_result = fails ? LOOKUP_FAILED : LOOKUP_DONE;
    return fails;
}

static void answer_lookup(struct sim_member *member,
                          void (*answer)(struct lane *, enum lookup_result, const char *)) {
    enum lookup_result result = member->offsets.lookup_result;
    member->offsets.lookup = NULL;
    if (sim_wake(member)) {
        answer(member->lane, result, result != LOOKUP_DONE ? "no answer" : NULL);
    }
}

static void answer_load(void *member) {
    answer_lookup(member, lane_on_loaded);
}

static void answer_confirmation(void *member) {
    answer_lookup(member, lane_on_confirmed);
}

static void serve_load(void *subject) {
    struct sim_member *member = subject;
    struct positions *positions = member->offsets.lookup;
    if (member->state != SIM_DEAD && !lookup_fails(member)) {
        positions->cluster = member->sim->cluster;
        for (size_t i = 0; i < positions->count; i++) {
            read_position(member, &positions->items[i]);
            memcpy(positions->items[i].topic_id, member->topic->id, TOPIC_ID_SIZE);
        }
        if (member->consumer.topic_id[0] == '\0') {
            memcpy(member->consumer.topic_id, member->topic->id, TOPIC_ID_SIZE);
        }
    }
    int64_t stall_ms = member->consumer.stalled_until_ms - sim_now_ms(member->sim);
    int64_t held_up_ms = sim_below(member->sim, MAX(stall_ms, 0));
    sim_after(member->sim, held_up_ms + sim_latency_ms(member), answer_load, member);
}

static void serve_confirmation(void *subject) {
    struct sim_member *member = subject;
    struct sim *sim = member->sim;
    struct positions *positions = member->offsets.lookup;
    if (member->state != SIM_DEAD && !lookup_fails(member)) {
        for (size_t i = 0; i < positions->count; i++) {
            struct position *position = &positions->items[i];
            struct partition_reader *reader = member->readers[position->name.partition];
            if (reader != NULL && position->checkpoint.offset != OFFSET_NONE) {
                member->consumer.port.seek(reader, position->checkpoint.offset,
                                           position->checkpoint.leader_epoch);
            }
            position->accepted =
                sim->hides_members || member->topic->logs[position->name.partition].owner == member;
            if (position->accepted) {
                read_position(member, position);
            }
        }
        if (sim->hides_members) {
            sim->counts[SIM_UNCHECKED_ASSIGNMENTS]++;
            member->offsets.lookup_result = LOOKUP_UNCHECKED;
        }
    }
    sim_after(sim, sim_latency_ms(member), answer_confirmation, member);
}

static void begin_lookup(struct sim_member *member, struct positions *positions,
                         sim_timer_fn *serve) {
    SIM_EXPECT(member->offsets.lookup == NULL, "two lookups were under way at once");
    member->offsets.lookup = positions;
    sim_after(member->sim, sim_latency_ms(member), serve, member);
}

static void load(struct offset_store *port, struct positions *positions) {
    begin_lookup(member_of(port), positions, serve_load);
}

void sim_confirm(struct consumer *port, struct positions *positions) {
    begin_lookup(CONTAINER_OF(port, struct sim_member, consumer.port), positions,
                 serve_confirmation);
}

/* What all the other requests share. */

static void begin_request(struct sim_member *member, struct positions *positions,
                          sim_timer_fn *serve) {
    SIM_EXPECT(!member->offsets.is_busy, "two commits were under way at once");
    member->offsets.is_busy = true;
    member->offsets.positions = positions;
    member->offsets.answer = (struct commit_answer){COMMIT_DONE};
    sim_after(member->sim, sim_latency_ms(member), serve, member);
}

static void answer_request(void *subject) {
    struct sim_member *member = subject;
    member->offsets.is_busy = false;
    if (!sim_wake(member)) {
        return;
    }
    if (member->offsets.answer.result != COMMIT_DONE) {
        sim_note_trouble(member, 0);
    }
    lane_on_committed(member->lane, &member->offsets.answer);
}

static void end_request(struct sim_member *member, enum commit_result result, const char *problem) {
    member->offsets.answer.result = result;
    member->offsets.answer.problem = problem;
    sim_after(member->sim, sim_latency_ms(member), answer_request, member);
}

static void write_commit(const struct partition_reader *reader, const struct checkpoint *checkpoint,
                         size_t metadata_size, struct sim_commit *commit) {
    const struct sim *sim = reader->member->sim;
    commit->offset = checkpoint->offset;
    commit->leader_epoch = checkpoint->leader_epoch;
    checkpoint_write(checkpoint, commit->metadata, MIN(metadata_size, sizeof commit->metadata));
    commit->finished = reader->finished;
    commit->finished.may_repeat |= sim->metadata_limit < SIM_METADATA_SIZE;
    if (sim_mode_is(sim, COMMIT_TRANSACTION)) {
        for (int i = 0; i < sim->record_count; i++) {
            const struct sim_entry *entry = sim->records[i].entry;
            if (entry->log == reader->log && entry->offset >= commit->offset) {
                commit->finished.has[entry->index] = false;
            }
        }
    }
}

/* librdkafka may abort on a commit that races with the member's leaving. */
static bool owns_any(const struct sim_member *member) {
    for (size_t i = 0; i < COUNT_OF(member->readers); i++) {
        if (member->readers[i] != NULL) {
            return true;
        }
    }
    return false;
}

static void begin_commit(struct sim_member *member, struct positions *positions,
                         size_t metadata_size, bool is_copy, sim_timer_fn *serve) {
    struct sim *sim = member->sim;
    struct sim_commit_request *request = &member->offsets.request;
    size_t mark_size = is_copy && metadata_size > COPY_MARK_SIZE ? COPY_MARK_SIZE : 0;
    SIM_EXPECT(!is_copy || owns_any(member), "a lane that owns nothing sent a commit");
    begin_request(member, positions, serve);
    request->member = member;
    request->epoch = member->consumer.epoch;
    request->cluster = sim->cluster;
    request->is_copy = is_copy;
    request->is_oversized = false;
    request->count = is_copy ? 0 : positions->count;
    for (size_t i = 0; i < positions->count; i++) {
        const struct position *position = &positions->items[i];
        struct sim_commit_part *part = &request->parts[i];
        if (is_copy) {
            checkpoint_write(&position->checkpoint, part->commit.metadata,
                             MIN(metadata_size - mark_size, sizeof part->commit.metadata));
        } else {
            part->reader = member->readers[position->name.partition];
            SIM_EXPECT(part->reader != NULL, "a partition was committed after its release");
            part->previous = position->previous;
            part->is_unnamed =
                position->checkpoint.log_epoch < 0 || position->checkpoint.topic_id[0] == '\0';
            part->reader->log->unnamed_commits += part->is_unnamed;
            write_commit(part->reader, &position->checkpoint, metadata_size, &part->commit);
            sim_check_commit_request(part->reader, &part->commit);
        }
        request->is_oversized |= mark_size + strlen(part->commit.metadata) > sim->metadata_limit;
    }
}

static bool row_takes(const struct sim_commit_part *part) {
    return part->commit.offset >= part->reader->log->commit.offset ||
           part->commit.offset < part->previous;
}

static void store(struct sim_commit_request *request, bool is_answered) {
    struct sim *sim = request->member->sim;
    for (size_t i = 0; i < request->count && request->cluster == sim->cluster; i++) {
        struct sim_commit_part *part = &request->parts[i];
        struct sim_log *log = part->reader->log;
        if (!sim_mode_is(sim, COMMIT_POSTGRES) || row_takes(part)) {
            log_debug(NULL, "%d commits %s[%d] at %" PRId64 " %s", request->member->number,
                      log->topic->name, log->partition, part->commit.offset, part->commit.metadata);
            log->commit = part->commit;
            log->has_stray_row =
                sim_mode_is(sim, COMMIT_POSTGRES) &&
                (!is_answered || log->owner != request->member || part->reader->is_closed);
            sim_check_stored_commit(part->reader, &part->commit);
        }
        part->reader->committed = part->commit.finished;
    }
}

static void note_arrival(const struct sim_commit_request *request) {
    for (size_t i = 0; i < request->count; i++) {
        request->parts[i].reader->log->unnamed_commits -= request->parts[i].is_unnamed;
    }
}

static void store_late(void *subject) {
    struct sim_commit_request *request = subject;
    request->member->sim->unlanded--;
    store(request, false);
}

static void store_later(const struct sim_commit_request *request) {
    struct sim *sim = request->member->sim;
    struct sim_commit_request *copy = sim_alloc(sim, sizeof *copy);
    *copy = *request;
    sim->unlanded++;
    sim_after(sim, sim_below(sim, LATEST_COMMIT_MS), store_late, copy);
}

static bool is_late(struct sim_member *member) {
    struct sim *sim = member->sim;
    return (member->state == SIM_DEAD || member->consumer.is_evicted) &&
           !member->offsets.request.is_copy && !sim->logs_change &&
           (sim_mode_is(sim, COMMIT_WATERMARK) || sim_mode_is(sim, COMMIT_POSTGRES)) &&
           sim_fault(sim, SIM_LATE_COMMITS, 2);
}

/* Why the group's coordinator refuses the request, or NULL. */
static const char *refusal(struct sim_member *member) {
    struct sim_offsets *offsets = &member->offsets;
    if (!member->consumer.is_in_group || offsets->request.epoch != member->consumer.epoch) {
        member->sim->counts[SIM_FENCED_COMMITS]++;
        offsets->answer.member_unknown = !member->consumer.is_in_group;
        return "fenced";
    }
    if (offsets->request.is_oversized) {
        member->sim->counts[SIM_OVERSIZED_METADATA]++;
        offsets->answer.metadata_too_large = true;
        return "metadata too large";
    }
    return sim_fault(member->sim, SIM_FAILED_COMMITS, 12) ? "the coordinator is away" : NULL;
}

static void set_accepted(const struct sim_member *member, bool accepted) {
    for (size_t i = 0; member->state != SIM_DEAD && i < member->offsets.positions->count; i++) {
        member->offsets.positions->items[i].accepted = accepted;
    }
}

/* Stores the request unless there is a problem, and answers. */
static void conclude(struct sim_member *member, const char *problem, enum commit_result failure) {
    note_arrival(&member->offsets.request);
    if (is_late(member)) {
        store_later(&member->offsets.request);
        problem = "timed out";
    } else if (problem == NULL) {
        problem = sim_fault(member->sim, SIM_LOST_COMMIT_ANSWERS, 12) ? "timed out" : NULL;
        store(&member->offsets.request, problem == NULL);
    }
    end_request(member, problem == NULL ? COMMIT_DONE : failure, problem);
}

/* Kafka. */

static void serve_commit(void *subject) {
    struct sim_member *member = subject;
    conclude(member, refusal(member), COMMIT_FAILED);
    set_accepted(member, member->offsets.answer.result == COMMIT_DONE);
}

static void commit(struct offset_store *port, struct positions *positions, size_t metadata_size,
                   bool as_copy) {
    struct sim_member *member = member_of(port);
    SIM_EXPECT(as_copy == sim_mode_is(member->sim, COMMIT_POSTGRES) &&
                   !sim_mode_is(member->sim, COMMIT_TRANSACTION),
               "a commit was of another mode's kind");
    SIM_EXPECT(!as_copy || member->offsets.has_written_rows,
               "Kafka got a copy of positions that Postgres may not have");
    member->offsets.has_written_rows = false;
    begin_commit(member, positions, metadata_size, as_copy, serve_commit);
}

/* Postgres. */

static bool rows_have_gone_back(const struct sim_commit_request *request) {
    bool any = false;
    for (size_t i = 0; i < request->count; i++) {
        const struct sim_commit_part *part = &request->parts[i];
        int64_t stored = MAX(part->reader->log->commit.offset, -1);
        any |= stored < part->previous && stored != part->commit.offset;
    }
    return any;
}

static void serve_rows(void *subject) {
    struct sim_member *member = subject;
    struct sim *sim = member->sim;
    if (rows_have_gone_back(&member->offsets.request)) {
        SIM_EXPECT(sim->logs_change || sim->has_gone_back,
                   "the database seemed restored, although nothing had gone back");
        member->may_fail = true;
        conclude(member, "restored", COMMIT_FATAL);
    } else {
        bool fails = sim_fault(sim, SIM_FAILED_COMMITS, 12);
        conclude(member, fails ? "Postgres is away" : NULL, COMMIT_FAILED);
    }
    member->offsets.has_written_rows = member->offsets.answer.result == COMMIT_DONE;
}

static void write_rows(struct offset_store *port, struct positions *positions,
                       size_t metadata_size) {
    size_t size = metadata_size > COPY_MARK_SIZE ? metadata_size - COPY_MARK_SIZE : 1;
    begin_commit(member_of(port), positions, size, false, serve_rows);
}

/* Transactions. */

static void serve_start(void *member) {
    end_request(member, COMMIT_DONE, NULL);
}

static void start_transactions(struct offset_store *port) {
    begin_request(member_of(port), NULL, serve_start);
}

static void serve_transaction(void *subject) {
    struct sim_member *member = subject;
    const char *problem = sim_flush_transaction(member) ? refusal(member) : "a write failed";
    if (problem == NULL && member->offsets.request.cluster != member->sim->cluster) {
        problem = "the cluster is gone";
    }
    sim_end_transaction(member, problem == NULL);
    conclude(member, problem,
             member->offsets.answer.member_unknown ? COMMIT_FAILED : COMMIT_UNKNOWN);
    if (member->offsets.answer.result == COMMIT_UNKNOWN) {
        member->sim
            ->counts[problem == NULL ? SIM_UNKNOWN_BUT_COMMITTED : SIM_UNKNOWN_AND_ABORTED]++;
    }
}

static void commit_transaction(struct offset_store *port, struct positions *positions,
                               size_t metadata_size) {
    begin_commit(member_of(port), positions, metadata_size, false, serve_transaction);
}

static void serve_abort(void *member) {
    sim_flush_transaction(member);
    sim_end_transaction(member, false);
    end_request(member, COMMIT_FAILED, "a record cannot be written");
}

static void abort_transaction(struct offset_store *port) {
    begin_request(member_of(port), NULL, serve_abort);
}

static void serve_read_back(void *subject) {
    struct sim_member *member = subject;
    for (size_t i = 0; member->state != SIM_DEAD && i < member->offsets.positions->count; i++) {
        struct position *position = &member->offsets.positions->items[i];
        position->accepted = member->topic->logs[position->name.partition].commit.offset ==
                             position->checkpoint.offset;
    }
    sim_note_trouble(member, 10);
    end_request(member, COMMIT_DONE, NULL);
}

static void read_back(struct offset_store *port, struct positions *positions) {
    begin_request(member_of(port), positions, serve_read_back);
}

void sim_open_offsets(struct sim_member *member) {
    member->offsets.port = (struct offset_store){
        .load = load,
        .commit = commit,
        .write_rows = write_rows,
        .start_transactions = start_transactions,
        .commit_transaction = commit_transaction,
        .abort_transaction = abort_transaction,
        .read_back = read_back,
    };
}
