/* Decides when a host has to go, and who pays when one has gone. A record pays only for overrunning
 * its own deadline, or for a crash while it ran alone. Poll thread only. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "pool/internal.h"

#define INSPECTION_MS 1000
/* A free worker takes a job in microseconds; the rest is for a machine under great load. */
#define NEGLECT_MS 3000
/* The ledger limits its own statements to about deadline + grace. This is for when that fails. */
#define LEDGER_MARGIN_MS 15000
#define KILL_MARGIN_MS 100
#define INTERRUPTIONS_TOLERATED 3
#define LAST_CALLS_MIN_MS 100

struct survey {
    int64_t running, stuck; /* records, in calls or in the ledger's statements */
    int64_t busy_workers, stuck_workers;
    const struct slot *first_stuck;
    const struct slot *first_unstarted;
    const struct job *defiant; /* cancelled, and out of time */
    int64_t next_ms;           /* when any of this can change without the host's saying so */
};

static struct log_about about_job(const struct job *job) {
    const struct record *record = job->record;
    struct log_about about = {host_lane_name(job->pool->lane), record->topic, record->partition,
                              record->offset, ""};
    trace_id_of(record, about.trace);
    return about;
}

static int64_t patience_ms(const struct pool *pool) {
    return pool->limits->deadline_ms + pool->limits->grace_ms;
}

int64_t triage_period_ms(const struct pool *pool) {
    return MIN(patience_ms(pool), INSPECTION_MS);
}

static bool is_in_ledger(const struct slot *slot) {
    return slot->phase == SLOT_CLAIMING || slot->phase == SLOT_SETTLING;
}

static int64_t ledger_patience_ms(const struct pool *pool) {
    return patience_ms(pool) + LEDGER_MARGIN_MS;
}

static int64_t stuck_at_ms(const struct pool *pool, const struct slot *slot) {
    if (is_in_ledger(slot)) {
        return howmany(slot->ledger_since_us, 1000) + ledger_patience_ms(pool);
    }
    return howmany(slot->started_us, 1000) + patience_ms(pool);
}

static void survey_call(struct survey *survey, const struct pool *pool, const struct slot *slot,
                        int64_t now_ms) {
    survey->running++;
    survey->busy_workers += slot->leader == slot->index;
    survey->stuck_workers += slot->leader == slot->index && now_ms >= stuck_at_ms(pool, slot);
    if (now_ms < stuck_at_ms(pool, slot)) {
        survey->next_ms = MIN(survey->next_ms, stuck_at_ms(pool, slot));
    } else if (survey->stuck++ == 0 ||
               stuck_at_ms(pool, slot) < stuck_at_ms(pool, survey->first_stuck)) {
        survey->first_stuck = slot;
    }
    if (now_ms < slot->job->kill_at_ms) {
        survey->next_ms = MIN(survey->next_ms, slot->job->kill_at_ms);
    } else {
        survey->defiant = slot->job;
    }
}

/* Also finishes what is done, in case the host never gets to announce it. */
static struct survey take_survey(struct member *member, int64_t now_ms) {
    const struct pool *pool = member->crew->pool;
    struct slots *slots = &member->host.slots;
    struct survey survey = {.next_ms = NEVER};
    LIST_EACH (link, &slots->taken) {
        struct slot *slot = CONTAINER_OF(link, struct slot, link);
        enum slot_phase phase = slots_read(slots, slot);
        if (phase == SLOT_DONE) {
            job_finish(member, slot);
        } else if (phase == SLOT_RUNNING || (phase != SLOT_GARBLED && is_in_ledger(slot))) {
            survey_call(&survey, pool, slot, now_ms);
        } else if (survey.first_unstarted == NULL) {
            survey.first_unstarted = slot;
        }
    }
    if (!list_is_empty(&slots->taken)) {
        survey.next_ms = MIN(survey.next_ms, now_ms + triage_period_ms(pool));
    }
    return survey;
}

