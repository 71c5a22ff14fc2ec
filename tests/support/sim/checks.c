/* The guarantees of docs/guarantees.md and docs/delivery.md, checked against the model's books. */

#include "lane/context.h"
#include "tests/support/sim/model.h"

/** checks: What the simulation checks
 *
 * - No commit covers an unfinished record, and no finished record runs again without cause.
 * - Each key keeps its order across routes and has one call at a time, also while a request is
 *   overdue. Repeats after a crash, and a member that does not yet know of its eviction, are
 *   excused.
 * - No attempt is spent without a failure, and a late success is not sent again.
 * - Each call is on the route that the rules in force give, and one route's trouble leaves no other
 *   idle.
 * - With `hold.key`, no record runs past an open letter or follows one that was closed before it
 *   was read.
 * - Only a partition's owner runs or commits it, and only between its hooks.
 * - `at-most-once` starts nothing twice, and `transaction` writes each output once.
 * - A drain, a revoke or a stop that meets no fault ends in time, and repeats and loses nothing.
 * - Calls, the buffer and the backlog keep to their limits, and a lane never sleeps while it has
 *   work. */

#define LARGEST_TASK 1600
#define FINAL_COMMIT_MS 1000

const struct lane_context *sim_context_of(const struct sim_member *member) {
    return CONTAINER_OF(lane_metrics(member->lane), struct lane_context, metrics);
}

/* Records. */

bool sim_has_delivered(const struct sim_record *record) {
    bool delivered = record->has_succeeded;
    for (int i = 0; i < record->emit_count; i++) {
        delivered &= record->outputs[i] > 0;
    }
    return delivered;
}

/* A commit may call the rest of a skipped batch finished before its dead letter has landed. If the
 * next owner can read the batch after all, it runs the first record and writes no letter. */
static bool is_given_up(const struct sim_record *record) {
    const struct sim_log *log = record->entry->log;
    return record->is_pointed_to || (record->is_in_skipped_batch && log->bad_until_ms != NEVER &&
                                     record->entry->offset > log->bad_batch.start);
}

bool sim_is_settled(const struct sim_record *record) {
    return sim_has_delivered(record) || record->is_duplicate || record->dead_letters > 0 ||
           is_given_up(record) || record->is_excused || record->may_be_ignored;
}

/* In a transaction, a key goes on before the writes of its last record have landed. */
static bool lets_key_go_on(const struct sim *sim, const struct sim_record *record) {
    return sim_is_settled(record) || record->is_in_skipped_batch ||
           (sim_mode_is(sim, COMMIT_TRANSACTION) &&
            (record->has_succeeded || record->has_failed_for_good || record->is_skipped ||
             record->is_undecodable));
}

/* Equal for records that keep their order, or -1. */
static int order_key_of(const struct sim *sim, const struct sim_record *record) {
    if (sim->ordering == SIM_BY_NOTHING || record - sim->records < sim->first_ordered) {
        return -1;
    }
    if (sim->ordering == SIM_BY_PARTITION) {
        return 0;
    }
    if (record->is_undecodable &&
        (sim->ordering == SIM_BY_VALUE || sim->tenancy == SIM_TENANT_IN_VALUE)) {
        return record->key;
    }
    bool has_field = record->order >= 0 && sim->ordering != SIM_BY_KEY;
    int key = has_field ? SIM_RECORDS + record->order : record->key;
    return key >= 0 && sim->tenancy != SIM_NO_TENANTS ? key + 2 * SIM_RECORDS * (record->tenant + 1)
                                                      : key;
}

bool sim_are_ordered(const struct sim *sim, const struct sim_record *a,
                     const struct sim_record *b) {
    return a->entry->log == b->entry->log && order_key_of(sim, a) >= 0 &&
           order_key_of(sim, a) == order_key_of(sim, b);
}

static bool same_bytes(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.data == NULL) == (b.data == NULL) &&
           (a.data == NULL || b.data == NULL || memcmp(a.data, b.data, a.size) == 0);
}

static void check_bytes(const struct sim_record *record, const struct emit *seen) {
    const struct record *sent = &record->entry->bytes->record;
    SIM_EXPECT(same_bytes(seen->key, sent->key) && same_bytes(seen->value, sent->value) &&
                   seen->header_count == sent->header_count &&
                   same_bytes(seen->headers[0].value, sent->headers[0].value) &&
                   same_bytes(seen->headers[1].value, sent->headers[1].value),
               "a record's bytes changed");
}

