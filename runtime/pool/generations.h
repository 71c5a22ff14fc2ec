/* A lane's pools. It has one, except during a reload: then the next opens beside the current one,
 * and takes over all new calls while the old one finishes those that it has started. */
#ifndef WEIR_POOL_GENERATIONS_H
#define WEIR_POOL_GENERATIONS_H

#include "base/list.h"
#include "pool/pool.h"

struct lane;
struct task;

struct shift {
    struct list link;
    struct lane *lane;
    const struct config *config;
    struct pool *pool;
    int64_t jobs;
    bool stopping;
};

struct shifts {
    struct list all;
    struct shift *current;
    struct shift *next;    /* or NULL */
    int64_t hooks_end_ms;  /* when the process stops waiting for hooks, or NEVER */
    int64_t past_restarts; /* in pools that are gone */
};

void shifts_open(struct lane *lane);
void shifts_turn(struct lane *lane);
/* The process is stopping: no hook gets longer than this. */
void shifts_limit_hooks(struct lane *lane, int64_t end_ms);
/* Ends them all, for good. */
void shifts_stop(struct lane *lane);
bool shifts_are_stopped(const struct lane *lane);
void shifts_free(struct lane *lane);

/* Opens the next shift, which then either takes over or is dismissed. */
void shifts_prepare(struct lane *lane, const struct config *config);
void shifts_change(struct lane *lane);
void shifts_dismiss_next(struct lane *lane);
bool shifts_use_config(const struct lane *lane, const struct config *config);

/* The end of the call comes to calls_note_end. */
struct job *shifts_submit(struct lane *lane, struct task *task);

/* As the pool's functions of these names, for every pool. */
void shifts_assign(struct lane *lane, const struct topic_partition *names, size_t count);
void shifts_revoke(struct lane *lane, const struct topic_partition *names, size_t count, bool lost);
bool shifts_hooks_pending(const struct lane *lane);
struct pool_stats shifts_stats(const struct lane *lane);

#endif
