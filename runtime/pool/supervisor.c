/* Starts, feeds and replaces a crew's host. Poll thread only. */
#include "pool/internal.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Two in service, one standing in or retired from each, and room for killed ones that are slow to
 * die. */
#define MEMBERS_MAX 6
#define START_SPACING_MS 10
#define BACKOFF_FIRST_MS 100
#define BACKOFF_MAX_MS 5000
/* A host that lasts this long was not part of a crash loop. */
#define SETTLED_MS 10000
#define SUSPECTS_IDLE_MS 5000
#define AWAIT_MAX_MS 1000
#define REMINDER_MS 30000
/* For a close hook to return once it has been cancelled, and for its host to exit. */
#define EXIT_MARGIN_MS 250

static void void_queue(struct crew *crew) {
    LIST_EACH (link, &crew->queue) {
        job_end(CONTAINER_OF(link, struct job, link), OUTCOME_VOID, NULL);
    }
}

static int64_t delay_next_start(struct crew *crew, int64_t most_ms) {
    int64_t wait_ms = MIN((int64_t)BACKOFF_FIRST_MS << crew->failures, most_ms);
    crew->failures = MIN(crew->failures + 1, 8);
    crew->next_start_ms = clock_now_ms() + wait_ms;
    return wait_ms;
}

void crew_await(struct crew *crew, const char *cause) {
    delay_next_start(crew, AWAIT_MAX_MS);
    error_set(&crew->problem, "%s", cause);
    if (clock_now_ms() >= crew->next_reminder_ms) {
        crew->next_reminder_ms = clock_now_ms() + REMINDER_MS;
        log_warn(ABOUT_POOL(crew->pool), "waiting: %s", cause);
    }
}

static bool is_short_of_threads(struct member *member) {
    return slots_shortage(&member->host.slots) == SHORTAGE_OF_THREADS;
}

/* The threads that a stand-in has leaked may be those that its successor lacks. */
static void make_room(struct crew *crew) {
    if (crew->stand_in != NULL && is_short_of_threads(crew->stand_in)) {
        member_retire(crew->stand_in);
    }
}

void crew_back_off(struct crew *crew, char *cause) {
    struct pool *pool = crew->pool;
    if (pool->stopping) {
        log_warn(ABOUT_POOL(pool), "%s", cause);
    } else if (pool->state != POOL_READY) {
        error_set(&crew->problem, "%s", cause);
        pool->state = POOL_FAILED;
    } else {
        int64_t wait_ms = delay_next_start(crew, BACKOFF_MAX_MS);
        error_set(&crew->problem, "%s", cause);
        make_room(crew);
        log_error(ABOUT_POOL(pool), "%s; starting another host%s in %dms", cause,
                  crew->alone ? " for suspect records" : "", (int)wait_ms);
    }
    free(cause);
}

/* Newest first, since each goes to the front of the queue. */
static void recall_unstarted(struct member *member) {
    struct slots *slots = &member->host.slots;
    for (struct list *link = slots->taken.previous; link != &slots->taken; link = link->previous) {
        struct slot *slot = CONTAINER_OF(link, struct slot, link);
        struct job *job = slot->job;
        if (job != NULL && slots_withdraw(slots, slot)) {
            job_requeue(job, member->crew);
        }
    }
}

static void leave_service(struct member *member, enum standing standing) {
    struct crew *crew = member->crew;
    if (crew->in_service == member) {
        crew->in_service = NULL;
        crew->pool->host_restarts +=
            standing != STANDING_CLOSING && crew->pool->state == POOL_READY;
        if (member->host.opened && clock_now_ms() - member->started_ms >= SETTLED_MS) {
            crew->failures = 0;
        }
    }
    member->standing = standing;
    if (standing == STANDING_SERVING) {
        crew->stand_in = member;
        return;
    }
    if (crew->stand_in == member) {
        crew->stand_in = NULL;
    }
    recall_unstarted(member);
}

void member_relieve(struct member *member) {
    leave_service(member, STANDING_SERVING);
}

void member_retire(struct member *member) {
    leave_service(member, STANDING_RETIRED);
    pool_wake_at(member->crew->pool, clock_now_ms()); /* to be killed, if it has no calls */
}

void member_kill(struct member *member) {
    struct crew *crew = member->crew;
    if (!member->host.reaped && is_short_of_threads(member)) {
        /* Its successor needs the threads, which go only with the process. */
        crew->next_start_ms = MAX(crew->next_start_ms, clock_now_ms() + BACKOFF_FIRST_MS);
    }
    host_kill(&member->host);
    leave_service(member, STANDING_KILLED);
}

void member_close(struct member *member, int64_t within_ms) {
    struct host *host = &member->host;
    int64_t end_ms = clock_now_ms() + within_ms;
    if (member->standing == STANDING_OPENING) {
        /* It has been given nothing, and its open hook could take the whole time. */
        leave_service(member, STANDING_CLOSING);
        member_kill(member);
    } else if (member->standing == STANDING_BRIEFING || member->standing == STANDING_SERVING) {
        leave_service(member, STANDING_CLOSING);
        host->hooks_end_ms = end_ms;
        member->kill_at_ms = NEVER;
        host_request(host, REQUEST_CLOSE, NULL, 0);
    }
    member->kill_at_ms = MIN(member->kill_at_ms, end_ms + EXIT_MARGIN_MS);
    pool_wake_at(member->crew->pool, member->kill_at_ms);
}

