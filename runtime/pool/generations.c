#include "pool/generations.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "pool/internal.h"

static struct generation *generation_at(const struct list *link) {
    return CONTAINER_OF(link, struct generation, link);
}

static struct pool_generations *pools_of(struct executor *port) {
    return CONTAINER_OF(port, struct pool_generations, port);
}

static void limit_calls(struct executor *port, int64_t limit) {
    struct pool *pool = pools_of(port)->current->pool;
    if (MIN(limit, pool->workers) != pool->call_limit) {
        pool_limit_calls(pool, limit);
        pool_flush(pool);
    }
}

static struct overdue_calls overdue(struct executor *port) {
    struct overdue_calls total = {.ever = pools_of(port)->past_overdue};
    LIST_EACH (link, &pools_of(port)->all) {
        total.now += generation_at(link)->pool->overdue_calls.now;
        total.ever += generation_at(link)->pool->overdue_calls.ever;
    }
    return total;
}

static int64_t room(struct executor *port, bool at_once) {
    const struct pool *pool = pools_of(port)->current->pool;
    return at_once ? pool_room_to_start(pool) : pool_room(pool);
}

static bool is_racing(struct executor *port) {
    return pool_is_racing(pools_of(port)->current->pool);
}

static struct job *submit(struct executor *port, struct task *task) {
    struct generation *current = pools_of(port)->current;
    current->jobs++;
    return pool_submit(current->pool, &task->record, task->attempts + 1,
                       task->reason == REASON_CRASH, task);
}

static void on_job_ended(void *context, void *task, const struct call_end *end) {
    struct generation *generation = context;
    generation->jobs--;
    lane_on_call_ended(generation->lane, task, end);
}

static void flush(struct executor *port) {
    pool_flush(pools_of(port)->current->pool);
}

static void assigned(struct executor *port, const struct topic_partition *names, size_t count) {
    LIST_EACH (link, &pools_of(port)->all) {
        pool_assign(generation_at(link)->pool, names, count);
    }
}

static void revoked(struct executor *port, const struct topic_partition *names, size_t count,
                    bool lost) {
    LIST_EACH (link, &pools_of(port)->all) {
        pool_revoke(generation_at(link)->pool, names, count, lost);
    }
}

/* A pool that has no calls yet, or any more, holds nothing up. */
static bool hooks_are_running(struct executor *port) {
    LIST_EACH (link, &pools_of(port)->all) {
        const struct generation *generation = generation_at(link);
        if ((generation == pools_of(port)->current || generation->jobs > 0) &&
            pool_hooks_pending(generation->pool)) {
            return true;
        }
    }
    return false;
}

static struct generation *start(struct pool_generations *pools, const struct config *config) {
    struct generation *generation = xmalloc(sizeof *generation);
    *generation = (struct generation){.lane = pools->lane};
    generation->pool = pool_start(pools->loop, config, pools->id, on_job_ended, generation);
    list_append(&pools->all, &generation->link);
    return generation;
}

static void stop(const struct pool_generations *pools, struct generation *generation) {
    if (!generation->pool->stopping) {
        int64_t end_ms = pools->hooks_end_ms;
        pool_stop(generation->pool, end_ms == NEVER ? pool_close_ms(pools->current->pool->config)
                                                    : MAX(0, end_ms - clock_now_ms()));
    }
}

static void forget(struct pool_generations *pools, struct generation *generation) {
    pools->past_restarts += generation->pool->host_restarts;
    pools->past_overdue += generation->pool->overdue_calls.ever;
    list_remove(&generation->link);
    pool_free(generation->pool);
    free(generation);
}

void generations_open(struct pool_generations *pools, struct ev_loop *loop,
                      const struct config *config, enum lane_id id, struct lane *lane) {
    *pools = (struct pool_generations){{limit_calls, overdue, room, is_racing, submit, flush,
                                        pool_withdraw, pool_cancel, assigned, revoked,
                                        hooks_are_running},
                                       loop,
                                       lane,
                                       id,
                                       .hooks_end_ms = NEVER};
    list_init(&pools->all);
    pools->current = start(pools, config);
}

void generations_turn(struct pool_generations *pools) {
    LIST_EACH (link, &pools->all) {
        struct generation *generation = generation_at(link);
        if (generation != pools->current && generation != pools->next && generation->jobs == 0) {
            stop(pools, generation);
            if (pool_state(generation->pool) == POOL_STOPPED) {
                forget(pools, generation);
            }
        }
    }
}

void generations_limit_hooks(struct pool_generations *pools, int64_t end_ms) {
    pools->hooks_end_ms = end_ms;
    LIST_EACH (link, &pools->all) {
        pool_limit_hooks(generation_at(link)->pool, end_ms);
    }
}

void generations_stop(struct pool_generations *pools) {
    LIST_EACH (link, &pools->all) {
        stop(pools, generation_at(link));
    }
}

bool generations_are_stopped(const struct pool_generations *pools) {
    LIST_EACH (link, &pools->all) {
        if (pool_state(generation_at(link)->pool) != POOL_STOPPED) {
            return false;
        }
    }
    return true;
}

void generations_free(struct pool_generations *pools) {
    LIST_EACH (link, &pools->all) {
        forget(pools, generation_at(link));
    }
}

struct pool_stats generations_stats(const struct pool_generations *pools) {
    struct pool_stats total = {.host_restarts = pools->past_restarts};
    LIST_EACH (link, &pools->all) {
        struct pool_stats stats = pool_stats(generation_at(link)->pool);
        total.busy_workers += stats.busy_workers;
        total.host_restarts += stats.host_restarts;
    }
    return total;
}

void generations_prepare(struct pool_generations *pools, const struct config *config) {
    pools->next = start(pools, config);
    const struct partition_set *assignment = &pools->current->pool->assignment;
    pool_assign(pools->next->pool, assignment->items, assignment->count);
}

void generations_advance(struct pool_generations *pools) {
    pools->current = pools->next;
    pools->next = NULL;
}

void generations_dismiss_next(struct pool_generations *pools) {
    pools->next = NULL;
    generations_turn(pools);
}

bool generations_use_config(const struct pool_generations *pools, const struct config *config) {
    LIST_EACH (link, &pools->all) {
        if (generation_at(link)->pool->config == config) {
            return true;
        }
    }
    return false;
}
