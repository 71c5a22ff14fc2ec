#include "lane/calls.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/identity.h"
#include "lane/claim.h"
#include "lane/lane.h"
#include "redis/redis.h"

/* A call is dead by twice its deadline and grace. A lease outlasts that by this much. */
#define LEASE_MARGIN_MS 2000
#define COMMIT_AGAIN_MS 100

void calls_identify(struct lane *lane, struct task *task) {
    if (lane->config->dedup_store == STORE_NONE) {
        return;
    }
    struct error why;
    bool found =
        identity_of(lane->config->identity_rule, &task->record, &task->record.identity, &why);
    if (!found) {
        struct log_about about = lane_about_task(lane, task);
        log_warn(&about, "deduplicated by position alone: %s", why.text);
        lane->metrics.dedup_fallbacks_total++;
    }
    if (lane->id == LANE_MAIN) { /* the retry lane sees no fair sample */
        id_watch_note(&lane->calls.ids, lane->commons, found ? NULL : &why);
    }
}

static void start_call(struct lane *lane, struct task *task) {
    task->started = true;
    task->ticket = shifts_submit(lane, task);
    lane->calls.unflushed = true;
}

static void end_without_call(struct lane *lane, struct task *task, enum outcome outcome,
                             const char *error) {
    lane->calls.at_gate--;
    calls_note_end(lane, task,
                   &(struct call_end){.outcome = outcome, .error = error, .duration_us = -1});
}

static void on_claim_answered(void *context, void *owner, enum outcome answer, const char *error) {
    struct lane *lane = context;
    struct task *task = owner;
    if (answer == OUTCOME_OK) {
        lane->calls.at_gate--;
        start_call(lane, task);
    } else {
        task->lease = NULL;
        end_without_call(lane, task, answer, error);
    }
}

/* A task that the log no longer has cannot be read again, so it needs no commit. */
static bool is_cleared(const struct task *task) {
    const struct claim *claim = claim_of(task->partition);
    return task->offset < claim->cleared_offset ||
           task->offset >= claim->partition.progress.position;
}

void calls_note_commit(struct claim *claim) {
    LIST_EACH (link, &claim->partition.running) {
        struct task *task = task_by_state(link);
        if (task->ticket == NULL && is_cleared(task)) {
            claim->lane->calls.at_gate--;
            start_call(claim->lane, task);
        }
    }
}

static void pass_gate(struct lane *lane, struct task *task) {
    task->ticket = NULL;
    if (lane->calls.redis != NULL) {
        const struct lane_config *settings = lane->settings;
        int64_t lease_ms = 2 * (settings->deadline_ms + settings->grace_ms) + LEASE_MARGIN_MS;
        task->lease = redis_claim(lane->calls.redis, &task->record.identity, lease_ms, task);
        lane->calls.at_gate++;
    } else if (lane->config->commit_mode == COMMIT_AT_MOST_ONCE && !is_cleared(task)) {
        struct claim *claim = claim_of(task->partition);
        claim->spent_offset = MAX(claim->spent_offset, task->offset + 1);
        lane->calls.at_gate++;
    } else {
        start_call(lane, task);
    }
}

void calls_dispatch(struct lane *lane) {
    struct calls *calls = &lane->calls;
    struct task *task;
    /* Calls that were spaced into a queue would leave it all at once. */
    int64_t room = (lane->settings->rate > 0 ? pool_room_to_start : pool_room)(lane->pool);
    for (room -= calls->at_gate; room > 0 && (task = scheduler_next_call(&lane->scheduler)) != NULL;
         room--) {
        pass_gate(lane, task);
    }
    if (calls->unflushed) {
        calls->unflushed = false;
        pool_flush(lane->pool);
    }
    if (lane->config->commit_mode == COMMIT_AT_MOST_ONCE && calls->at_gate > 0 &&
        !commit_is_under_way(lane)) {
        commit_request(lane,
                       lane_now_ms(lane) + (lane->commits.problem != NULL ? COMMIT_AGAIN_MS : 0));
    }
}

void calls_end_lease(struct task *task, bool done) {
    if (task->lease != NULL) {
        (done ? lease_done : lease_release)(task->lease);
        task->lease = NULL;
    }
}

void calls_withdraw_one(struct lane *lane, struct task *task) {
    if (task->ticket != NULL) {
        pool_withdraw(job_pool(task->ticket), task->ticket);
    } else {
        end_without_call(lane, task, OUTCOME_VOID, NULL);
    }
}

/* What an at-most-once commit has passed is safe from a crash only once it is given back. */
static void give_back_soon(struct lane *lane, const struct partition *partition) {
    if (lane->config->commit_mode == COMMIT_AT_MOST_ONCE && !partition->open &&
        !list_is_empty(&partition->progress.unfinished)) {
        commit_request(lane, lane_now_ms(lane));
    }
}

void calls_withdraw(struct lane *lane, const struct partition *partition) {
    give_back_soon(lane, partition);
    LIST_EACH (link, &partition->running) {
        calls_withdraw_one(lane, task_by_state(link));
    }
}