/* Calls. */

int64_t sim_stop_by_ms(const struct partition_reader *reader) {
    const struct sim_member *member = reader->member;
    int64_t time_ms = member->state != SIM_RUNNING ? member->drain_ends_at_ms : NEVER;
    if (reader->revoked_at_ms != NEVER) {
        int64_t drain_ms =
            member->consumer.event != REBALANCE_LOSS ? member->settings.revoke_drain_ms : 0;
        time_ms = MIN(time_ms, reader->revoked_at_ms + drain_ms + member->sim->times[0].return_ms);
    }
    return time_ms;
}

static const struct job *job_by_link(const struct list *link) {
    return CONTAINER_OF(link, struct job, link);
}

static bool is_calling(const struct partition_reader *reader) {
    LIST_EACH (link, &reader->member->executor.jobs) {
        if (job_by_link(link)->reader == reader) {
            return true;
        }
    }
    return false;
}

void sim_note_recovery(struct sim_pool *pool) {
    pool->unavailable_count = 0;
    pool->is_out = false;
}

/* After a false alarm it takes more records to open the breaker; unit/scheduler pins down how many.
 */
static int64_t unavailable_limit(const struct sim_pool *pool) {
    const struct breaker *breaker = &sim_lanes_route(pool)->breaker;
    return sim_now_ms(pool->member->sim) < breaker->tolerant_until_ms ? breaker->tolerance
                                                                      : BREAKER_UNAVAILABLE_LIMIT;
}

/* With tenants, a route's breaker counts those and not records. */
void sim_note_outcome(struct sim_pool *pool, const struct sim_entry *entry, enum outcome outcome) {
    pool->has_met_trouble |=
        outcome != OUTCOME_OK && outcome != OUTCOME_DUPLICATE && outcome != OUTCOME_BUSY;
    if (outcome == OUTCOME_OK || outcome == OUTCOME_DUPLICATE || outcome == OUTCOME_BUSY) {
        sim_note_recovery(pool);
    } else if (outcome == OUTCOME_OUTAGE) { /* of the dedup store, which needs no second witness */
        pool->is_out = true;
    } else if (outcome == OUTCOME_UNAVAILABLE && !entry->record->was_unavailable &&
               !pool->settings.tenant.is_on) {
        entry->record->was_unavailable = true;
        pool->is_out |= ++pool->unavailable_count >= unavailable_limit(pool);
    }
}

static void check_tenant(const struct job *job) {
    int64_t jobs = 1, most = job->pool->settings.tenant.workers;
    LIST_EACH (link, &job->reader->member->executor.jobs) {
        const struct job *other = job_by_link(link);
        jobs +=
            other->pool == job->pool && other->entry->record->tenant == job->entry->record->tenant;
    }
    SIM_EXPECT(most == 0 || jobs <= most, "a tenant had more calls than its `workers`");
}

void sim_check_submission(const struct job *job) {
    const struct sim_member *member = job->reader->member;
    const struct record *seen = &job->task->record;
    SIM_EXPECT(job->entry != NULL, "the pointer to a bad batch was given to the handler");
    const struct sim_record *record = job->entry->record;
    SIM_EXPECT(strcmp(seen->topic, record->entry->log->topic->name) == 0 &&
                   seen->partition == record->entry->log->partition &&
                   seen->offset == record->entry->offset,
               "a call did not see the original position");
    check_bytes(record,
                &(struct emit){NULL, seen->key, seen->value, seen->headers, seen->header_count});
    SIM_EXPECT(sim_check_route(job->reader->member, record, job->task) == job->pool,
               "a job went to another route than the rules give");
    sim_check_decoded(job);
    check_tenant(job);
    SIM_EXPECT(job->task->attempts <= record->failed_calls,
               "an attempt was spent without a failure");
    SIM_EXPECT(!job->pool->is_out || job->pool->count == 0,
               "more than one probe ran during an outage");
    SIM_EXPECT(member->sim->store != SIM_REDIS || sim_holds_lease(member, job->task),
               "a call had no lease");
}

