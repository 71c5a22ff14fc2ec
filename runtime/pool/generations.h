/* A lane's executor port. It has one pool, except during a reload: then the next opens beside the
 * current one, and takes over all new calls while the old one finishes those that it has started.
 */
#ifndef WEIR_POOL_GENERATIONS_H
#define WEIR_POOL_GENERATIONS_H

#include "lane/ports.h"
#include "pool/pool.h"

struct generation {
    struct list link;
    struct lane *lane;
    struct pool *pool;
    int64_t jobs;
};

struct pool_generations {
    struct executor port;
    struct ev_loop *loop;
    struct lane *lane;
    enum lane_id id;
    struct list all;
    struct generation *current;
    struct generation *next;             /* or NULL */
    int64_t hooks_end_ms;                /* when the process stops waiting for hooks, or NEVER */
    int64_t past_restarts, past_overdue; /* in pools that are gone */
};

void generations_open(struct pool_generations *pools, struct ev_loop *loop,
                      const struct config *config, enum lane_id id, struct lane *lane);
/* Stops and frees the pools that are through. */
void generations_turn(struct pool_generations *pools);
/* The process is stopping: no hook gets longer than this. */
void generations_limit_hooks(struct pool_generations *pools, int64_t end_ms);
/* Ends them all, for good. */
void generations_stop(struct pool_generations *pools);
bool generations_are_stopped(const struct pool_generations *pools);
void generations_free(struct pool_generations *pools);
struct pool_stats generations_stats(const struct pool_generations *pools);

/* Opens the next pool, which then either takes over or is dismissed. */
void generations_prepare(struct pool_generations *pools, const struct config *config);
void generations_advance(struct pool_generations *pools);
void generations_dismiss_next(struct pool_generations *pools);
bool generations_use_config(const struct pool_generations *pools, const struct config *config);

#endif