void member_free(struct member *member) {
    member->crew->pool->member_count--;
    list_remove(&member->link);
    host_destroy(&member->host);
    free(member);
}

static void advance_standing(struct member *member) {
    struct pool *pool = member->crew->pool;
    if (member->standing == STANDING_OPENING && member->host.opened) {
        member->standing = STANDING_BRIEFING;
        pool->state = POOL_READY;
        if (pool->assignment.count > 0) {
            host_request(&member->host, REQUEST_ASSIGN, pool->assignment.items,
                         pool->assignment.count);
        }
    }
    if (member->standing == STANDING_BRIEFING && !host_has_requests(&member->host)) {
        member->standing = STANDING_SERVING;
        member->crew->problem.text[0] = '\0';
        member->crew->next_reminder_ms = 0;
        if (member->crew->stand_in != NULL) {
            member_retire(member->crew->stand_in);
        }
    }
}

static void on_slot_done(void *member, struct slot *slot) {
    job_finish(member, slot);
}

static void on_host_changed(struct host *host) {
    struct member *member = CONTAINER_OF(host, struct member, host);
    struct pool *pool = member->crew->pool;
    advance_standing(member);
    if (host->reaped) {
        triage_death(member);
        member_free(member);
    } else {
        slots_collect(&host->slots, on_slot_done, member);
        if (member->standing != STANDING_SERVING || slots_shortage(&host->slots) != SHORTAGE_NONE ||
            member->starved || host->slots.garbled || host_has_requests(host)) {
            triage_inspect(member);
        }
    }
    pool_settle(pool);
}

static void start_member(struct crew *crew, int64_t now_ms) {
    struct pool *pool = crew->pool;
    struct host_plan plan = {
        .loop = pool->loop,
        .config = pool->config,
        .lane = pool->lane,
        .workers = crew->alone ? 1 : (uint32_t)pool->workers,
        .image_fd = &pool->image_fd,
        .slot_count = crew->alone ? 1 : (uint32_t)job_capacity(pool),
        .rehearsal = pool->rehearsal,
        .changed = on_host_changed,
    };
    struct member *member = xmalloc(sizeof *member);
    *member = (struct member){
        .crew = crew,
        .started_ms = now_ms,
        .kill_at_ms = NEVER,
        .idle_since_ms = NEVER,
        .neglected_since_ms = NEVER,
    };
    struct error error;
    if (host_start(&member->host, &plan, &error) != 0) {
        free(member);
        crew_back_off(crew, xstrdup(error.text));
        pool_wake_at(pool, crew->next_start_ms);
        return;
    }
    member->host.hooks_end_ms = pool->hooks_end_ms;
    list_append(&pool->members, &member->link);
    pool->member_count++;
    crew->in_service = member;
    crew->next_start_ms = now_ms + START_SPACING_MS;
    pool_wake_at(pool, member->host.request_due_ms);
}

static void start_when_allowed(struct crew *crew) {
    int64_t now_ms = clock_now_ms();
    if (crew->pool->member_count >= MEMBERS_MAX) {
        error_set(&crew->problem, "hosts that were killed have not died; look for processes named "
                                  "weir-host that wait on a disk or a network file system");
    } else if (now_ms < crew->next_start_ms) {
        pool_wake_at(crew->pool, crew->next_start_ms);
    } else {
        start_member(crew, now_ms);
    }
}

static void dispatch(struct crew *crew, struct member *member) {
    struct slots *slots = &member->host.slots;
    while (!list_is_empty(&crew->queue) && !list_is_empty(&slots->spare)) {
        struct job *job = CONTAINER_OF(crew->queue.next, struct job, link);
        job->slot = slots_fill(slots, job, job->record, job->attempt, job->singly);
        if (job->slot != NULL) {
            list_remove(&job->link);
            job->member = member;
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
    if (host_publish(&member->host)) {
        member->idle_since_ms = NEVER;
        pool_wake_at(crew->pool, clock_now_ms() + triage_period_ms(crew->pool));
    }
}

static void close_when_idle(struct crew *crew, struct member *member) {
    if (crew->job_count > 0) {
        return;
    }
    int64_t now_ms = clock_now_ms();
    member->idle_since_ms = MIN(member->idle_since_ms, now_ms);
    if (now_ms < member->idle_since_ms + SUSPECTS_IDLE_MS) {
        pool_wake_at(crew->pool, member->idle_since_ms + SUSPECTS_IDLE_MS);
    } else {
        member_close(member, pool_close_ms(crew->pool->config));
    }
}

struct member *crew_server(const struct crew *crew) {
    struct member *member = crew->in_service;
    return member != NULL && member->standing == STANDING_SERVING ? member : crew->stand_in;
}

void crew_tend(struct crew *crew) {
    struct pool *pool = crew->pool;
    if (pool->stopping || pool->state == POOL_FAILED) {
        void_queue(crew);
        return;
    }
    if (crew->in_service == NULL &&
        (!crew->alone || (pool->state == POOL_READY && !list_is_empty(&crew->queue)))) {
        start_when_allowed(crew);
    }
    struct member *member = crew_server(crew);
    if (member != NULL) {
        dispatch(crew, member);
        if (crew->alone) {
            close_when_idle(crew, member);
        }
    }
}
