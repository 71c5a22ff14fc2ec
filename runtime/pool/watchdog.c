/* Decides when a host has to go, and which jobs fail when one has died. A job fails only for
 * overrunning its own deadline, or for a crash while it ran alone. Poll thread only. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "pool/internal.h"

#define INSPECTION_MS 1000
/* A free worker takes a job in microseconds; the rest is for a machine under great load. */
#define STALL_MS 3000
/* The dedup table limits its own statements to about deadline + grace. This is for when that fails.
 */
#define POSTGRES_MARGIN_MS 15000
#define KILL_MARGIN_MS 100
#define INTERRUPTIONS_TOLERATED 3
#define LAST_CALLS_MIN_MS 100

struct slot_summary {
    int64_t running, stuck; /* records, in calls or in dedup statements */
    int64_t busy_workers, stuck_workers;
    const struct slot *first_stuck;
    const struct slot *first_unstarted;
    const struct job *cancel_overdue; /* cancelled, and still running after its grace */
    int64_t next_ms;                  /* when any of this can change with no word from the host */
};

static struct log_about about_job(const struct job *job) {
    const struct record *record = job->record;
    struct log_about about = {lane_name(job->pool->lane), record->topic, record->partition,
                              record->offset, ""};
    trace_id_of(record, about.trace);
    return about;
}

static int64_t call_limit_ms(const struct pool *pool) {
    return pool->limits->deadline_ms + pool->limits->grace_ms;
}

int64_t watchdog_period_ms(const struct pool *pool) {
    return MIN(call_limit_ms(pool), INSPECTION_MS);
}

static bool is_in_postgres(const struct slot *slot) {
    return slot->phase == SLOT_CLAIMING || slot->phase == SLOT_FINISHING;
}

static int64_t postgres_limit_ms(const struct pool *pool) {
    return call_limit_ms(pool) + POSTGRES_MARGIN_MS;
}

static int64_t stuck_at_ms(const struct pool *pool, const struct slot *slot) {
    if (is_in_postgres(slot)) {
        return howmany(slot->postgres_since_us, 1000) + postgres_limit_ms(pool);
    }
    return howmany(slot->started_us, 1000) + call_limit_ms(pool);
}

static void count_call(struct slot_summary *summary, const struct pool *pool,
                       const struct slot *slot, int64_t now_ms) {
    summary->running++;
    summary->busy_workers += slot->leader == slot->index;
    summary->stuck_workers += slot->leader == slot->index && now_ms >= stuck_at_ms(pool, slot);
    if (now_ms < stuck_at_ms(pool, slot)) {
        summary->next_ms = MIN(summary->next_ms, stuck_at_ms(pool, slot));
    } else if (summary->stuck++ == 0 ||
               stuck_at_ms(pool, slot) < stuck_at_ms(pool, summary->first_stuck)) {
        summary->first_stuck = slot;
    }
    if (now_ms < slot->job->kill_at_ms) {
        summary->next_ms = MIN(summary->next_ms, slot->job->kill_at_ms);
    } else {
        summary->cancel_overdue = slot->job;
    }
}

/* Also finishes what is done, in case the host never marks it as done. */
static struct slot_summary summarize_slots(struct child *child, int64_t now_ms) {
    const struct pool *pool = child->supervisor->pool;
    struct slots *slots = &child->host.slots;
    struct slot_summary summary = {.next_ms = NEVER};
    LIST_EACH (link, &slots->taken) {
        struct slot *slot = CONTAINER_OF(link, struct slot, link);
        enum slot_phase phase = slots_read(slots, slot);
        if (phase == SLOT_DONE) {
            job_finish(child, slot);
        } else if (phase == SLOT_RUNNING || (phase != SLOT_CORRUPT && is_in_postgres(slot))) {
            count_call(&summary, pool, slot, now_ms);
        } else if (summary.first_unstarted == NULL) {
            summary.first_unstarted = slot;
        }
    }
    if (!list_is_empty(&slots->taken)) {
        summary.next_ms = MIN(summary.next_ms, now_ms + watchdog_period_ms(pool));
    }
    return summary;
}

