#include "pool/generations.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "lane/claim.h"
#include "lane/lane.h"

static struct shift *shift_by_link(const struct list *link) {
    return CONTAINER_OF(link, struct shift, link);
}

static void on_job_ended(void *context, void *owner, const struct call_end *end) {
    struct shift *shift = context;
    shift->jobs--;
    calls_note_end(shift->lane, owner, end);
}

static struct shift *shift_start(struct lane *lane, const struct config *config) {
    struct shift *shift = xmalloc(sizeof *shift);
    *shift = (struct shift){.lane = lane, .config = config};
    shift->pool = pool_start(lane->commons->loop, config, lane->id, on_job_ended, shift);
    list_append(&lane->shifts.all, &shift->link);
    return shift;
}

static void shift_stop(struct shift *shift) {
    if (!shift->stopping) {
        shift->stopping = true;
        int64_t end_ms = shift->lane->shifts.hooks_end_ms;
        pool_stop(shift->pool, end_ms == NEVER ? pool_close_ms(shift->lane->config)
                                               : MAX(0, end_ms - clock_now_ms()));
    }
}

static void shift_free(struct shift *shift) {
    shift->lane->shifts.past_restarts += pool_stats(shift->pool).host_restarts;
    list_remove(&shift->link);
    pool_free(shift->pool);
    free(shift);
}

void shifts_open(struct lane *lane) {
    list_init(&lane->shifts.all);
    lane->shifts.hooks_end_ms = NEVER;
    lane->shifts.current = shift_start(lane, lane->config);
    lane->pool = lane->shifts.current->pool;
}

void shifts_turn(struct lane *lane) {
    LIST_EACH (link, &lane->shifts.all) {
        struct shift *shift = shift_by_link(link);
        if (shift != lane->shifts.current && shift != lane->shifts.next && shift->jobs == 0) {
            shift_stop(shift);
            if (pool_state(shift->pool) == POOL_STOPPED) {
                shift_free(shift);
            }
        }
    }
}

void shifts_limit_hooks(struct lane *lane, int64_t end_ms) {
    lane->shifts.hooks_end_ms = end_ms;
    LIST_EACH (link, &lane->shifts.all) {
        pool_limit_hooks(shift_by_link(link)->pool, end_ms);
    }
}

void shifts_stop(struct lane *lane) {
    LIST_EACH (link, &lane->shifts.all) {
        shift_stop(shift_by_link(link));
    }
}

bool shifts_are_stopped(const struct lane *lane) {
    LIST_EACH (link, &lane->shifts.all) {
        if (pool_state(shift_by_link(link)->pool) != POOL_STOPPED) {
            return false;
        }
    }
    return true;
}

void shifts_free(struct lane *lane) {
    LIST_EACH (link, &lane->shifts.all) {
        shift_free(shift_by_link(link));
    }
}

void shifts_prepare(struct lane *lane, const struct config *config) {
    lane->shifts.next = shift_start(lane, config);
    struct topic_partition *names = NULL;
    size_t count = 0;
    LIST_EACH (link, &lane->scheduler.partitions) {
        if (claim_by_link(link)->announced) {
            names = xreallocarray(names, count + 1, sizeof *names);
            names[count++] = claim_by_link(link)->name;
        }
    }
    pool_assign(lane->shifts.next->pool, names, count);
    free(names);
}

void shifts_change(struct lane *lane) {
    calls_withdraw_all(lane);
    lane->shifts.current = lane->shifts.next;
    lane->shifts.next = NULL;
    lane->pool = lane->shifts.current->pool;
    lane_wake_at(lane, lane_now_ms(lane));
}

void shifts_dismiss_next(struct lane *lane) {
    lane->shifts.next = NULL;
    shifts_turn(lane);
}

bool shifts_use_config(const struct lane *lane, const struct config *config) {
    LIST_EACH (link, &lane->shifts.all) {
        if (shift_by_link(link)->config == config) {
            return true;
        }
    }
    return false;
}

struct job *shifts_submit(struct lane *lane, struct task *task) {
    lane->shifts.current->jobs++;
    return pool_submit(lane->pool, &task->record, task->attempts + 1, task->reason == REASON_CRASH,
                       task);
}

void shifts_assign(struct lane *lane, const struct topic_partition *names, size_t count) {
    LIST_EACH (link, &lane->shifts.all) {
        pool_assign(shift_by_link(link)->pool, names, count);
    }
}

void shifts_revoke(struct lane *lane, const struct topic_partition *names, size_t count,
                   bool lost) {
    LIST_EACH (link, &lane->shifts.all) {
        pool_revoke(shift_by_link(link)->pool, names, count, lost);
    }
}

bool shifts_hooks_pending(const struct lane *lane) {
    LIST_EACH (link, &lane->shifts.all) {
        const struct shift *shift = shift_by_link(link);
        /* One that has no calls yet, or any more, holds nothing up. */
        if ((shift == lane->shifts.current || shift->jobs > 0) && pool_hooks_pending(shift->pool)) {
            return true;
        }
    }
    return false;
}

struct pool_stats shifts_stats(const struct lane *lane) {
    struct pool_stats total = {.host_restarts = lane->shifts.past_restarts};
    LIST_EACH (link, &lane->shifts.all) {
        struct pool_stats stats = pool_stats(shift_by_link(link)->pool);
        total.busy_workers += stats.busy_workers;
        total.host_restarts += stats.host_restarts;
    }
    return total;
}
