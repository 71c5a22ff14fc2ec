/* The pool and its handler, which follows each record's script. With the Postgres store, a call
 * also claims the record's identity and keeps its emits. Every call is pending: it holds a permit,
 * and ends on a timer, in any order. */
#include "tests/support/sim/model.h"

#define LONGEST_HOOK_MS 60
#define LONG_REST_MS 8000
/* Lower than the pool's, so that a seed's few records reach it. */
#define OVERDUE_PER_WORKER 1
#define MOST_FOLLOWERS 5

static struct sim_member *member_of(struct executor *port) {
    return CONTAINER_OF(port, struct sim_member, executor.port);
}

static struct sim_pool *pool_of(struct executor *port, size_t route) {
    struct sim_member *member = member_of(port);
    SIM_EXPECT(route < member->config->count && !member->config->settings[route].ignores,
               "the executor was asked about a route that has no handler");
    return &member->executor.pools[member->config->routes[route].id];
}

static bool is_in_outage(const struct sim *sim, const struct job *job) {
    const struct sim_pool *pool = job->pool;
    return sim_now_ms(sim) < sim->outage_ends_at_ms &&
           (sim->tenant_in_outage < 0 || sim->tenant_in_outage == job->entry->record->tenant) &&
           (sim->route_in_outage < 0 ||
            sim->route_in_outage == pool - pool->member->executor.pools);
}

static enum outcome run_handler(struct sim *sim, const struct job *job) {
    static const enum outcome failures[] = {OUTCOME_FAILED, OUTCOME_TIMEOUT, OUTCOME_CRASH};
    const struct sim_record *record = job->entry->record;
    bool never_twice = sim_mode_is(sim, COMMIT_AT_MOST_ONCE);
    if ((job->is_unanswered || job->is_refused) && job->is_cancelled) {
        return never_twice ? OUTCOME_CRASH : OUTCOME_VOID;
    }
    if (job->is_unanswered || job->is_refused) {
        return job->is_refused ? OUTCOME_UNAVAILABLE : OUTCOME_TIMEOUT;
    }
    bool is_out = is_in_outage(sim, job);
    sim->counts[SIM_CALLS_BESIDE_OUTAGES] += !is_out && sim_now_ms(sim) < sim->outage_ends_at_ms;
    if (is_out && (sim->outage == OUTCOME_UNAVAILABLE || sim->store == SIM_POSTGRES)) {
        return sim->outage;
    }
    if (sim->store == SIM_POSTGRES && record->original->done_by != NULL) {
        return OUTCOME_DUPLICATE;
    }
    if (record->is_poison && (!sim->is_calm || sim->trouble != SIM_NO_TROUBLE)) {
        return OUTCOME_UNAVAILABLE;
    }
    if ((job->is_cancelled && sim_one_in(sim, 2)) || sim_fault(sim, SIM_LOST_CALLS, 30)) {
        return never_twice ? OUTCOME_CRASH : OUTCOME_VOID;
    }
    if (!record->is_rejected && job->task->attempts >= record->failures) {
        return OUTCOME_OK;
    }
    if (job->is_cancelled && !never_twice) {
        return OUTCOME_VOID;
    }
    if (record->is_rejected) {
        return OUTCOME_REJECTED;
    }
    return sim_is_http(sim) ? OUTCOME_FAILED : failures[sim_below(sim, COUNT_OF(failures))];
}

static void note_failure(const struct sim *sim, const struct job *job) {
    struct sim_record *record = job->entry->record;
    record->failed_calls++;
    record->has_failed_for_good |=
        record->is_rejected || sim_mode_is(sim, COMMIT_AT_MOST_ONCE) ||
        (job->attempts + 1 >= job->pool->settings.attempts && !sim_is_uncounted(job));
}