static bool neglects_jobs(struct member *member, const struct survey *survey, int64_t now_ms) {
    const struct slot *slot = survey->first_unstarted;
    if (slot == NULL || survey->busy_workers >= member->host.plan.workers) {
        member->neglected_since_ms = NEVER;
        return false;
    }
    if (member->neglected_since_ms == NEVER || member->neglected_ticket != slot->ticket) {
        member->neglected_since_ms = now_ms;
        member->neglected_ticket = slot->ticket;
    }
    const struct pool *pool = member->crew->pool;
    bool may_be_connecting = pool->config->dedup_store == STORE_POSTGRES;
    return now_ms - member->neglected_since_ms >=
           (may_be_connecting ? ledger_patience_ms(pool) : NEGLECT_MS);
}

/* A little early, so that its host is dead, and not just dying, when a stuck call's time is up. */
static int64_t last_moment_ms(const struct pool *pool, const struct slot *stuck) {
    return stuck_at_ms(pool, stuck) + patience_ms(pool) -
           MIN(patience_ms(pool) / 10, KILL_MARGIN_MS);
}

/* Until when a host with a stuck call may start others. They should end before it is killed, and
 * where a call cannot run again, nothing less than certainty will do. */
static int64_t last_start_ms(const struct member *member, const struct survey *survey) {
    const struct pool *pool = member->crew->pool;
    if (survey->stuck_workers >= member->host.plan.workers ||
        !job_may_repeat(survey->first_stuck->job)) {
        return 0;
    }
    int64_t call_ms = MAX(2 * pool->long_call_us / 1000, LAST_CALLS_MIN_MS);
    return last_moment_ms(pool, survey->first_stuck) - MIN(call_ms, pool->limits->deadline_ms);
}

static void replace_for_stuck_call(struct member *member, const struct survey *survey,
                                   int64_t now_ms) {
    struct pool *pool = member->crew->pool;
    if (member == member->crew->in_service) {
        struct log_about about = about_job(survey->first_stuck->job);
        log_warn(&about,
                 "the handler is stuck, %" PRId64 "ms after it was cancelled; replacing its host",
                 pool->limits->grace_ms);
        member_relieve(member);
    }
    if (now_ms >= last_start_ms(member, survey)) {
        member_retire(member);
    } else {
        pool_wake_at(pool, last_start_ms(member, survey));
    }
}

static void replace_if_short(struct member *member) {
    enum shortage shortage = slots_shortage(&member->host.slots);
    if (shortage != SHORTAGE_NONE && member == member->crew->in_service) {
        log_warn(ABOUT_POOL(member->crew->pool),
                 "the handler is running out of %s; replacing its host. Look for a leak, or raise "
                 "the limit on %s",
                 shortage == SHORTAGE_OF_THREADS ? "threads" : "descriptors",
                 shortage == SHORTAGE_OF_THREADS ? "processes" : "open files");
        member_relieve(member);
    }
    if (member->starved || (shortage != SHORTAGE_NONE && member->crew->alone)) {
        member_retire(member);
    }
}

static void retire_if_unfit(struct member *member, const struct survey *survey, int64_t now_ms) {
    struct pool *pool = member->crew->pool;
    replace_if_short(member);
    if (member->standing != STANDING_SERVING) {
        return;
    }
    if (survey->stuck > 0 && is_in_ledger(survey->first_stuck)) {
        log_warn(ABOUT_POOL(pool),
                 "Postgres has not answered for %" PRId64 "ms; replacing the host",
                 ledger_patience_ms(pool));
        member_retire(member);
    } else if (survey->stuck > 0) {
        replace_for_stuck_call(member, survey, now_ms);
    } else if (neglects_jobs(member, survey, now_ms)) {
        member_retire(member);
        crew_back_off(member->crew, xstrdup("the handler's host has stopped starting calls"));
    }
}

static char *describe_overdue_request(const struct member *member) {
    const struct pool *pool = member->crew->pool;
    if (member->host.opened) {
        return xasprintf("the handler's assigned or revoked hook took more than %" PRId64
                         "ms; make it return sooner, or raise deadline or grace",
                         patience_ms(pool));
    }
    return xasprintf("the handler did not load and open within %" PRId64
                     "ms; check what its open hook waits for, or raise [main] open.timeout",
                     pool->config->open_timeout_ms);
}