static void check_order(const struct sim *sim, const struct job *job) {
    const struct sim_record *record = job->entry->record;
    const struct sim_member *caller = job->reader->member;
    if (job->task->record.replay && sim_may_have_other_key(record)) {
        return;
    }
    for (const struct sim_record *earlier = sim->records; earlier < record; earlier++) {
        if (!sim_are_ordered(sim, earlier, record)) {
            continue;
        }
        if (!lets_key_go_on(sim, earlier)) {
            log_debug(NULL, "record %td has not settled", earlier - sim->records);
            sim_fail("a record started before an earlier one of its key had settled");
        }
        SIM_EXPECT(!sim_holds_key(sim, earlier), "a record ran past a dead letter of its key");
    }
    /* The other members cannot run this partition, unless they have been evicted. */
    LIST_EACH (link, &caller->executor.jobs) {
        const struct job *other = job_by_link(link);
        SIM_EXPECT(
            !other->is_running || other->reader != job->reader ||
                (other->task->record.replay && sim_may_have_other_key(other->entry->record)) ||
                !sim_are_ordered(sim, other->entry->record, record),
            "two calls ran at once for one key");
    }
}

static void note_route(const struct sim *sim, const struct job *job) {
    struct sim_record *record = job->entry->record;
    const char *name = job->pool->settings.name;
    if (job->reader->member->settings.id == LANE_RETRY) {
        sim->counts[SIM_RETRIES_OF_OLD_ORDERINGS] += record - sim->records < sim->first_ordered;
        sim->counts[SIM_REROUTED_RETRIES] +=
            record->last_route != NULL && strcmp(record->last_route, name) != 0;
    }
    for (const struct sim_record *earlier = record; sim->has_routes && earlier-- > sim->records;) {
        if (sim_are_ordered(sim, earlier, record)) {
            sim->counts[SIM_KEYS_RETRIED_ACROSS_ROUTES] += earlier->retry_copies > 0 &&
                                                           earlier->last_route != NULL &&
                                                           strcmp(earlier->last_route, name) != 0;
            break;
        }
    }
    record->last_route = name;
}

static bool commit_covers(const struct sim_commit *commit, int64_t offset) {
    struct checkpoint checkpoint = sim_read_commit(commit);
    bool covers = checkpoint_has_finished(&checkpoint, offset);
    checkpoint_clear(&checkpoint);
    return covers;
}

static void check_ownership(const struct partition_reader *reader) {
    SIM_EXPECT(reader->log->owner == reader->member || reader->member->consumer.is_evicted,
               "a member ran or committed a partition that was not its own");
}

void sim_check_call(const struct job *job) {
    const struct partition_reader *reader = job->reader;
    const struct sim_member *member = reader->member;
    const struct sim *sim = member->sim;
    const struct sim_record *record = job->entry->record;
    log_debug(NULL, "record %td starts", record - sim->records);
    check_ownership(reader);
    check_order(sim, job);
    const struct sim_route *route = sim_route_of(member, record);
    SIM_EXPECT(route != NULL && !route->settings.ignores &&
                   job->pool == &member->executor.pools[route->id],
               "a call started on a route that a reload had taken from it");
    note_route(sim, job);
    SIM_EXPECT(reader->is_announced && reader->hook_ends_at_ms <= sim_now_ms(sim),
               "a call started before the assigned hook had returned");
    SIM_EXPECT(sim_now_ms(sim) <= reader->revoked_at_ms,
               "a call started on a partition that is being revoked");
    SIM_EXPECT(
        member->state == SIM_RUNNING && !member->is_paused && !job->pool->is_paused &&
            !member->has_paused[reader->log->partition] &&
            (!member->has_paused_tenant || record->tenant != 0 || sim->tenancy == SIM_NO_TENANTS),
        "a call started during a drain or a pause");
    SIM_EXPECT(!reader->finished.has[job->entry->index] || reader->finished.may_repeat,
               "a record ran again although it was finished at the last commit");
    if (sim_mode_is(sim, COMMIT_AT_MOST_ONCE) && !record->is_cut) {
        SIM_EXPECT(record->calls == 0, "a record ran twice in at-most-once mode");
        SIM_EXPECT(commit_covers(&reader->log->commit, job->entry->offset),
                   "a record started before a commit had passed it in at-most-once mode");
    }
}

void sim_check_call_end(const struct job *job) {
    const struct sim_member *member = job->reader->member;
    SIM_EXPECT(!job->is_running || sim_now_ms(member->sim) <= sim_stop_by_ms(job->reader),
               "a call outlasted the time of a drain or a revoke");
}