static bool has_stalled(struct child *child, const struct slot_summary *summary, int64_t now_ms) {
    const struct slot *slot = summary->first_unstarted;
    if (slot == NULL || summary->busy_workers >= child->host.plan.workers) {
        child->stalled_since_ms = NEVER;
        return false;
    }
    if (child->stalled_since_ms == NEVER || child->stalled_sequence != slot->sequence) {
        child->stalled_since_ms = now_ms;
        child->stalled_sequence = slot->sequence;
    }
    const struct pool *pool = child->supervisor->pool;
    bool may_be_connecting = pool->config->dedup_store == STORE_POSTGRES;
    return now_ms - child->stalled_since_ms >=
           (may_be_connecting ? postgres_limit_ms(pool) : STALL_MS);
}

/* When to kill the host of a stuck call: a little early, so that it is dead when the time is up. */
static int64_t kill_time_ms(const struct pool *pool, const struct slot *stuck) {
    return stuck_at_ms(pool, stuck) + call_limit_ms(pool) -
           MIN(call_limit_ms(pool) / 10, KILL_MARGIN_MS);
}

/* Until when a host with a stuck call may start others. They should end before it is killed, and
 * where a call cannot run again, none is started. */
static int64_t last_start_ms(const struct child *child, const struct slot_summary *summary) {
    const struct pool *pool = child->supervisor->pool;
    if (summary->stuck_workers >= child->host.plan.workers ||
        !job_may_repeat(summary->first_stuck->job)) {
        return 0;
    }
    int64_t call_ms = MAX(2 * pool->long_call_us / 1000, LAST_CALLS_MIN_MS);
    return kill_time_ms(pool, summary->first_stuck) - MIN(call_ms, pool->limits->deadline_ms);
}

static void replace_for_stuck_call(struct child *child, const struct slot_summary *summary,
                                   int64_t now_ms) {
    struct pool *pool = child->supervisor->pool;
    if (child == child->supervisor->in_service) {
        struct log_about about = about_job(summary->first_stuck->job);
        log_warn(&about,
                 "the handler is stuck, %" PRId64 "ms after it was cancelled; replacing its host",
                 pool->limits->grace_ms);
        child_replace(child);
    }
    if (now_ms >= last_start_ms(child, summary)) {
        child_retire(child);
    } else {
        pool_wake_at(pool, last_start_ms(child, summary));
    }
}

static void replace_if_short(struct child *child) {
    enum shortage shortage = slots_shortage(&child->host.slots);
    if (shortage != SHORTAGE_NONE && child == child->supervisor->in_service) {
        log_warn(ABOUT_POOL(child->supervisor->pool),
                 "the handler is running out of %s; replacing its host. Look for a leak, or raise "
                 "the limit on %s",
                 shortage == SHORTAGE_OF_THREADS ? "threads" : "descriptors",
                 shortage == SHORTAGE_OF_THREADS ? "processes" : "open files");
        child_replace(child);
    }
    if (child->starved || (shortage != SHORTAGE_NONE && child->supervisor->alone)) {
        child_retire(child);
    }
}

static void retire_if_unfit(struct child *child, const struct slot_summary *summary,
                            int64_t now_ms) {
    struct pool *pool = child->supervisor->pool;
    replace_if_short(child);
    if (child->state != CHILD_SERVING) {
        return;
    }
    if (summary->stuck > 0 && is_in_postgres(summary->first_stuck)) {
        log_warn(ABOUT_POOL(pool),
                 "Postgres has not answered for %" PRId64 "ms; replacing the host",
                 postgres_limit_ms(pool));
        child_retire(child);
    } else if (summary->stuck > 0) {
        replace_for_stuck_call(child, summary, now_ms);
    } else if (has_stalled(child, summary, now_ms)) {
        child_retire(child);
        supervisor_back_off(child->supervisor,
                            xstrdup("the handler's host has stopped starting calls"));
    }
}

static char *describe_overdue_request(const struct child *child) {
    const struct pool *pool = child->supervisor->pool;
    if (child->host.opened) {
        return xasprintf("the handler's assigned or revoked hook took more than %" PRId64
                         "ms; make it return sooner, or raise deadline or grace",
                         call_limit_ms(pool));
    }
    return xasprintf("the handler did not load and open within %" PRId64
                     "ms; check what its open hook waits for, or raise [main] open.timeout",
                     pool->config->open_timeout_ms);
}