void calls_withdraw_all(struct lane *lane) {
    LIST_EACH (link, &lane->scheduler.partitions) {
        calls_withdraw(lane, partition_by_link(link));
    }
}

void calls_cancel(const struct partition *partition, enum cancel_reason reason, int64_t within_ms) {
    LIST_EACH (link, &partition->running) {
        struct job *job = task_by_state(link)->ticket;
        pool_cancel(job_pool(job), job, reason, within_ms);
    }
}

void calls_follow_breaker(struct lane *lane, const char *last_error) {
    const struct breaker *breaker = &lane->scheduler.breaker;
    if (breaker->state == lane->calls.breaker_seen) {
        return;
    }
    lane->calls.breaker_seen = breaker->state;
    if (breaker->state == BREAKER_RAMPING) {
        log_info(&lane->about, "a call succeeded; the breaker is ramping back up");
        return;
    }
    if (breaker->state == BREAKER_CLOSED) {
        log_info(&lane->about, "breaker closed; back at full pace");
        return;
    }
    if (breaker->store_is_down) {
        log_error(&lane->about,
                  "breaker open because the dedup store gives no answer; probing it, and spending "
                  "no attempts. Last error: %s",
                  last_error);
    } else {
        log_error(&lane->about,
                  "breaker open after %" PRId64 " records in a row were unavailable and %" PRId64
                  " failed; probing one at a time. Last error: %.*s",
                  breaker->unavailables, breaker->failures, error_public_length(last_error),
                  last_error);
    }
    lane->metrics.breaker_opens_total++;
    calls_withdraw_all(lane);
}

static void log_setback(const struct lane *lane, const struct task *task, int32_t attempts_before) {
    struct log_about about = lane_about_task(lane, task);
    if (task->destination == TO_DLQ) {
        /* That is logged when it is acknowledged. */
    } else if (task->attempts == attempts_before) {
        log_warn(&about, "unavailable, which spends no attempt: %s", task->error);
    } else {
        log_warn(&about, "attempt %d of %" PRId64 " (%s), to be retried: %s", task->attempts,
                 lane->config->attempts, reason_name(task->reason), task->error);
    }
}

static void measure(struct lane *lane, const struct task *task, const struct call_end *end) {
    struct metrics *metrics = &lane->metrics;
    if (end->duration_us >= 0) {
        histogram_add(&metrics->handler_duration_seconds, end->duration_us);
    }
    int64_t stamped_ms = task->record.timestamp_ms;
    if (end->outcome == OUTCOME_OK && stamped_ms >= 0) {
        histogram_add(&metrics->end_to_end_latency_seconds,
                      (lane->wall_ms - MIN(stamped_ms, lane->wall_ms)) * 1000);
    }
}

static void note_store(struct lane *lane, const struct call_end *end) {
    if (end->outcome == OUTCOME_OUTAGE) {
        task_set_text(&lane->store_problem, end->error);
    } else if (lane->store_problem != NULL && end->outcome != OUTCOME_VOID) {
        task_set_text(&lane->store_problem, NULL);
    }
}

void calls_note_end(struct lane *lane, struct task *task, const struct call_end *end) {
    enum outcome outcome = end->outcome;
    bool succeeded = outcome == OUTCOME_OK || outcome == OUTCOME_DUPLICATE;
    measure(lane, task, end);
    note_store(lane, end);
    task->ticket = NULL;
    task->started = outcome != OUTCOME_VOID;
    if (!task->started) {
        give_back_soon(lane, task->partition);
    }
    if (succeeded && end->emits.size > 0) {
        task_set_emits(task, end->emits); /* the lease is kept until they are acknowledged */
    } else {
        calls_end_lease(task, succeeded);
    }

    /* In a real outage a second try never reaches the handler. This record may be the cause. */
    if (outcome == OUTCOME_OUTAGE && end->duration_us >= 0 && task->setbacks > 0) {
        outcome = OUTCOME_UNAVAILABLE;
    }
    int32_t attempts_before = task->attempts;
    router_call_ended(&lane->router, task, outcome, end->error);
    if (outcome == OUTCOME_UNAVAILABLE && end->retry_after_ms > 0) {
        router_defer(&lane->router, task, end->retry_after_ms);
    }
    if (!succeeded && outcome != OUTCOME_VOID && outcome != OUTCOME_BUSY &&
        outcome != OUTCOME_OUTAGE) {
        log_setback(lane, task, attempts_before);
    }
    calls_follow_breaker(lane, end->error != NULL ? end->error : "none");
}

void calls_open(struct lane *lane) {
    if (lane->config->dedup_store == STORE_REDIS) {
        lane->calls.redis = redis_open(lane->commons->loop, lane->config, on_claim_answered, lane);
    }
}

bool calls_are_settled(const struct lane *lane) {
    return lane->calls.redis == NULL || redis_is_quiet(lane->calls.redis);
}

void calls_close(struct lane *lane) {
    if (lane->calls.redis != NULL) {
        redis_close(lane->calls.redis);
    }
    free(lane->store_problem);
}
