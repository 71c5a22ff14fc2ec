/* Early retries, and the orders of an operator: releases, `weir retry --now`, a tenant's pause and
 * `weir drain --settle`. */
#include "lane/context.h"
#include "tests/support/sim/model.h"

#define LONGEST_ORDER_DELAY_MS 400
#define LONGEST_ROLLOUT_MS 1500

static const char *const version_names[SIM_VERSIONS] = {"v0", "v1", "v2"};

/* Releases. An app is replaced under all members at once, and both versions answer meanwhile. */

static void release(struct sim *sim) {
    struct sim_recovery *recovery = &sim->recovery;
    recovery->old_version = recovery->version;
    recovery->version = (recovery->version + 1 + sim_below(sim, SIM_VERSIONS - 1)) % SIM_VERSIONS;
    recovery->rolls_until_ms = sim_now_ms(sim) + sim_below(sim, LONGEST_ROLLOUT_MS);
    for (int i = 0; i < sim->record_count; i++) {
        sim->records[i].failures = sim_one_in(sim, 4) ? 0 : sim->records[i].failures;
    }
}

int sim_version_of_call(struct sim_member *member) {
    struct sim *sim = member->sim;
    const struct sim_recovery *recovery = &sim->recovery;
    if (!sim_is_http(sim)) {
        return member->version;
    }
    bool is_old = sim_now_ms(sim) < recovery->rolls_until_ms && sim_one_in(sim, 2);
    return is_old ? recovery->old_version : recovery->version;
}

const char *sim_version_name(int version) {
    return version_names[version];
}

/* Orders. */

static struct scope choose_scope(struct sim *sim) {
    struct scope scope = {.lane = LANE_COUNT};
    const struct sim_config *config = sim->config;
    if (sim->has_routes && sim_one_in(sim, 3)) {
        memcpy(scope.route, config->settings[sim_below(sim, (int64_t)config->count)].name,
               sizeof scope.route);
    }
    if (sim->tenancy != SIM_NO_TENANTS && sim_one_in(sim, 3)) {
        scope.has_tenant = true;
        scope.tenant = tenant_named("0");
    }
    return scope;
}

void sim_read_orders(void *subject) {
    struct sim_member *member = subject;
    const struct sim_recovery *recovery = &member->sim->recovery;
    if (member->orders_read < recovery->order_count && sim_wake(member)) {
        lane_take_orders(member->lane, recovery->orders + member->orders_read,
                         (size_t)(recovery->order_count - member->orders_read));
        member->orders_read = recovery->order_count;
    }
}

void sim_change_handler(struct sim *sim) {
    struct sim_recovery *recovery = &sim->recovery;
    if (sim_fault(sim, SIM_RELEASES, 20)) {
        release(sim);
    }
    SIM_EACH_MEMBER(member, sim) {
        if (!sim_is_http(sim) && member->version != recovery->version && sim_one_in(sim, 3)) {
            member->version = recovery->version;
            sim_wake(member);
        }
    }
    if (recovery->order_count < SIM_ORDERS && sim_fault(sim, SIM_RETRY_ORDERS, 20)) {
        recovery->orders[recovery->order_count++] = (struct order){
            ORDER_RETRY_NOW, FROM_GROUP, choose_scope(sim), .at_ms = sim_now_ms(sim)};
        SIM_EACH_MEMBER(member, sim) {
            sim_after(sim, sim_below(sim, LONGEST_ORDER_DELAY_MS), sim_read_orders, member);
        }
    }
}

/* The checks of early attempts. */

static bool order_names(const struct order *order, const char *route,
                        const struct sim_record *record) {
    return (order->scope.route[0] == '\0' || strcmp(order->scope.route, route) == 0) &&
           (!order->scope.has_tenant || record->tenant == 0);
}

static bool has_opened_breaker(const struct sim_member *member) {
    return lane_metrics(member->lane)->breaker_opens_total > 0 ||
           (member->peer != NULL && lane_metrics(member->peer->lane)->breaker_opens_total > 0);
}

/* The other lane's breaker may have opened and closed since this lane's last turn. */
static bool may_have_recovered(const struct sim_member *member) {
    return member->has_met_open_breaker || has_opened_breaker(member) ||
           member->sim->tenancy != SIM_NO_TENANTS;
}

