/* Starts a supervisor's host, gives it jobs and replaces it. Poll thread only. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "pool/internal.h"

/* Two in service, one outgoing or retired for each, and room for killed ones that are slow to
 * die. */
#define CHILDREN_MAX 6
#define START_SPACING_MS 10
#define BACKOFF_FIRST_MS 100
#define BACKOFF_MAX_MS 5000
/* A host that lasts this long was not part of a crash loop. */
#define STABLE_MS 10000
#define SUSPECTS_IDLE_MS 5000
#define AWAIT_MAX_MS 1000
#define REMINDER_MS 30000
/* For a close hook to return once it has been cancelled, and for its host to exit. */
#define EXIT_MARGIN_MS 250

static void void_queue(struct supervisor *supervisor) {
    LIST_EACH (link, &supervisor->queue) {
        job_end(CONTAINER_OF(link, struct job, link), OUTCOME_VOID, NULL);
    }
}

static int64_t delay_next_start(struct supervisor *supervisor, int64_t most_ms) {
    int64_t wait_ms = MIN((int64_t)BACKOFF_FIRST_MS << supervisor->failures, most_ms);
    supervisor->failures = MIN(supervisor->failures + 1, 8);
    supervisor->next_start_ms = clock_now_ms() + wait_ms;
    return wait_ms;
}

void supervisor_await_dependency(struct supervisor *supervisor, const char *cause) {
    delay_next_start(supervisor, AWAIT_MAX_MS);
    error_set(&supervisor->problem, "%s", cause);
    if (clock_now_ms() >= supervisor->next_reminder_ms) {
        supervisor->next_reminder_ms = clock_now_ms() + REMINDER_MS;
        log_warn(ABOUT_POOL(supervisor->pool), "waiting: %s", cause);
    }
}

static bool is_short_of_threads(struct child *child) {
    return slots_shortage(&child->host.slots) == SHORTAGE_OF_THREADS;
}

/* The threads that an outgoing host has leaked may be those that its successor lacks. */
static void release_leaked_threads(struct supervisor *supervisor) {
    if (supervisor->outgoing != NULL && is_short_of_threads(supervisor->outgoing)) {
        child_retire(supervisor->outgoing);
    }
}

void supervisor_back_off(struct supervisor *supervisor, char *cause) {
    struct pool *pool = supervisor->pool;
    if (pool->stopping) {
        log_warn(ABOUT_POOL(pool), "%s", cause);
    } else if (pool->state != POOL_READY) {
        error_set(&supervisor->problem, "%s", cause);
        pool->state = POOL_FAILED;
    } else {
        int64_t wait_ms = delay_next_start(supervisor, BACKOFF_MAX_MS);
        error_set(&supervisor->problem, "%s", cause);
        release_leaked_threads(supervisor);
        log_error(ABOUT_POOL(pool), "%s; starting another host%s in %dms", cause,
                  supervisor->alone ? " for suspect records" : "", (int)wait_ms);
    }
    free(cause);
}

/* Newest first, since each goes to the front of the queue. */
static void requeue_unstarted(struct child *child) {
    struct slots *slots = &child->host.slots;
    for (struct list *link = slots->taken.previous; link != &slots->taken; link = link->previous) {
        struct slot *slot = CONTAINER_OF(link, struct slot, link);
        struct job *job = slot->job;
        if (job != NULL && slots_withdraw(slots, slot)) {
            job_requeue(job, child->supervisor);
        }
    }
}

static void leave_service(struct child *child, enum child_state state) {
    struct supervisor *supervisor = child->supervisor;
    if (supervisor->in_service == child) {
        supervisor->in_service = NULL;
        supervisor->pool->host_restarts +=
            state != CHILD_CLOSING && supervisor->pool->state == POOL_READY;
        if (child->host.opened && clock_now_ms() - child->started_ms >= STABLE_MS) {
            supervisor->failures = 0;
        }
    }
    child->state = state;
    if (state == CHILD_SERVING) {
        supervisor->outgoing = child;
        return;
    }
    if (supervisor->outgoing == child) {
        supervisor->outgoing = NULL;
    }
    requeue_unstarted(child);
}

