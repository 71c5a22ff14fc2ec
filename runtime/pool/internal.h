/* The inside of a pool, shared by pool.c, job.c, supervisor.c and watchdog.c and by nobody else.
 *
 * A pool has two supervisors: one whose host runs ordinary jobs on all the workers, and one whose
 * host runs suspects alone. Each has at most one host in service. One that has to go, but can still
 * run calls, goes on serving while its successor opens. A host that leaves service stays a child of
 * the pool until its process has been reaped. */
#ifndef WEIR_POOL_INTERNAL_H
#define WEIR_POOL_INTERNAL_H

#include "core/partition_set.h"
#include "pool/host_process.h"

/* A job is in its supervisor's queue, in a slot, or in the pool's `ended` list. */
struct job {
    struct list link;
    struct pool *pool;
    const struct record *record;
    int32_t attempt;
    void *owner;

    struct supervisor *supervisor; /* NULL once it has ended */
    struct child *child;           /* with `slot`; NULL unless it is in a host */
    struct slot *slot;

    bool withdrawn, cancelled;
    int64_t kill_at_ms;  /* when the grace of its cancelled call ends, or NEVER */
    bool singly, undone; /* it may not join a batch; a batch with it was undone before */
    bool starved;        /* it has failed in a host that was short of something */
    int32_t interruptions;
    int64_t first_interrupted_ms;

    struct call_end end; /* it owns the text and the emits */
};

enum child_state {
    CHILD_OPENING,
    CHILD_ASSIGNING, /* running its first assigned hook */
    CHILD_SERVING,
    CHILD_RETIRED, /* finishing its calls, to be killed */
    CHILD_CLOSING, /* asked to exit */
    CHILD_KILLED,
};

struct child {
    struct list link;
    struct supervisor *supervisor;
    struct host_process host;
    enum child_state state;
    int64_t started_ms;
    int64_t kill_at_ms;
    int64_t idle_since_ms;
    bool starved; /* a call has failed there for want of threads or descriptors */

    /* The oldest job that no worker has taken although one is free, and since when. */
    uint32_t stalled_sequence;
    int64_t stalled_since_ms;
};

struct supervisor {
    struct pool *pool;
    bool alone;
    struct child *in_service;
    struct child *outgoing; /* or NULL; it is CHILD_SERVING */
    struct list queue;
    int64_t job_count;

    int32_t failures; /* hosts lost in a row with no record to blame */
    int64_t next_start_ms;
    struct error problem;     /* why the last host was lost; empty once a host serves */
    int64_t next_reminder_ms; /* of the log line that says what it waits for */
};

struct pool {
    struct ev_loop *loop;
    const struct config *config;
    enum lane_id lane;
    const struct lane_config *limits;
    int64_t workers, batch; /* of an ordinary host */
    int image_fd;           /* its copy of the plugin; -1 until the first host starts */
    pool_ended_fn *on_ended;
    void *context;

    enum pool_state state;
    bool dry_run, stopping;
    struct supervisor ordinary, suspects;
    struct list children;
    int32_t child_count;
    struct partition_set assignment;

    struct list ended;
    int64_t burst;        /* how many jobs the recent speed of calls would justify holding */
    int64_t long_call_us; /* about the longest of the recent calls */
    int64_t host_restarts;
    int64_t hooks_end_ms; /* see pool_limit_hooks; or NEVER */

    ev_async jobs_ended;
    ev_timer timer;
    int64_t timer_due_ms;
};

#define ABOUT_POOL(pool) (&(struct log_about){.lane = lane_name((pool)->lane)})

/* pool.c */

/* Has every child inspected, and pool_process run, no later than `due_ms`. */
void pool_wake_at(struct pool *pool, int64_t due_ms);
/* Reports ended jobs and updates the supervisors. Only for callbacks of the loop. */
void pool_process(struct pool *pool);

/* job.c */

/* How many jobs keep every worker busy with full batches, and the most that the ordinary supervisor
 * ever holds. */
int64_t job_target(const struct pool *pool);
int64_t job_capacity(const struct pool *pool);
/* Takes over `error`. The owner is told at the next pool_process. */
void job_end(struct job *job, enum outcome outcome, char *error);
/* False if a call that has started is the job's last, whatever becomes of it. */
bool job_may_repeat(const struct job *job);
/* Ends or requeues the job in a slot that is done, and releases the slot. */
void job_finish(struct child *child, struct slot *slot);
/* For a job that has left its slot unfinished: it goes to the front of a supervisor's queue, or
 * ends if it was withdrawn. */
void job_requeue(struct job *job, struct supervisor *supervisor);

/* supervisor.c */

/* Starts a host if one is needed, hands it queued jobs, or stops one that is no longer needed. */
void supervisor_update(struct supervisor *supervisor);
/* The child that is given new jobs, or NULL. */
struct child *supervisor_serving_child(const struct supervisor *supervisor);
/* Starts a successor, and has the child serve until that does. */
void child_replace(struct child *child);
/* Each takes the child out of service, and puts its unstarted jobs back in the queue. */
void child_retire(struct child *child);
void child_kill_now(struct child *child);
void child_close(struct child *child, int64_t within_ms);
/* Says why a host was lost when no record is to blame, and delays the next. Takes over `cause`. */
void supervisor_back_off(struct supervisor *supervisor, char *cause);
/* Likewise for a host that could not open because something that it depends on is down. */
void supervisor_await_dependency(struct supervisor *supervisor, const char *cause);
void child_free(struct child *child);

/* watchdog.c */

/* How often a host with jobs is inspected. */
int64_t watchdog_period_ms(const struct pool *pool);
/* Enforces every time limit on a living child. */
void watchdog_inspect(struct child *child);
/* Decides the fate of the jobs of a child that has been reaped. */
void watchdog_handle_death(struct child *child);

#endif