/* Returns whether the record's emits go with the outcome. */
static bool keep_books(struct sim *sim, const struct job *job, enum outcome outcome) {
    struct sim_record *record = job->entry->record;
    bool never_twice = sim_mode_is(sim, COMMIT_AT_MOST_ONCE);
    if (outcome == OUTCOME_OK) {
        record->has_succeeded = true;
        if (sim->store == SIM_POSTGRES) {
            record->original->done_by = record;
        }
    } else if (outcome == OUTCOME_DUPLICATE) {
        record->is_duplicate |= record->original->done_by != record;
    } else if (outcome != OUTCOME_VOID && outcome != OUTCOME_OUTAGE &&
               (outcome != OUTCOME_UNAVAILABLE || never_twice)) {
        note_failure(sim, job);
    }
    bool succeeded = outcome == OUTCOME_OK || outcome == OUTCOME_DUPLICATE;
    bool emits = succeeded && record->emit_count > 0 &&
                 (outcome == OUTCOME_OK || record->original->done_by == record);
    if (succeeded && (!emits || sim_mode_is(sim, COMMIT_TRANSACTION))) {
        job->reader->finished.has[job->entry->index] = true;
    }
    /* A record that was delivered twice may have the emits of its first call on their way. */
    if (!sim->has_gone_back) {
        job->reader->acknowledged_emits[job->entry->index] = 0;
    }
    return emits;
}

static int64_t attempts_spent(const struct sim_member *member) {
    const struct metrics *metrics = lane_metrics(member->lane);
    return metrics->calls_failed_total + metrics->calls_timed_out_total +
           metrics->calls_crashed_total + metrics->calls_rejected_total;
}

/* Returns the outcome as the breaker should take it. A record that is refused too often has
 * failed, and a refusal by an app that is merely full is nothing. */
static enum outcome report_call(struct job *job, const struct call_end *end) {
    struct sim_member *member = job->reader->member;
    int64_t spent = attempts_spent(member), opens = lane_metrics(member->lane)->breaker_opens_total;
    bool is_excused = end->overloaded && sim_app_is_merely_full(job);
    job->entry->record->was_last_refused = end->outcome == OUTCOME_UNAVAILABLE;
    job->entry->record->refusals += job->entry->record->was_last_refused;
    if (sim_is_http(member->sim)) {
        sim_close_request(job, end->outcome);
    }
    lane_on_call_ended(member->lane, job->task, end);
    if (is_excused) {
        member->sim->counts[SIM_EXCUSED_REFUSALS]++;
        SIM_EXPECT(lane_metrics(member->lane)->breaker_opens_total == opens,
                   "an app that was merely full opened the breaker");
        return OUTCOME_VOID;
    }
    if (attempts_spent(member) > spent) {
        sim_check_spent_attempt(job, end->outcome);
        sim_note_failure(job);
        if (end->outcome == OUTCOME_UNAVAILABLE && !sim_mode_is(member->sim, COMMIT_AT_MOST_ONCE)) {
            note_failure(member->sim, job);
            return OUTCOME_FAILED;
        }
    }
    return end->outcome;
}

static int64_t retry_after_ms(struct sim *sim) {
    if (sim->trouble != SIM_NO_TROUBLE) {
        return sim->trouble == SIM_POISON_THAT_ASKS_FOR_REST ? LONG_REST_MS : 0;
    }
    return !sim_one_in(sim, 8) ? 0 : sim_one_in(sim, 3) ? LONG_REST_MS : 300;
}

static void start_jobs(struct sim_member *member);

static void stop_following(struct job *job) {
    job->before->after = NULL;
    job->before = NULL;
    job->pool->followers--;
}

static void take_out(struct job *job) {
    job->has_ended = true;
    list_remove(&job->link);
    job->pool->count--;
    if (job->before != NULL) {
        stop_following(job);
    }
}