void child_replace(struct child *child) {
    leave_service(child, CHILD_SERVING);
}

void child_retire(struct child *child) {
    leave_service(child, CHILD_RETIRED);
    pool_wake_at(child->supervisor->pool, clock_now_ms()); /* to be killed, if it has no calls */
}

void child_kill_now(struct child *child) {
    struct supervisor *supervisor = child->supervisor;
    if (!child->host.reaped && is_short_of_threads(child)) {
        /* Its successor needs the threads, which go only with the process. */
        supervisor->next_start_ms =
            MAX(supervisor->next_start_ms, clock_now_ms() + BACKOFF_FIRST_MS);
    }
    host_kill(&child->host);
    leave_service(child, CHILD_KILLED);
}

void child_close(struct child *child, int64_t within_ms) {
    struct host_process *host = &child->host;
    int64_t end_ms = clock_now_ms() + within_ms;
    if (child->state == CHILD_OPENING) {
        /* It has been given nothing, and its open hook could take the whole time. */
        leave_service(child, CHILD_CLOSING);
        child_kill_now(child);
    } else if (child->state == CHILD_ASSIGNING || child->state == CHILD_SERVING) {
        leave_service(child, CHILD_CLOSING);
        host->hooks_end_ms = end_ms;
        child->kill_at_ms = NEVER;
        host_queue_request(host, REQUEST_CLOSE, NULL, 0);
    }
    child->kill_at_ms = MIN(child->kill_at_ms, end_ms + EXIT_MARGIN_MS);
    pool_wake_at(child->supervisor->pool, child->kill_at_ms);
}

void child_free(struct child *child) {
    child->supervisor->pool->child_count--;
    list_remove(&child->link);
    host_destroy(&child->host);
    free(child);
}

static void advance_state(struct child *child) {
    struct pool *pool = child->supervisor->pool;
    if (child->state == CHILD_OPENING && child->host.opened) {
        child->state = CHILD_ASSIGNING;
        pool->state = POOL_READY;
        if (pool->assignment.count > 0) {
            host_queue_request(&child->host, REQUEST_ASSIGN, pool->assignment.items,
                               pool->assignment.count);
        }
    }
    if (child->state == CHILD_ASSIGNING && !host_has_requests(&child->host)) {
        child->state = CHILD_SERVING;
        child->supervisor->problem.text[0] = '\0';
        child->supervisor->next_reminder_ms = 0;
        if (child->supervisor->outgoing != NULL) {
            child_retire(child->supervisor->outgoing);
        }
    }
}

static void on_slot_done(void *child, struct slot *slot) {
    job_finish(child, slot);
}

static void on_host_changed(struct host_process *host) {
    struct child *child = CONTAINER_OF(host, struct child, host);
    struct pool *pool = child->supervisor->pool;
    advance_state(child);
    if (host->reaped) {
        watchdog_handle_death(child);
        child_free(child);
    } else {
        slots_collect(&host->slots, on_slot_done, child);
        if (child->state != CHILD_SERVING || slots_shortage(&host->slots) != SHORTAGE_NONE ||
            child->starved || host->slots.corrupt || host_has_requests(host)) {
            watchdog_inspect(child);
        }
    }
    pool_process(pool);
}