/* So with a `revoke.drain` of deadline and grace, the next owner never meets an open request. */
void sim_check_cancellation(const struct job *job, enum cancel_reason reason) {
    const struct sim_member *member = job->reader->member;
    SIM_EXPECT(reason != CANCEL_REVOKED ||
                   sim_now_ms(member->sim) >=
                       job->reader->revoked_at_ms + member->settings.revoke_drain_ms,
               "a revoke cancelled a call before its time");
}

void sim_check_hook(const struct partition_reader *reader, bool assigns) {
    SIM_EXPECT(reader != NULL && reader->is_announced != assigns,
               "the assigned and revoked hooks did not take turns");
    SIM_EXPECT(!is_calling(reader), "a hook ran beside a call of its partition");
}

/* Writes. */

void sim_check_write(const struct partition_reader *reader, const struct sim_entry *entry,
                     enum destination destination, const struct emit *bytes) {
    if (entry == NULL) {
        return;
    }
    LIST_EACH (link, &reader->member->executor.jobs) {
        SIM_EXPECT(job_by_link(link)->entry != entry || reader->finished.may_repeat,
                   "a record was forwarded before its call had stopped");
    }
    if (destination == TO_OUTPUT) {
        SIM_EXPECT(entry->record->has_succeeded, "a call that failed had an output");
    } else if (bytes->value.data != NULL || !entry->record->is_skipped) {
        check_bytes(entry->record, bytes);
    }
}

static void check_written_once(const struct sim *sim, const struct sim_record *record, int index) {
    SIM_EXPECT(!sim_mode_is(sim, COMMIT_TRANSACTION) || record->is_cut ||
                   record->outputs[index] + record->dead_letters <= 1,
               "a record had a second output or dead letter in transaction mode");
}

void sim_check_output(const struct sim *sim, const struct sim_record *record, int index) {
    check_written_once(sim, record, index);
    for (const struct sim_record *earlier = sim->records; earlier < record; earlier++) {
        SIM_EXPECT(!sim_are_ordered(sim, earlier, record) || sim_is_settled(earlier) ||
                       earlier->is_in_skipped_batch || record->is_cut ||
                       (sim->letters != NULL && sim_may_have_other_key(record)),
                   "an output overtook that of an earlier record of its key");
    }
}

void sim_check_dead_letter(const struct sim *sim, const struct sim_record *record) {
    check_written_once(sim, record, 0);
    SIM_EXPECT(record->has_failed_for_good || record->is_skipped || record->is_undecodable ||
                   record->has_followed,
               "a record was dead-lettered with attempts left");
}

/* Commits. */

/* A commit speaks only of the log that it names, up to the epoch that it names. */
static bool speaks_of(const struct sim *sim, const struct checkpoint *checkpoint,
                      const struct sim_entry *entry) {
    return !sim->logs_change || (entry->epoch <= checkpoint->log_epoch &&
                                 !topic_ids_differ(checkpoint->topic_id, entry->log->topic->id));
}

static void check_covered_records(const struct partition_reader *reader,
                                  const struct sim_commit *commit) {
    const struct sim *sim = reader->member->sim;
    const struct sim_log *log = reader->log;
    bool is_main = reader->member->settings.id == LANE_MAIN;
    struct checkpoint checkpoint = sim_read_commit(commit);
    for (int64_t offset = 0; offset < log->end; offset++) {
        const struct sim_entry *entry = log->entries[offset];
        const struct sim_record *record = entry->record;
        SIM_EXPECT(
            record == NULL || entry->has_expired || record->is_in_skipped_batch ||
                record->may_be_ignored ||
                ((commit->finished.has[entry->index] || sim_mode_is(sim, COMMIT_TRANSACTION)) &&
                 (sim_is_settled(record) || (is_main && record->retry_copies > 0))) ||
                !checkpoint_has_finished(&checkpoint, offset) ||
                !speaks_of(sim, &checkpoint, entry),
            "a commit covered an unfinished record");
    }
    checkpoint_clear(&checkpoint);
}