static void end_or_free_followers(struct job *job, const struct call_end *end) {
    struct sim_member *member = job->reader->member;
    if (end->outcome == OUTCOME_OK && end->emits.size == 0) {
        member->sim->counts[SIM_CALLS_IN_RUNS] += !job->after->is_withdrawn;
        stop_following(job->after);
        return;
    }
    member->sim->counts[SIM_RUNS_STOPPED] += job->is_running;
    while (job->after != NULL) {
        struct job *last = job->after;
        while (last->after != NULL) {
            last = last->after;
        }
        take_out(last);
        lane_on_call_ended(member->lane, last->task,
                           &(struct call_end){.outcome = OUTCOME_VOID, .duration_us = -1});
    }
}

static void end_job(void *subject) {
    struct job *job = subject;
    struct sim_member *member = job->reader->member;
    if (job->has_ended || !sim_wake(member)) {
        return;
    }
    sim_check_call_end(job);
    take_out(job);
    job->pool->running -= job->is_running;
    job->pool->overdue.now -= job->has_freed_worker;
    member->sim->counts[SIM_CALLS_OUTLIVING_ROUTES] += job->is_running && !job->pool->is_served;

    enum outcome outcome = job->is_running ? run_handler(member->sim, job) : OUTCOME_VOID;
    job->outcome = outcome;
    struct emits_builder emits = {0};
    if (keep_books(member->sim, job, outcome)) {
        for (int i = 0; i < job->entry->record->emit_count; i++) {
            struct emit emit = {"outputs", job->task->record.key,
                                .value = {&(uint8_t){(uint8_t)i}, 1}};
            emits_add(&emits, &emit, &(struct error){0});
        }
    }
    log_debug(NULL, "record %td has outcome %d", job->entry->record - member->sim->records,
              outcome);
    if (outcome == OUTCOME_OK) {
        sim_note_success(job);
    } else if (outcome == OUTCOME_TIMEOUT && !sim_has_overdue_calls(member->sim)) {
        sim_note_overrun(job->pool);
    }
    bool has_error =
        outcome != OUTCOME_OK && outcome != OUTCOME_DUPLICATE && outcome != OUTCOME_VOID;
    struct call_end end = {
        .outcome = outcome,
        .error = has_error ? "no" : NULL,
        .emits = emits_bytes(&emits),
        .duration_us = job->is_running && outcome != OUTCOME_OUTAGE
                           ? (sim_now_ms(member->sim) - job->started_at_ms) * 1000
                           : -1,
        .version = job->is_running ? sim_version_name(job->version) : NULL,
        .overloaded = job->is_refused && outcome == OUTCOME_UNAVAILABLE,
        .retry_after_ms = has_error ? retry_after_ms(member->sim) : 0,
    };
    member->version = job->is_running && sim_is_http(member->sim) ? job->version : member->version;
    if (outcome == OUTCOME_OK && member->peer != NULL) {
        sim_wake(member->peer);
        sim_note_recovery(&member->peer->executor.pools[job->pool - member->executor.pools]);
        sim_wake(member);
    }
    if (job->after != NULL) {
        end_or_free_followers(job, &end);
    }
    if (job->is_running) {
        outcome = report_call(job, &end);
    } else {
        lane_on_call_ended(member->lane, job->task, &end);
    }
    if (outcome == OUTCOME_FAILED || outcome == OUTCOME_TIMEOUT || outcome == OUTCOME_CRASH) {
        SIM_EXPECT(job->attempts + 1 < job->pool->settings.attempts || sim_is_uncounted(job) ||
                       job->task->destination == TO_DLQ,
                   "a record got more attempts than its route allows");
    }
    sim_note_outcome(job->pool, job->entry, outcome);
    emits_free(&emits);
    start_jobs(member);
}

static void pass_deadline(void *subject) {
    struct job *job = subject;
    struct sim_member *member = job->reader->member;
    if (job->has_ended || !sim_wake(member)) {
        return;
    }
    log_debug(NULL, "record %td is overdue", job->entry->record - member->sim->records);
    job->is_overdue = true;
    start_jobs(member);
    member->sim->counts[SIM_OVERDUE_OVER_THE_CAP] += !job->has_freed_worker;
}