static void start_child(struct supervisor *supervisor, int64_t now_ms) {
    struct pool *pool = supervisor->pool;
    struct host_plan plan = {
        .loop = pool->loop,
        .config = pool->config,
        .lane = pool->lane,
        .workers = supervisor->alone ? 1 : (uint32_t)pool->workers,
        .image_fd = &pool->image_fd,
        .slot_count = supervisor->alone ? 1 : (uint32_t)job_capacity(pool),
        .dry_run = pool->dry_run,
        .changed = on_host_changed,
    };
    struct child *child = xmalloc(sizeof *child);
    *child = (struct child){
        .supervisor = supervisor,
        .started_ms = now_ms,
        .kill_at_ms = NEVER,
        .idle_since_ms = NEVER,
        .stalled_since_ms = NEVER,
    };
    struct error error;
    if (host_start(&child->host, &plan, &error) != 0) {
        free(child);
        supervisor_back_off(supervisor, xstrdup(error.text));
        pool_wake_at(pool, supervisor->next_start_ms);
        return;
    }
    child->host.hooks_end_ms = pool->hooks_end_ms;
    list_append(&pool->children, &child->link);
    pool->child_count++;
    supervisor->in_service = child;
    supervisor->next_start_ms = now_ms + START_SPACING_MS;
    pool_wake_at(pool, child->host.request_due_ms);
}

static void start_when_allowed(struct supervisor *supervisor) {
    int64_t now_ms = clock_now_ms();
    if (supervisor->pool->child_count >= CHILDREN_MAX) {
        error_set(&supervisor->problem,
                  "hosts that were killed have not died; look for processes named "
                  "weir-host that wait on a disk or a network file system");
    } else if (now_ms < supervisor->next_start_ms) {
        pool_wake_at(supervisor->pool, supervisor->next_start_ms);
    } else {
        start_child(supervisor, now_ms);
    }
}

static void dispatch(struct supervisor *supervisor, struct child *child) {
    struct slots *slots = &child->host.slots;
    while (!list_is_empty(&supervisor->queue) && !list_is_empty(&slots->spare)) {
        struct job *job = CONTAINER_OF(supervisor->queue.next, struct job, link);
        job->slot = slots_fill(slots, job, job->record, job->attempt, job->singly);
        if (job->slot != NULL) {
            list_remove(&job->link);
            job->child = child;
        } else if (slots_could_hold(slots, job->record)) {
            break;
        } else {
            job_end(job, OUTCOME_FAILED,
                    xasprintf("the record is too big to reach the handler under a limit on file "
                              "size of %" PRId64
                              "MB; raise that (ulimit -f, or LimitFSIZE for systemd)",
                              slots->shared.file_limit >> 20));
        }
    }
    if (host_publish(&child->host)) {
        child->idle_since_ms = NEVER;
        pool_wake_at(supervisor->pool, clock_now_ms() + watchdog_period_ms(supervisor->pool));
    }
}

static void close_when_idle(struct supervisor *supervisor, struct child *child) {
    if (supervisor->job_count > 0) {
        return;
    }
    int64_t now_ms = clock_now_ms();
    child->idle_since_ms = MIN(child->idle_since_ms, now_ms);
    if (now_ms < child->idle_since_ms + SUSPECTS_IDLE_MS) {
        pool_wake_at(supervisor->pool, child->idle_since_ms + SUSPECTS_IDLE_MS);
    } else {
        child_close(child, pool_close_ms(supervisor->pool->config));
    }
}

struct child *supervisor_serving_child(const struct supervisor *supervisor) {
    struct child *child = supervisor->in_service;
    return child != NULL && child->state == CHILD_SERVING ? child : supervisor->outgoing;
}

void supervisor_update(struct supervisor *supervisor) {
    struct pool *pool = supervisor->pool;
    if (pool->stopping || pool->state == POOL_FAILED) {
        void_queue(supervisor);
        return;
    }
    if (supervisor->in_service == NULL &&
        (!supervisor->alone || (pool->state == POOL_READY && !list_is_empty(&supervisor->queue)))) {
        start_when_allowed(supervisor);
    }
    struct child *child = supervisor_serving_child(supervisor);
    if (child != NULL) {
        dispatch(supervisor, child);
        if (supervisor->alone) {
            close_when_idle(supervisor, child);
        }
    }
}