static bool has_cause(const struct job *job, const struct sim_failure *failure) {
    const struct sim_member *member = job->reader->member;
    const struct sim *sim = member->sim;
    bool found = may_have_recovered(member) || sim->recovery.replayed_at_ms > 0 ||
                 job->pool->versions_taken != 1U << failure->version ||
                 member->version != failure->version;
    for (int i = 0; i < member->orders_read; i++) {
        found |= sim->recovery.orders[i].at_ms >= failure->at_ms && i >= failure->orders_read;
    }
    return found;
}

void sim_check_early_call(struct job *job) {
    struct sim *sim = job->reader->member->sim;
    const struct sim_failure *failure = &job->reader->failures[job->entry->index];
    job->is_early = job->task->kept_due_ms > 0;
    job->kept_due_ms = job->task->kept_due_ms;
    sim->counts[SIM_EARLY_ATTEMPTS] += job->is_early;
    /* A reload may shorten a wait, following its key ends one, and a log that goes back gives a
     * record a second task. */
    if (sim_now_ms(sim) < failure->due_ms && job->reader->member->reloaded_at_ms == 0 &&
        job->task->reason != REASON_FOLLOWS && !job->reader->finished.may_repeat) {
        SIM_EXPECT(job->is_early, "an attempt before its time would be counted");
        SIM_EXPECT(has_cause(job, failure), "a retry came forward without cause, or twice for one");
    }
}

bool sim_is_uncounted(const struct job *job) {
    return job->kept_due_ms > sim_now_ms(job->reader->member->sim) &&
           job->outcome != OUTCOME_REJECTED;
}

void sim_note_failure(const struct job *job) {
    struct sim_member *member = job->reader->member;
    struct sim_record *record = job->entry->record;
    const struct task *task = job->task;
    record->failed_at_ms = sim_now_ms(member->sim);
    record->failed_versions |= 1U << job->version;
    if (sim_is_uncounted(job) && !task->skipped) {
        member->sim->counts[SIM_UNCOUNTED_FAILURES]++;
        SIM_EXPECT(task->attempts == job->attempts &&
                       (MAX(task->due_ms, task->kept_due_ms) == job->kept_due_ms ||
                        task->reason == REASON_FOLLOWS),
                   "an early attempt that failed was counted, or lost its time");
    }
    job->reader->failures[job->entry->index] = (struct sim_failure){
        sim_now_ms(member->sim), task->destination == TO_NOWHERE ? task->due_ms : 0, job->version,
        member->orders_read};
}

/* It waits for its time, although it should have come forward. */
static bool is_overlooked(const struct sim_member *member, const struct sim_entry *entry,
                          bool knows_version) {
    const struct sim *sim = member->sim;
    const struct sim_record *record = entry->record;
    const struct sim_route *route = sim_route_of(member, record);
    if (route == NULL || route->settings.ignores || record->failed_at_ms == 0) {
        return false;
    }
    int64_t failed_ms =
        MAX(record->failed_at_ms,
            member->settings.id == LANE_RETRY ? entry->bytes->record.timestamp_ms : 0);
    /* An earlier owner may have obeyed an order under other rules, or while the record waited out a
     * setback, which a commit does not tell from a backoff. */
    bool is_plain = record->refusals == 0 && sim->store == SIM_NO_STORE;
    for (int i = 0; i < member->orders_read && is_plain; i++) {
        const struct order *order = &sim->recovery.orders[i];
        if (order->at_ms > failed_ms + SIM_CLOCK_LEAD_MS &&
            order_names(order, route->settings.name, record) &&
            (sim->config->older == NULL ||
             (order->scope.route[0] == '\0' && !order->scope.has_tenant))) {
            return true;
        }
    }
    const struct release *version = &sim_lanes_route(&member->executor.pools[route->id])->version;
    return knows_version && version->changes == 0 && member->version >= 0 &&
           (record->failed_versions & 1U << member->version) == 0;
}