static void start_job(struct sim *sim, struct job *job) {
    struct call_times times = job->pool->settings.times;
    sim_check_call(job);
    sim_check_calls_in_flight(job->pool);
    job->is_running = true;
    job->version = sim_version_of_call(job->reader->member);
    job->started_at_ms = sim_now_ms(sim);
    job->entry->record->calls++;
    int64_t call_ms = sim_is_http(sim) ? sim_open_request(job)
                                       : sim_below(sim, sim_one_in(sim, 8) ? times.cancel_ms : 30);
    call_ms = job->entry->record->is_slow ? call_deadline_ms(times) - 1 : call_ms;
    if (sim_has_overdue_calls(sim) && call_ms >= times.overdue_ms) {
        sim_after(sim, times.overdue_ms, pass_deadline, job);
    }
    sim_after(sim, call_ms, end_job, job);
}

static int64_t call_limit(const struct sim_pool *pool) {
    return MIN(pool->limit, pool->settings.workers);
}

/* Past the cap, an overdue request keeps its worker until another has ended. */
static void free_overdue_workers(struct sim_member *member) {
    LIST_EACH (link, &member->executor.jobs) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        struct overdue_calls *overdue = &job->pool->overdue;
        if (job->is_overdue && !job->has_freed_worker &&
            overdue->now < OVERDUE_PER_WORKER * job->pool->settings.workers) {
            job->has_freed_worker = true;
            overdue->now++;
            overdue->ever++;
            sim_note_overrun(job->pool);
        }
    }
}

static void start_jobs(struct sim_member *member) {
    free_overdue_workers(member);
    LIST_EACH (link, &member->executor.jobs) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        struct sim_pool *pool = job->pool;
        if (job->is_flushed && !job->is_running && !job->is_withdrawn && job->before == NULL &&
            pool->running - pool->overdue.now < call_limit(pool)) {
            start_job(member->sim, job);
            pool->running++;
        }
    }
}

static void limit_calls(struct executor *port, size_t route, int64_t limit) {
    struct sim_pool *pool = pool_of(port, route);
    sim_check_limit(pool, limit);
    if (limit != pool->limit) {
        log_debug(NULL, "the limit of %s is %d", pool->settings.name, (int)limit);
        pool->limit = limit;
        start_jobs(pool->member);
    } else if (pool->overdue.now > 0) {
        start_jobs(pool->member); /* a reload may have raised the cap on those */
    }
}

static struct overdue_calls overdue(struct executor *port, size_t route) {
    return pool_of(port, route)->overdue;
}

static const char *version(struct executor *port, size_t route) {
    const struct sim_member *member = pool_of(port, route)->member;
    return member->version >= 0 ? sim_version_name(member->version) : "";
}

int64_t sim_room(const struct sim_pool *pool, bool at_once) {
    return MAX(0, call_limit(pool) * (at_once ? 1 : 2) -
                      (pool->count - pool->followers - pool->overdue.now));
}

static int64_t room(struct executor *port, size_t route, bool at_once) {
    return sim_room(pool_of(port, route), at_once);
}

static bool is_racing(struct executor *port, size_t route) {
    return room(port, route, false) == 0 && member_of(port)->number % 4 == 0;
}

static int64_t room_in_runs(struct executor *port, size_t route) {
    const struct sim_pool *pool = pool_of(port, route);
    bool takes_runs = !sim_is_http(pool->member->sim) && !pool->settings.adaptive;
    return takes_runs ? MOST_FOLLOWERS - pool->followers : 0;
}