static void note_spent(struct partition_reader *reader, const struct sim_commit *commit) {
    struct checkpoint checkpoint = sim_read_commit(commit);
    for (int64_t offset = 0; offset < reader->log->end; offset++) {
        reader->is_spent[reader->log->entries[offset]->index] |=
            checkpoint_has_finished(&checkpoint, offset);
    }
    checkpoint_clear(&checkpoint);
    if (reader->member->consumer.is_evicted) {
        sim_excuse_losses(reader->member);
    }
}

void sim_check_commit_request(struct partition_reader *reader, const struct sim_commit *commit) {
    const struct sim *sim = reader->member->sim;
    check_ownership(reader);
    reader->commit_sent_at_ms = sim_now_ms(sim);
    if (sim_mode_is(sim, COMMIT_AT_MOST_ONCE)) {
        note_spent(reader, commit);
    } else if (!sim_mode_is(sim, COMMIT_TRANSACTION)) {
        check_covered_records(reader, commit);
    }
}

void sim_check_stored_commit(const struct partition_reader *reader,
                             const struct sim_commit *commit) {
    if (sim_mode_is(reader->member->sim, COMMIT_TRANSACTION)) {
        check_covered_records(reader, commit);
    }
}

/* Drains and revokes. */

bool sim_was_troubled(const struct sim_member *member, int64_t since_ms) {
    return member->troubled_until_ms >= since_ms || member->consumer.is_evicted ||
           member->sim->metadata_limit < SIM_METADATA_SIZE;
}

static void excuse_losses(const struct partition_reader *reader) {
    for (int64_t offset = 0; offset < reader->log->end; offset++) {
        const struct sim_entry *entry = reader->log->entries[offset];
        if (entry->record != NULL && reader->is_spent[entry->index] &&
            !sim_is_settled(entry->record)) {
            entry->record->is_excused = true;
            reader->member->sim->counts[SIM_EXCUSED_LOSSES]++;
        }
    }
}

void sim_excuse_losses(const struct sim_member *member) {
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        if (member->readers[i] != NULL) {
            excuse_losses(member->readers[i]);
        }
    }
}

/* Whether the next owner would lose a record or, in the other modes, repeat one. */
static bool commit_is_behind(const struct partition_reader *reader) {
    struct sim *sim = reader->member->sim;
    const struct sim_log *log = reader->log;
    bool is_behind = false;
    struct checkpoint stored = sim_read_commit(&log->commit);
    for (int64_t offset = 0; offset < log->end && !is_behind; offset++) {
        const struct sim_entry *entry = log->entries[offset];
        if (entry->record == NULL) {
            continue;
        }
        if (sim_mode_is(sim, COMMIT_AT_MOST_ONCE)) {
            /* The first record of a skipped batch stands for its dead letter. */
            bool is_passed_over =
                entry->record->is_in_skipped_batch && offset > log->bad_batch.start;
            bool is_owed = reader->is_spent[entry->index] && !sim_is_settled(entry->record) &&
                           !is_passed_over && speaks_of(sim, &stored, entry);
            is_behind = is_owed && checkpoint_has_finished(&stored, offset);
            sim->counts[SIM_GIVEN_BACK] += is_owed && !is_behind;
        } else if (reader->finished.has[entry->index]) {
            is_behind = !reader->committed.has[entry->index] && !reader->finished.may_repeat;
        } else if (sim_mode_is(sim, COMMIT_TRANSACTION) && offset >= stored.offset) {
            break;
        }
    }
    checkpoint_clear(&stored);
    return is_behind;
}

void sim_check_drain(const struct sim_member *member) {
    enum drain_state state = lane_drain_state(member->lane);
    if (state == DRAIN_UNDER_WAY) {
        SIM_EXPECT(sim_now_ms(member->sim) <= member->drain_ends_at_ms + FINAL_COMMIT_MS,
                   "a drain outlasted its time");
        return;
    }
    SIM_EXPECT(list_is_empty(&member->executor.jobs), "a call outlasted a drain");
    SIM_EXPECT(state == DRAIN_SUCCEEDED || sim_was_troubled(member, member->drain_began_at_ms),
               "a drain failed without cause");
    /* A record whose write has just failed is left out of the last transaction, which succeeds. */
    if (state == DRAIN_FAILED || (sim_mode_is(member->sim, COMMIT_TRANSACTION) &&
                                  sim_was_troubled(member, member->drain_began_at_ms))) {
        return;
    }
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        SIM_EXPECT(member->readers[i] == NULL || !commit_is_behind(member->readers[i]),
                   "a drain succeeded although records will repeat or are lost");
    }
}