static void kill_if_due(struct member *member, const struct survey *survey, int64_t now_ms) {
    struct pool *pool = member->crew->pool;
    bool retired = member->standing == STANDING_RETIRED;
    if (survey->stuck > 0) {
        member->kill_at_ms = MIN(member->kill_at_ms, last_moment_ms(pool, survey->first_stuck));
    } else if (member->standing == STANDING_SERVING) {
        member->kill_at_ms = NEVER; /* its stuck call has returned after all */
    }
    bool only_stuck_calls =
        survey->running == survey->stuck &&
        (retired || (survey->stuck > 0 && member->standing != STANDING_SERVING));

    if (member->host.slots.garbled || only_stuck_calls) {
        member_kill(member);
    } else if (survey->defiant != NULL) {
        struct log_about about = about_job(survey->defiant);
        log_warn(&about, "the handler has not returned since it was cancelled; killing its host");
        member_kill(member);
    } else if (now_ms >= member->kill_at_ms) {
        if (!retired) {
            log_warn(ABOUT_POOL(pool), "the handler did not close in time; killing its host");
        }
        member_kill(member);
    } else if (now_ms >= member->host.request_due_ms) {
        member_kill(member);
        crew_back_off(member->crew, describe_overdue_request(member));
    } else {
        pool_wake_at(pool, survey->next_ms);
        pool_wake_at(pool, MIN(member->kill_at_ms, member->host.request_due_ms));
    }
}

void triage_inspect(struct member *member) {
    if (member->standing == STANDING_KILLED) {
        return;
    }
    int64_t now_ms = clock_now_ms();
    struct survey survey = take_survey(member, now_ms);
    if (member->standing == STANDING_SERVING && !member->host.slots.garbled) {
        retire_if_unfit(member, &survey, now_ms);
        if (member->standing == STANDING_RETIRED) {
            survey = take_survey(member, now_ms); /* calls may have started in between */
        }
    }
    kill_if_due(member, &survey, now_ms);
}

struct death {
    bool crashed;
    int64_t at_us;
    struct last_words words;
    char *how;
    int64_t interrupted;
    int64_t suspects;
};

static bool is_suspect(const struct death *death, const struct slot *slot) {
    const struct slot *culprit = death->words.culprit;
    return death->crashed && !death->words.in_hook &&
           (culprit == NULL || culprit->index == slot->leader);
}

/* A long call would never finish in a host that other records keep crashing. */
static bool needs_shelter(const struct pool *pool, struct job *job) {
    int64_t now_ms = clock_now_ms();
    if (job->interruptions++ == 0) {
        job->first_interrupted_ms = now_ms;
    }
    return job->interruptions > INTERRUPTIONS_TOLERATED &&
           now_ms - job->first_interrupted_ms > patience_ms(pool);
}

static const char *host_fate(const struct death *death) {
    return death->crashed ? death->how : "was killed";
}

static void end_as_timeout(struct job *job, const struct death *death) {
    job_end(job, OUTCOME_TIMEOUT,
            xasprintf("cancelled at the %" PRId64 "ms deadline, and still running when its host %s",
                      job->pool->limits->deadline_ms, host_fate(death)));
}

static void end_without_repeat(struct job *job, const struct death *death, bool suspect) {
    job_end(job, suspect ? OUTCOME_CRASH : OUTCOME_FAILED,
            xasprintf("its host %s during the call%s; with mode = at-most-once it is not run again",
                      host_fate(death),
                      suspect || job->cancelled ? "" : ", through no fault of this record"));
}

/* If a crash names no call, whole batches are too many suspects to run one after another. They
 * first run singly, side by side. */
static void run_again(struct member *member, const struct slot *slot, const struct death *death,
                      bool overran) {
    struct pool *pool = member->crew->pool;
    struct job *job = slot->job;
    bool suspect = is_suspect(death, slot);
    if (slot->batched && (overran || (suspect && death->words.culprit == NULL))) {
        job->singly = true;
        job_requeue(job, member->crew);
    } else {
        job_requeue(job, suspect || needs_shelter(pool, job) ? &pool->suspects : member->crew);
    }
}