static struct job *submit(struct executor *port, size_t route, struct task *task,
                          struct job *before) {
    struct sim_member *member = member_of(port);
    struct job *job = sim_alloc(member->sim, sizeof *job);
    job->pool = pool_of(port, route);
    job->reader = sim_reader_of(member, task);
    job->task = task;
    job->attempts = task->attempts;
    job->entry = sim_entry_of(job->reader, task);
    sim_check_submission(job);
    sim_check_early_call(job);
    sim_check_replays_go_first(job);
    /* A task that has waited at the gate had its room before, perhaps under a higher limit. */
    SIM_EXPECT((before != NULL ? room_in_runs(port, route) : room(port, route, false)) > 0 ||
                   member->sim->store == SIM_REDIS || sim_mode_is(member->sim, COMMIT_AT_MOST_ONCE),
               "a job was submitted to a full executor");
    list_append(&member->executor.jobs, &job->link);
    job->pool->count++;
    if (before != NULL) {
        SIM_EXPECT(before->pool == job->pool && !before->is_flushed,
                   "a job followed one that was not just submitted");
        job->before = before;
        before->after = job;
        job->pool->followers++;
    }
    return job;
}

static void flush(struct executor *port, size_t route) {
    const struct sim_pool *pool = pool_of(port, route);
    LIST_EACH (link, &pool->member->executor.jobs) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        job->is_flushed |= job->pool == pool;
    }
    start_jobs(pool->member);
}

static void withdraw(struct job *job) {
    struct sim *sim = job->reader->member->sim;
    SIM_EXPECT(!job->has_ended, "a job was used after its end");
    if (!job->is_running && !job->is_withdrawn) {
        sim->counts[SIM_WITHDRAWN_CALLS]++;
        job->is_withdrawn = true;
        sim_after(sim, sim_below(sim, 3), end_job, job);
    }
}

static void cancel(struct job *job, enum cancel_reason reason, int64_t within_ms) {
    struct sim_member *member = job->reader->member;
    sim_check_cancellation(job, reason);
    withdraw(job);
    if (job->is_running) {
        member->sim->counts[SIM_CANCELLED_CALLS]++;
        job->is_cancelled = true;
        int64_t kill_ms = MIN(within_ms, job->pool->settings.times.return_ms);
        sim_after(member->sim, sim_below(member->sim, kill_ms + 1), end_job, job);
    }
}

static void end_hook(void *member) {
    sim_wake(member);
}

static void run_hook(struct sim_member *member, const struct topic_partition *names, size_t count,
                     bool assigns) {
    struct sim *sim = member->sim;
    int64_t *ends_at_ms = &member->executor.hooks_end_at_ms;
    *ends_at_ms = MAX(*ends_at_ms, sim_now_ms(sim)) + sim_below(sim, LONGEST_HOOK_MS);
    sim_after(sim, *ends_at_ms - sim_now_ms(sim), end_hook, member);
    for (size_t i = 0; i < count; i++) {
        struct partition_reader *reader = member->readers[names[i].partition];
        sim_check_hook(reader, assigns);
        reader->is_announced = assigns;
        reader->hook_ends_at_ms = *ends_at_ms;
    }
}

static void assigned(struct executor *port, const struct topic_partition *names, size_t count) {
    run_hook(member_of(port), names, count, true);
}

static void revoked(struct executor *port, const struct topic_partition *names, size_t count,
                    bool lost) {
    SIM_EXPECT(lost == (member_of(port)->consumer.event == REBALANCE_LOSS),
               "the revoked hook was misled about a loss");
    run_hook(member_of(port), names, count, false);
}

static bool hooks_are_running(struct executor *port) {
    return sim_now_ms(member_of(port)->sim) < member_of(port)->executor.hooks_end_at_ms;
}

void sim_open_executor(struct sim_member *member) {
    member->executor.port = (struct executor){
        .limit_calls = limit_calls,
        .overdue = overdue,
        .version = version,
        .room = room,
        .is_racing = is_racing,
        .room_in_runs = room_in_runs,
        .submit = submit,
        .flush = flush,
        .withdraw = withdraw,
        .cancel = cancel,
        .assigned = assigned,
        .revoked = revoked,
        .hooks_are_running = hooks_are_running,
    };
    list_init(&member->executor.jobs);
}
