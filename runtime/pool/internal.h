/* The inside of a pool, shared by pool.c, job.c, crew.c and triage.c and by nobody else.
 *
 * A pool has two crews: one whose host runs ordinary jobs on all the workers, and one whose host
 * runs suspects alone. Each has at most one host in service. One that has to go, but can still run
 * calls, stands in while its successor opens. A host that leaves service stays a member of the pool
 * until its process has been reaped. */
#ifndef WEIR_POOL_INTERNAL_H
#define WEIR_POOL_INTERNAL_H

#include "core/partition_set.h"
#include "pool/host_process.h"

/* A job is in its crew's queue, in a slot, or in the pool's `ended` or `spare` list. */
struct job {
    struct list link;
    struct pool *pool;
    const struct record *record;
    int32_t attempt;
    void *owner;

    struct crew *crew;     /* NULL once it has ended */
    struct member *member; /* with `slot`; NULL unless it is in a host */
    struct slot *slot;

    bool withdrawn, cancelled;
    int64_t kill_at_ms;  /* when its cancelled call has had long enough, or NEVER */
    bool singly, undone; /* it may not join a batch; a batch of its own was undone before */
    bool starved;        /* it has failed in a host that was short of something */
    int32_t interruptions;
    int64_t first_interrupted_ms;

    struct call_end end; /* it owns the text and the emits */
};

enum standing {
    STANDING_OPENING,
    STANDING_BRIEFING, /* being told the assignment */
    STANDING_SERVING,
    STANDING_RETIRED, /* finishing its calls, to be killed */
    STANDING_CLOSING, /* asked to exit */
    STANDING_KILLED,
};

struct member {
    struct list link;
    struct crew *crew;
    struct host host;
    enum standing standing;
    int64_t started_ms;
    int64_t kill_at_ms;
    int64_t idle_since_ms;
    bool starved; /* a call has failed there for want of threads or descriptors */

    /* The oldest job that no worker has taken although one is free, and since when. */
    uint32_t neglected_ticket;
    int64_t neglected_since_ms;
};

struct crew {
    struct pool *pool;
    bool alone;
    struct member *in_service;
    struct member *stand_in; /* or NULL; it is STANDING_SERVING */
    struct list queue;
    int64_t job_count;

    int32_t failures; /* hosts lost in a row with no record to blame */
    int64_t next_start_ms;
    struct error problem;     /* why the last was; empty once a host serves */
    int64_t next_reminder_ms; /* that it still waits for what the handler depends on */
};

struct pool {
    struct ev_loop *loop;
    const struct config *config;
    enum lane_id lane;
    const struct lane_config *limits;
    int64_t workers, batch; /* of an ordinary host */
    int image_fd; /* the copy of the plugin that all its hosts load; -1 until the first host starts
                   */
    pool_ended_fn *report;
    void *context;

    enum pool_state state;
    bool rehearsal, stopping;
    struct crew ordinary, suspects;
    struct list members;
    int32_t member_count;
    struct partition_set assignment;

    struct list ended, spare;
    int64_t burst;        /* how many jobs the recent speed of calls would justify holding */
    int64_t long_call_us; /* about the longest of the recent calls */
    int64_t host_restarts;
    int64_t hooks_end_ms; /* see pool_limit_hooks; or NEVER */

    ev_async nudge;
    ev_timer timer;
    int64_t timer_due_ms;
};

#define ABOUT_POOL(pool) (&(struct log_about){.lane = host_lane_name((pool)->lane)})

/* pool.c */

/* Has every member inspected, and the crews tended, no later than this. */
void pool_wake_at(struct pool *pool, int64_t due_ms);
/* Tends the crews and reports ended jobs. Only for callbacks of the loop. */
void pool_settle(struct pool *pool);

/* job.c */

/* How many jobs keep every worker busy with full batches, and the most that the ordinary crew ever
 * holds. */
int64_t job_supply(const struct pool *pool);
int64_t job_capacity(const struct pool *pool);
/* Takes over `error`. The owner hears of it at the next pool_settle. */
void job_end(struct job *job, enum outcome outcome, char *error);
/* Frees what an ended job owns. */
void job_clear(struct job *job);
/* False if a call that has started is the job's last, whatever becomes of it. */
bool job_may_repeat(const struct job *job);
/* Ends or requeues the job in a slot that is done, and releases the slot. */
void job_finish(struct member *member, struct slot *slot);
/* For a job that has left its slot unfinished: it goes to the front of a crew's queue, or ends if
 * it was withdrawn. */
void job_requeue(struct job *job, struct crew *crew);

/* crew.c */

/* Starts a host if one is needed, hands it queued jobs, or stops one that is no longer needed. */
void crew_tend(struct crew *crew);
/* The member that is given new jobs, or NULL. */
struct member *crew_server(const struct crew *crew);
/* Starts a successor, and has the member serve until that does. */
void member_relieve(struct member *member);
/* Each takes the member out of service, and puts its unstarted jobs back in the queue. */
void member_retire(struct member *member);
void member_kill(struct member *member);
void member_close(struct member *member, int64_t within_ms);
/* Says why a host was lost when no record is to blame, and delays the next. Takes over `cause`. */
void crew_back_off(struct crew *crew, char *cause);
/* Likewise for a host that could not open because something that it depends on is down. */
void crew_await(struct crew *crew, const char *cause);
void member_free(struct member *member);

/* triage.c */

/* How often a host with jobs is inspected. */
int64_t triage_period_ms(const struct pool *pool);
/* Enforces every time limit on a living member. */
void triage_inspect(struct member *member);
/* Decides the fate of the jobs of a member that has been reaped. */
void triage_death(struct member *member);

#endif