static void judge_call(struct member *member, const struct slot *slot, struct death *death) {
    struct pool *pool = member->crew->pool;
    struct job *job = slot->job;
    bool suspect = is_suspect(death, slot);
    bool overran = slot->phase == SLOT_RUNNING && !member->host.slots.garbled &&
                   death->at_us - slot->started_us >= pool->limits->deadline_ms * 1000;
    death->interrupted++;
    death->suspects += suspect;

    if (suspect && member->crew->alone) {
        job_end(job, OUTCOME_CRASH, xasprintf("the handler %s", death->how));
    } else if (is_in_ledger(slot) && death->at_us / 1000 >= stuck_at_ms(pool, slot)) {
        job_end(
            job, OUTCOME_OUTAGE,
            xasprintf("Postgres gave no answer within %" PRId64 "ms", ledger_patience_ms(pool)));
    } else if (overran && !(slot->batched && job_may_repeat(job))) {
        end_as_timeout(job, death);
    } else if (!job_may_repeat(job)) {
        end_without_repeat(job, death, suspect);
    } else {
        run_again(member, slot, death, overran);
    }
}

static void log_crash(const struct member *member, const struct death *death,
                      const struct log_about *about) {
    if (member->crew->alone) {
        log_warn(about, "the handler %s while running this record alone", death->how);
    } else {
        log_warn(about,
                 "the handler %s; calls interrupted: %" PRId64 ", of which suspected: %" PRId64,
                 death->how, death->interrupted, death->suspects);
    }
}

static char *describe_blameless_crash(const struct member *member, const struct death *death) {
    const struct host *host = &member->host;
    if (host->failure.text[0] != '\0') {
        return xstrdup(host->failure.text);
    }
    if (!host->opened) {
        return xasprintf("the handler %s while it was loading or in its open hook; debug it with "
                         "`weir try --in-process`",
                         death->how);
    }
    return xasprintf("the handler %s %s", death->how,
                     death->words.in_hook ? "in a hook" : "while no call was running");
}

/* Leaves in their slots only the calls that were cut short. */
static void clear_slots(struct member *member) {
    struct slots *slots = &member->host.slots;
    LIST_EACH (link, &slots->taken) {
        struct slot *slot = CONTAINER_OF(link, struct slot, link);
        if (slot->job == NULL) {
            slots_release(slots, slot);
        } else if (slots_read(slots, slot) == SLOT_DONE) {
            job_finish(member, slot);
        }
    }
}

void triage_death(struct member *member) {
    struct pool *pool = member->crew->pool;
    struct host *host = &member->host;
    bool closed = member->standing == STANDING_CLOSING && host->wait_status == 0;
    member_kill(member);
    clear_slots(member);

    struct death death = {.words = slots_last_words(&host->slots), .how = host_describe_end(host)};
    death.at_us = MIN(MIN(death.words.crashed_us, host->killed_us), shared_now_us());
    death.crashed = host->slots.garbled || death.words.crashed_us != NEVER ||
                    !(host_was_killed(host) || (closed && list_is_empty(&host->slots.taken)));

    struct log_about about = *ABOUT_POOL(pool);
    struct list *taken = &host->slots.taken;
    for (struct list *link = taken->previous; link != taken; link = link->previous) {
        const struct slot *slot = CONTAINER_OF(link, struct slot, link);
        if ((slot == death.words.culprit && !slot->batched) || taken->next == taken->previous) {
            about = about_job(slot->job);
        }
        judge_call(member, slot, &death);
    }
    if (death.suspects > 0) {
        log_crash(member, &death, &about);
    } else if (death.crashed && host->unavailable) {
        crew_await(member->crew, host->failure.text);
    } else if (death.crashed) {
        crew_back_off(member->crew, describe_blameless_crash(member, &death));
    }
    free(death.how);
}