static void kill_if_due(struct child *child, const struct slot_summary *summary, int64_t now_ms) {
    struct pool *pool = child->supervisor->pool;
    bool retired = child->state == CHILD_RETIRED;
    if (summary->stuck > 0) {
        child->kill_at_ms = MIN(child->kill_at_ms, kill_time_ms(pool, summary->first_stuck));
    } else if (child->state == CHILD_SERVING) {
        child->kill_at_ms = NEVER; /* its stuck call has returned after all */
    }
    bool only_stuck_calls = summary->running == summary->stuck &&
                            (retired || (summary->stuck > 0 && child->state != CHILD_SERVING));

    if (child->host.slots.corrupt || only_stuck_calls) {
        child_kill_now(child);
    } else if (summary->cancel_overdue != NULL) {
        struct log_about about = about_job(summary->cancel_overdue);
        log_warn(&about, "the handler has not returned since it was cancelled; killing its host");
        child_kill_now(child);
    } else if (now_ms >= child->kill_at_ms) {
        if (!retired) {
            log_warn(ABOUT_POOL(pool), "the handler did not close in time; killing its host");
        }
        child_kill_now(child);
    } else if (now_ms >= child->host.request_due_ms) {
        child_kill_now(child);
        supervisor_back_off(child->supervisor, describe_overdue_request(child));
    } else {
        pool_wake_at(pool, summary->next_ms);
        pool_wake_at(pool, MIN(child->kill_at_ms, child->host.request_due_ms));
    }
}

void watchdog_inspect(struct child *child) {
    if (child->state == CHILD_KILLED) {
        return;
    }
    int64_t now_ms = clock_now_ms();
    struct slot_summary summary = summarize_slots(child, now_ms);
    if (child->state == CHILD_SERVING && !child->host.slots.corrupt) {
        retire_if_unfit(child, &summary, now_ms);
        if (child->state == CHILD_RETIRED) {
            summary = summarize_slots(child, now_ms); /* calls may have started in between */
        }
    }
    kill_if_due(child, &summary, now_ms);
}

struct death {
    bool crashed;
    int64_t at_us;
    struct crash_report crash;
    char *how;
    int64_t interrupted;
    int64_t suspects;
};

static bool is_suspect(const struct death *death, const struct slot *slot) {
    const struct slot *culprit = death->crash.culprit;
    return death->crashed && !death->crash.in_hook &&
           (culprit == NULL || culprit->index == slot->leader);
}

/* A long call would never finish in a host that other records keep crashing. */
static bool needs_isolation(const struct pool *pool, struct job *job) {
    int64_t now_ms = clock_now_ms();
    if (job->interruptions++ == 0) {
        job->first_interrupted_ms = now_ms;
    }
    return job->interruptions > INTERRUPTIONS_TOLERATED &&
           now_ms - job->first_interrupted_ms > call_limit_ms(pool);
}

static const char *describe_death(const struct death *death) {
    return death->crashed ? death->how : "was killed";
}

static void end_as_timeout(struct job *job, const struct death *death) {
    job_end(job, OUTCOME_TIMEOUT,
            xasprintf("cancelled at the %" PRId64 "ms deadline, and still running when its host %s",
                      job->pool->limits->deadline_ms, describe_death(death)));
}

static void end_without_repeat(struct job *job, const struct death *death, bool suspect) {
    job_end(job, suspect ? OUTCOME_CRASH : OUTCOME_FAILED,
            xasprintf("its host %s during the call%s; with mode = at-most-once it is not run again",
                      describe_death(death),
                      suspect || job->cancelled ? "" : ", through no fault of this record"));
}

/* If a crash names no call, whole batches are too many suspects to run one after another. They
 * first run singly, side by side. */
static void run_again(struct child *child, const struct slot *slot, const struct death *death,
                      bool overran) {
    struct pool *pool = child->supervisor->pool;
    struct job *job = slot->job;
    bool suspect = is_suspect(death, slot);
    if (slot->batched && (overran || (suspect && death->crash.culprit == NULL))) {
        job->singly = true;
        job_requeue(job, child->supervisor);
    } else {
        job_requeue(job,
                    suspect || needs_isolation(pool, job) ? &pool->suspects : child->supervisor);
    }
}