void sim_check_release(const struct partition_reader *reader) {
    const struct sim_member *member = reader->member;
    const struct sim *sim = member->sim;
    SIM_EXPECT(!is_calling(reader), "a partition was released while a call ran");
    SIM_EXPECT(!reader->is_announced && reader->hook_ends_at_ms <= sim_now_ms(sim),
               "a partition was released before the revoked hook had returned");
    if (!commit_is_behind(reader)) {
        return;
    }
    int64_t began_at_ms =
        member->state == SIM_RUNNING ? reader->revoked_at_ms : member->drain_began_at_ms;
    SIM_EXPECT(sim_was_troubled(member, began_at_ms),
               "an orderly revoke or stop left records to repeat, or lost them");
    if (sim_mode_is(sim, COMMIT_AT_MOST_ONCE)) {
        SIM_EXPECT(lane_metrics(member->lane)->records_lost_total > 0 ||
                       lane_drain_state(member->lane) == DRAIN_FAILED,
                   "records were lost in silence");
        excuse_losses(reader);
    }
}

/* Bounds and progress. */

void sim_check_buffer(const struct partition_reader *reader) {
    const struct scheduler *scheduler = reader->partition->scheduler;
    const struct sim_member *member = reader->member;
    struct load limit = member->settings.scheduling.buffer;
    if (sim_context_of(member)->metrics.records_refetched_total > 0) {
        limit = (struct load){(3 * limit.records + 1) / 2, (3 * limit.bytes + 1) / 2};
    }
    int64_t stubs = sim_count_stubs(member), most_stubs = member->settings.backlog_records;
    member->sim->counts[SIM_FULL_BACKLOGS] += stubs > 0 && stubs >= most_stubs;
    SIM_EXPECT(stubs == 0 ||
                   (most_stubs > 0 && stubs <= most_stubs + SIM_PARTITIONS * (limit.records + 1) +
                                                   member->second_reader.failures),
               "the backlog outgrew its limit");
    SIM_EXPECT(scheduler->buffer.used.records <= limit.records + SIM_PARTITIONS &&
                   scheduler->buffer.used.bytes - scheduler->emitted.used.bytes -
                           scheduler->decoded_bytes <=
                       limit.bytes + (int64_t)(SIM_PARTITIONS + 1) * LARGEST_TASK,
               "the buffer outgrew its limit");
}

void sim_check_turn(const struct sim_member *member) {
    int64_t due_since_ms = sim_now_ms(member->sim) - member->settings.routing.commit_interval_ms;
    for (int i = 0; i < SIM_PARTITIONS && member->settings.id == LANE_RETRY; i++) {
        const struct partition_reader *reader = member->readers[i];
        SIM_EXPECT(reader == NULL || member->offsets.is_busy || reader->revoked_at_ms != NEVER ||
                       reader->commit_sent_at_ms > due_since_ms,
                   "the retry lane let an interval pass without a commit");
    }
}

static bool is_at_rest(const struct sim_member *member) {
    const struct lane_context *context = sim_context_of(member);
    return member->state == SIM_RUNNING && !member->is_settling &&
           list_is_empty(&member->gate.leases) && context->router.parking.keys == 0 &&
           context->router.keys_about_to_park == 0 && context->scheduler.buffer.used.bytes == 0 &&
           sim_count_stubs(member) == 0;
}

bool sim_is_finished(const struct sim *sim) {
    bool finished =
        sim->unlanded == 0 && (sim->trouble == SIM_NO_TROUBLE || sim->record_count == SIM_RECORDS);
    for (int i = 0; i < sim->record_count && finished; i++) {
        finished = sim_is_settled(&sim->records[i]);
    }
    for (int lane = 0; lane < sim->lane_count; lane++) {
        for (int i = 0; i < sim->topics[lane].partition_count; i++) {
            const struct sim_log *log = &sim->topics[lane].logs[i];
            /* Such a row from before a cut stays until the log has passed it. */
            finished &= log->commit.offset == log->end ||
                        (log->commit.offset > log->end && log->has_stray_row);
        }
    }
    SIM_EACH_MEMBER(member, sim) {
        finished = finished && is_at_rest(member);
    }
    return finished;
}
