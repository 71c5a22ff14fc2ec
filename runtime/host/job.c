/* How a job leaves a slot. Poll thread only. */
#include <weir.h>

#include "host/crew.h"
#include "host/verdict.h"

/* Calls this fast would empty a short queue many times over in one turn of the loop. */
#define FAST_CALL_US 100
#define BURST_PER_WORKER 64
#define BURST_MAX 512

static int64_t burst_limit(const struct pool *pool) {
    return MIN(BURST_PER_WORKER * pool->limits->workers, BURST_MAX);
}

int64_t job_capacity(const struct pool *pool) {
    return MAX(2 * pool->limits->workers, burst_limit(pool));
}

/* Grows by ones and shrinks by halves, so that a few slow calls are enough to shorten the queue. */
static void measure(struct pool *pool, int64_t took_us) {
    pool->burst =
        took_us < FAST_CALL_US ? MIN(pool->burst + 1, burst_limit(pool)) : pool->burst / 2;
}

static void leave_crew(struct job *job) {
    job->crew->job_count--;
    job->crew = NULL;
    job->member = NULL;
    job->slot = NULL;
    list_remove(&job->link);
}

void job_end(struct job *job, enum outcome outcome, char *error) {
    struct pool *pool = job->crew->pool;
    leave_crew(job);
    job->outcome = outcome;
    job->error = error;
    list_append(&pool->ended, &job->link);
}

void job_finish(struct member *member, struct slot *slot) {
    struct pool *pool = member->crew->pool;
    if (slot->job != NULL) {
        char text[RECORD_ERROR_MAX + 1];
        text[0] = '\0';
        if (slot->verdict != WEIR_OK) {
            slots_copy_error(&member->host.slots, slot, text);
        }
        int64_t took_us = slot->ended_us - slot->started_us;
        int64_t deadline_ms = pool->limits->deadline_ms;
        char *error;
        enum outcome outcome =
            verdict_judge(slot->verdict, text, took_us >= deadline_ms * 1000, deadline_ms, &error);
        job_end(slot->job, outcome, error);
        measure(pool, took_us);
        member->crew->failures = 0;
    }
    slots_release(&member->host.slots, slot);
}

void job_requeue(struct job *job, struct crew *crew) {
    if (job->withdrawn || crew->pool->stopping) {
        job_end(job, OUTCOME_VOID, NULL);
        return;
    }
    leave_crew(job);
    job->crew = crew;
    crew->job_count++;
    list_append(crew->queue.next, &job->link);
}
