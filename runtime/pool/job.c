/* How a job leaves a slot. Poll thread only. */
#include <weir.h>

#include "pool/internal.h"
#include "pool/verdict.h"

/* Calls this fast would empty a short queue many times over in one turn of the loop. */
#define FAST_CALL_US 100
#define BURST_PER_WORKER 64
#define BURST_MAX 512
/* About how many calls it takes to forget a long one. */
#define LONG_CALL_MEMORY 256

static int64_t burst_limit(const struct pool *pool) {
    return MIN(BURST_PER_WORKER * pool->workers, BURST_MAX);
}

/* For each worker, one batch that runs and one that waits. */
int64_t job_target(const struct pool *pool) {
    return MIN(2 * pool->workers * pool->batch, SLOT_COUNT_MAX);
}

int64_t job_capacity(const struct pool *pool) {
    return MAX(job_target(pool), burst_limit(pool));
}

static void leave_supervisor(struct job *job) {
    job->supervisor->job_count--;
    job->supervisor = NULL;
    job->host = NULL;
    job->slot = NULL;
    list_remove(&job->link);
}

void job_end(struct job *job, enum outcome outcome, char *error) {
    leave_supervisor(job);
    job->end = (struct call_end){.outcome = outcome, .error = error, .duration_us = -1};
    list_append(&job->pool->ended, &job->link);
}

bool job_may_repeat(const struct job *job) {
    return job->pool->config->commit_mode != COMMIT_AT_MOST_ONCE;
}

static void end_as_reported(struct host_process *host, struct slot *slot) {
    struct pool *pool = host->pool;
    struct job *job = slot->job;
    char text[RECORD_ERROR_MAX + 1];
    text[0] = '\0';
    if (slot->verdict != WEIR_OK || slot->ending == ENDING_OUTAGE) {
        slots_copy_error(&host->slots, slot, text);
    }
    int64_t took_us = slot->ended_us - slot->started_us;
    int64_t deadline_ms = pool->limits->deadline_ms;
    char *error;
    enum outcome outcome = verdict_judge(slot->ending, slot->verdict, text,
                                         took_us >= deadline_ms * 1000, deadline_ms, &error);
    job_end(job, outcome, error);
    if (outcome == OUTCOME_OK || outcome == OUTCOME_DUPLICATE) {
        job->end.emits = slot->emits;
        slot->emits = (struct bytes){0};
    } else if (outcome != OUTCOME_REJECTED) {
        job->end.retry_after_ms = slot->retry_after_ms;
    }
    if (slot->ending < ENDING_DUPLICATE) {
        job->end.duration_us = took_us;
        pool->long_call_us =
            MAX(took_us, pool->long_call_us - pool->long_call_us / LONG_CALL_MEMORY);
    }
    /* With Postgres, a call is the lesser part of a worker's time. */
    if (pool->config->dedup_store != STORE_POSTGRES) {
        /* The burst grows by ones and shrinks by halves, so that a few slow calls are enough to
         * shorten the queue. */
        pool->burst =
            took_us < FAST_CALL_US ? MIN(pool->burst + 1, burst_limit(pool)) : pool->burst / 2;
        wake_batch_note_call(&host->wake_batch, took_us);
    }
}

/* The record is to blame only if it has used up a fresh host by itself. */
static void finish_starved(struct host_process *host, struct slot *slot) {
    struct job *job = slot->job;
    host->starved = true;
    if (!job_may_repeat(job) || (host->supervisor->alone && slot->sequence == 0)) {
        end_as_reported(host, slot);
    } else {
        job_requeue(job, job->starved ? &job->pool->suspects : host->supervisor);
        job->starved = true;
    }
}

void job_finish(struct host_process *host, struct slot *slot) {
    struct job *job = slot->job;
    if (job != NULL) {
        if (slot->ending == ENDING_STARVED) {
            finish_starved(host, slot);
        } else if ((slot->ending == ENDING_UNDONE || slot->ending == ENDING_UNCLEAR) &&
                   job_may_repeat(job)) {
            /* A job gets one more batch. If it got any number, a handler that fails now and then
             * would be asked about the same records until it had failed nearly all of them. */
            job->singly = slot->ending == ENDING_UNCLEAR || job->undone;
            job->undone = true;
            job_requeue(job, job->supervisor);
        } else {
            end_as_reported(host, slot);
        }
        if (host != host->supervisor->outgoing) {
            host->supervisor->failures = 0;
        }
    }
    slots_release(&host->slots, slot);
}

void job_requeue(struct job *job, struct supervisor *supervisor) {
    if (job->withdrawn || supervisor->pool->stopping) {
        job_end(job, OUTCOME_VOID, NULL);
        return;
    }
    leave_supervisor(job);
    job->supervisor = supervisor;
    supervisor->job_count++;
    list_append(supervisor->queue.next, &job->link);
}