static void check_waiting(const struct partition_reader *reader) {
    const struct sim_member *member = reader->member;
    const struct progress *progress = &reader->partition->progress;
    int64_t now_ms = sim_now_ms(member->sim);
    LIST_EACH (link, &progress->unfinished) {
        const struct task *task = task_by_offset(link);
        SIM_EXPECT(
            task->state != TASK_WAITING || task->destination != TO_NOWHERE || task->setbacks > 0 ||
                reader->finished.may_repeat ||
                !is_overlooked(member, sim_entry_of(reader, task), task->failure.version_mark != 0),
            "a retry that should be due still waits");
    }
    /* A stub does not tell a wait for the dedup store, or for an app that is full, from a backoff.
     */
    STUBS_EACH (stub, &progress->stubs) {
        member->sim->counts[SIM_EARLY_STUBS] += stub->may_be_early && stub->is_asked_for;
        SIM_EXPECT(
            stub_due_ms(stub) <= now_ms || stub->may_be_early || stub->was_unavailable ||
                member->sim->logs_change || member->sim->config->older != NULL ||
                member->sim->store != SIM_NO_STORE ||
                reader->log->entries[stub->offset]->record->was_last_refused ||
                !is_overlooked(member, reader->log->entries[stub->offset], stub->version_mark != 0),
            "a retry in the backlog that should be due still waits");
    }
}

/* Replays. */

void sim_check_replays_go_first(const struct job *job) {
    const struct sim_member *member = job->reader->member;
    if (member->sim->letters == NULL || member->settings.routing.holds_keys ||
        member->settings.id != LANE_RETRY) {
        return;
    }
    member->sim->counts[SIM_OVERTAKING_REPLAYS] +=
        job->task->record.replay && job->task->keeps_place;
    /* With Redis, the task was picked some time ago. */
    for (const struct task *next = job->task->next_in_line;
         next != NULL && member->sim->store != SIM_REDIS; next = next->next_in_line) {
        SIM_EXPECT(!next->record.replay || next->record.offset >= job->task->record.offset,
                   "a record ran before the replay of an earlier one of its key");
    }
}

/* Settling. */

/* An undecodable record is not known to be finished under a lag, so it may be owed again. */
static void check_settled(const struct partition_reader *reader) {
    const struct sim_log *log = reader->log;
    int64_t watermark = progress_watermark(&reader->partition->progress);
    for (int64_t offset = MAX(watermark, 0); offset < log->end; offset++) {
        const struct sim_entry *entry = log->entries[offset];
        SIM_EXPECT(
            entry->record == NULL || !reader->finished.has[entry->index] ||
                entry->record->may_be_ignored || entry->record->is_skipped ||
                entry->record->is_in_skipped_batch || reader->finished.may_repeat ||
                entry->has_expired ||
                (entry->record->is_undecodable && reader->member->settings.backlog_records > 0),
            "a lane settled with a finished record above its watermark");
    }
}

void sim_settle(struct sim_member *member) {
    if (member->settings.id == LANE_MAIN && !member->sim->logs_change) {
        sim_wake(member);
        member->is_settling = true;
        lane_settle(member->lane);
    }
}

bool sim_has_settled(const struct sim_member *member) {
    if (lane_count_left(member->lane) != 0) {
        return false;
    }
    for (int i = 0; i < SIM_PARTITIONS; i++) {
        const struct partition_reader *reader = member->readers[i];
        if (reader != NULL) {
            check_settled(reader);
            member->sim->counts[SIM_SETTLED_MIDWAY] +=
                reader->partition->stop_at < reader->log->end;
        }
    }
    return true;
}

void sim_check_recovery_after_turn(struct sim_member *member) {
    const struct scheduler *scheduler = &sim_context_of(member)->scheduler;
    member->has_met_open_breaker |= has_opened_breaker(member);
    for (int id = 0; id < SIM_ROUTES && member->version >= 0; id++) {
        member->executor.pools[id].versions_taken |= 1U << member->version;
    }
    for (int i = 0; i < SIM_PARTITIONS && !scheduler->early.has_news &&
                    (member->orders_read > 0 || member->sim->recovery.rolls_until_ms > 0);
         i++) {
        if (member->readers[i] != NULL) {
            check_waiting(member->readers[i]);
        }
    }
}