static void judge_call(struct child *child, const struct slot *slot, struct death *death) {
    struct pool *pool = child->supervisor->pool;
    struct job *job = slot->job;
    bool suspect = is_suspect(death, slot);
    bool overran = slot->phase == SLOT_RUNNING && !child->host.slots.corrupt &&
                   death->at_us - slot->started_us >= pool->limits->deadline_ms * 1000;
    death->interrupted++;
    death->suspects += suspect;

    if (suspect && child->supervisor->alone) {
        job_end(job, OUTCOME_CRASH, xasprintf("the handler %s", death->how));
    } else if (is_in_postgres(slot) && death->at_us / 1000 >= stuck_at_ms(pool, slot)) {
        job_end(job, OUTCOME_OUTAGE,
                xasprintf("Postgres gave no answer within %" PRId64 "ms", postgres_limit_ms(pool)));
    } else if (overran && !(slot->batched && job_may_repeat(job))) {
        end_as_timeout(job, death);
    } else if (!job_may_repeat(job)) {
        end_without_repeat(job, death, suspect);
    } else {
        run_again(child, slot, death, overran);
    }
}

static void log_crash(const struct child *child, const struct death *death,
                      const struct log_about *about) {
    if (child->supervisor->alone) {
        log_warn(about, "the handler %s while running this record alone", death->how);
    } else {
        log_warn(about,
                 "the handler %s; calls interrupted: %" PRId64 ", of which suspected: %" PRId64,
                 death->how, death->interrupted, death->suspects);
    }
}

static char *describe_blameless_crash(const struct child *child, const struct death *death) {
    const struct host_process *host = &child->host;
    if (host->failure.text[0] != '\0') {
        return xstrdup(host->failure.text);
    }
    if (!host->opened) {
        return xasprintf("the handler %s while it was loading or in its open hook; debug it with "
                         "`weir try --in-process`",
                         death->how);
    }
    return xasprintf("the handler %s %s", death->how,
                     death->crash.in_hook ? "in a hook" : "while no call was running");
}

/* Leaves in their slots only the calls that were cut short. */
static void clear_slots(struct child *child) {
    struct slots *slots = &child->host.slots;
    LIST_EACH (link, &slots->taken) {
        struct slot *slot = CONTAINER_OF(link, struct slot, link);
        if (slot->job == NULL) {
            slots_release(slots, slot);
        } else if (slots_read(slots, slot) == SLOT_DONE) {
            job_finish(child, slot);
        }
    }
}

void watchdog_handle_death(struct child *child) {
    struct pool *pool = child->supervisor->pool;
    struct host_process *host = &child->host;
    bool closed = child->state == CHILD_CLOSING && host->wait_status == 0;
    child_kill_now(child);
    clear_slots(child);

    struct death death = {.crash = slots_crash_report(&host->slots),
                          .how = host_describe_end(host)};
    death.at_us = MIN(MIN(death.crash.crashed_us, host->killed_us), clock_now_us());
    death.crashed = host->slots.corrupt || death.crash.crashed_us != NEVER ||
                    !(host_was_killed(host) || (closed && list_is_empty(&host->slots.taken)));

    struct log_about about = *ABOUT_POOL(pool);
    struct list *taken = &host->slots.taken;
    for (struct list *link = taken->previous; link != taken; link = link->previous) {
        const struct slot *slot = CONTAINER_OF(link, struct slot, link);
        if ((slot == death.crash.culprit && !slot->batched) || taken->next == taken->previous) {
            about = about_job(slot->job);
        }
        judge_call(child, slot, &death);
    }
    if (death.suspects > 0) {
        log_crash(child, &death, &about);
    } else if (death.crashed && host->unavailable) {
        supervisor_await_dependency(child->supervisor, host->failure.text);
    } else if (death.crashed) {
        supervisor_back_off(child->supervisor, describe_blameless_crash(child, &death));
    }
    free(death.how);
}
