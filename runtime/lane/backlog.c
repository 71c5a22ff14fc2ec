#include "lane/backlog.h"

#include "base/alloc.h"

/** limits: The backlog
 *
 * Once a partition runs out of room, a record is left in the log if its next attempt is over
 * LONG_WAIT_MS away, or if its tenant or route is down, paused or past its part of the buffer. A
 * retry is fetched again FETCH_AHEAD_MS before it is due. That fetch brings its whole batch, and
 * counts toward the broker's quotas.
 *
 * A key keeps KEY_DEPTH_MAX records in memory while it is parked, or its first record waits for a
 * retry. So do up to DEEP_KEYS_MAX keys of a partition that are merely slow: in the main lane, once
 * nothing else there is ready and their first record was read QUICK_FLOW_MS ago.
 *
 * A route's backlog comes back in the order of the log, whoever's records it holds. Those of a
 * tenant that is down, paused or flooding are then left in the log once more, so that the others
 * go on.
 *
 * At most 112 tenants and routes can be behind in one partition, since a commit must name them.
 * Past that, or past `backlog.records`, the partition waits, and nothing is lost or reordered. */

#define LONG_WAIT_MS 3000
#define KEY_DEPTH_MAX 256
/* This many of a stuck flow stay in memory, to probe with. */
#define TENANT_PROBES 8
#define ROUTE_PROBES 64
/* With its deep keys, as many as a commit can name. */
#define BEHIND_MAX (LAGS_MAX - DEEP_KEYS_MAX)
/* A flow with less than this part of the partition's load is not the cause. */
#define HOG_DIVISOR 32
/* Reading ahead pays only where the workers are slower than the reader. A flow counts as slow once
 * a record has waited this long: the first where calls are known to take time. */
#define SLOW_CALL_US 100
#define SLOW_FLOW_MS 50
#define QUICK_FLOW_MS 500
#define LOOK_AGAIN_MS 50
#define TIDY_EVERY_MS 1000

int64_t backlog_budget(const struct lane_context *context) {
    const struct buffer *buffer = &context->scheduler.buffer;
    return MAX(buffer->reserve.records,
               buffer->limit.records / (4 * MAX(context->backlog.partitions, 1)));
}

int64_t backlog_key_depth(const struct lane_context *context) {
    return MAX(1, MIN(KEY_DEPTH_MAX, context->scheduler.buffer.limit.records / 16));
}

/* Each is taken to be as large as those in memory, since the limit on bytes may be the nearer. */
static int64_t quota_among(const struct lane_context *context, const struct share *share,
                           int64_t sharers) {
    const struct buffer *buffer = &context->scheduler.buffer;
    int64_t budget = backlog_budget(context);
    if (buffer->used.bytes > 0) {
        double fitting =
            (double)buffer->limit.bytes * (double)buffer->used.records / (double)buffer->used.bytes;
        budget = (int64_t)((double)budget * MIN(1, fitting / (double)buffer->limit.records));
    }
    int64_t quota = MAX(1, budget / MAX(sharers, 1));
    return flow_is_stuck(share->flow)
               ? MIN(quota, flow_is_tenant(share->flow) ? TENANT_PROBES : ROUTE_PROBES)
               : quota;
}

int64_t backlog_quota(const struct lane_context *context, const struct share *share) {
    return quota_among(context, share, share->all->behind_count + !share_is_behind(share));
}

int64_t backlog_fetch_ms(const struct stub *stub) {
    return stub->may_be_early ? 0 : stub_due_ms(stub) - FETCH_AHEAD_MS;
}

bool key_is_stuck(const struct key *key) {
    const struct task *first = key->first;
    return key->held ||
           (first != NULL && (first->state == TASK_WAITING || first->state == TASK_HELD ||
                              flow_is_stuck(first->share->flow)));
}

bool key_is_slow(const struct lane_context *context, const struct key *key) {
    return key->first != NULL && now_of(context) - key->first->read_at_ms >= QUICK_FLOW_MS;
}

static bool is_full(const struct lane_context *context) {
    return context->backlog.records >= context->settings.backlog_records;
}

bool backlog_has_room(const struct lane_context *context, const struct partition *partition) {
    return partition->progress.stubs.count == 0 || !is_full(context) ||
           context->backlog.records < context->backlog.overdraft_to;
}

static bool waits_long(const struct task *task, int64_t now_ms) {
    return task->due_ms > now_ms + (task->setbacks > 0 ? LONG_SETBACK_MS : LONG_WAIT_MS);
}

/* The share that is behind and has the task's record, or NULL. */
static struct share *behind_share(const struct task *task) {
    struct share *share = task->knows_share ? task->share : NULL;
    while (share != NULL && !share_is_behind(share)) {
        share = share->of_route;
    }
    return share;
}

static void note_stub(struct lane_context *context, struct partition *partition,
                      const struct stub *stub) {
    struct owned_partition *owned = owned_of(partition);
    context->backlog.records++;
    context->metrics.records_left_in_log_total++;
    if (stub->share == NULL) {
        owned->refetch_at_ms = MIN(owned->refetch_at_ms, backlog_fetch_ms(stub));
    }
}

/* Whether it is a replay that would wait in the backlog behind later records of its key. Whatever
 * else has stubs there came after the letter. */
static bool passes_backlog(const struct partition *partition, const struct task *task) {
    const struct stubs *stubs = &partition->progress.stubs;
    if (!task->record.replay || !task->order.is_ordered ||
        !partition->scheduler->replays_go_first ||
        map_find(&stubs->replays, task->order.hash) != NULL) {
        return false;
    }
    const struct key *key = keys_find(&partition->keys, task->order.hash);
    return map_find(&stubs->ranks, task->order.hash) != NULL ||
           (key != NULL && key->first != NULL && key->highest_offset > task->record.offset);
}

bool backlog_takes_arrival(struct lane_context *context, struct partition *partition) {
    struct stubs *stubs = &partition->progress.stubs;
    struct task *task = partition->first_arrival;
    bool is_early = task->has_route && waits_long(task, now_of(context));
    struct share *share = is_early ? NULL : behind_share(task);
    /* One that has nearly caught up takes its new records directly, or it would never quite. */
    bool must_queue =
        share != NULL && 2 * (share->buffered + share->in_log) > backlog_quota(context, share);
    const struct map_entry *ranks =
        task->order.is_ordered ? map_find(&stubs->ranks, task->order.hash) : NULL;
    if ((ranks == NULL && !is_early && !must_queue) || passes_backlog(partition, task)) {
        return false;
    }
    if (task->is_detached) {
        /* The log no longer has it. It runs from memory, unless it would overtake its key's stubs.
         */
        if (ranks != NULL) {
            withdraw_inquiry(context, task);
            partition_drop_arrival(partition);
        }
        return ranks != NULL;
    }
    if (ranks != NULL && ranks->span.end - ranks->span.first >= backlog_key_depth(context) &&
        share == NULL) {
        stubs_note_deep_key(stubs, task->order.hash);
    }
    struct stub stub = stub_of(task, share, now_of(context));
    stubs_append(stubs, stub);
    note_stub(context, partition, &stub);
    withdraw_inquiry(context, task);
    partition_drop_arrival(partition);
    return true;
}

/* Making room. One walk, oldest first, marks the tasks that go. */

struct eviction {
    struct lane_context *context;
    struct partition *partition;
    bool is_pressed; /* the partition has no room */
    bool is_starved; /* and its keys leave workers without a record */
    bool by_route;   /* no tenant was to blame */
    size_t count;
};

/* A task that something else refers to, or that has a history which a stub cannot keep, stays. */
static bool can_go(const struct task *task) {
    return !task->is_arriving && task->destination == TO_NOWHERE &&
           !task_is_dispatched(task->state) && !task->skipped && !task->refused &&
           !task->keeps_place;
}

static bool has_company(const struct scheduler *scheduler, const struct share *share) {
    return flow_is_tenant(share->flow) || scheduler->called_routes > 1;
}

/* Whether it is a tenant's, whose records come out of its route's backlog. */
static bool is_fed_by_route(const struct share *share) {
    return share->of_route != NULL && share_is_behind(share->of_route) &&
           !flow_is_stuck(share->of_route->flow);
}

/* Counted toward the route, its records would keep the other tenants' from following. */
static bool clogs_route(const struct share *share) {
    return is_fed_by_route(share) && (flow_is_stuck(share->flow) || share_is_behind(share));
}

int64_t backlog_buffered(const struct share *share) {
    int64_t buffered = share->buffered;
    if (share->of_route == NULL) {
        LIST_EACH (link, &share->all->behind) {
            const struct share *other = share_by_behind(link);
            buffered -= other->of_route == share && clogs_route(other) ? other->buffered : 0;
        }
    }
    return buffered;
}

static bool is_hog(const struct eviction *eviction, const struct share *share,
                   const struct task *oldest) {
    const struct route *route = share->flow->route;
    int64_t load = eviction->partition->load.records;
    if (!(eviction->is_pressed || is_fed_by_route(share)) || route->settings.ignores ||
        !has_company(&eviction->context->scheduler, share)) {
        return false;
    }
    if (flow_is_stuck(&route->own)) {
        return !flow_is_tenant(share->flow);
    }
    if (flow_is_stuck(share->flow)) {
        return HOG_DIVISOR * HOG_DIVISOR * share->buffered >= load;
    }
    int64_t patience_ms = route->usual_call_us >= SLOW_CALL_US ? SLOW_FLOW_MS : QUICK_FLOW_MS;
    return (share == oldest->share || eviction->by_route) &&
           HOG_DIVISOR * share->buffered >= load &&
           now_of(eviction->context) - oldest->read_at_ms >= patience_ms;
}

/* Counts the task toward the share, and returns whether the share has had enough. */
static bool exceeds(struct eviction *eviction, struct share *share, const struct task *task) {
    struct backlog *backlog = &eviction->context->backlog;
    if (share->walk != backlog->walks) {
        share->walk = backlog->walks;
        share->allowance =
            share_is_behind(share) || clogs_route(share) || is_hog(eviction, share, task)
                ? backlog_quota(eviction->context, share)
                : INT64_MAX;
    }
    if (--share->allowance >= 0 || !can_go(task)) {
        return false;
    }
    if (!share_is_behind(share) && share->all->behind_count == BEHIND_MAX) {
        backlog->too_many_flows_at_ms = now_of(eviction->context);
        return false;
    }
    share_fall_behind(share);
    return true;
}

static bool should_go(struct eviction *eviction, const struct task *task) {
    const struct key *key = task->key;
    if (task->keeps_place) {
        return false;
    }
    if (can_go(task) && (task->offset >= eviction->partition->stop_at ||
                         (task->has_route && waits_long(task, now_of(eviction->context))))) {
        return true;
    }
    if (key != NULL && key->first != task && key->first->share->flow != task->share->flow &&
        flow_is_stuck(key->first->share->flow)) {
        return true;
    }
    struct share *of_route = clogs_route(task->share) ? NULL : task->share->of_route;
    return task->has_route && ((of_route != NULL && exceeds(eviction, of_route, task)) ||
                               exceeds(eviction, task->share, task));
}

/* A key's later tasks go with it, since its tasks come before its stubs. So all stay up to the last
 * that a worker has as part of a run. */
static void mark_from(struct eviction *eviction, struct task *task) {
    for (struct task *later = task; later != NULL && !later->is_leaving;
         later = later->next_in_line) {
        task = task_is_dispatched(later->state) ? later->next_in_line : task;
    }
    for (; task != NULL && !task->is_leaving; task = task->next_in_line) {
        task->is_leaving = !task->keeps_place;
        eviction->count += task->is_leaving;
    }
}

static void mark_deep_queue(struct eviction *eviction, struct task *first) {
    const struct key *key = first->key;
    int64_t depth = backlog_key_depth(eviction->context);
    struct stubs *stubs = &eviction->partition->progress.stubs;
    if (key->load.records > depth &&
        (key_is_stuck(key) || (eviction->is_starved && key_is_slow(eviction->context, key) &&
                               stubs_can_name_key(stubs, key->hash)))) {
        for (; depth > 0; depth--) {
            first = first->next_in_line;
        }
        mark_from(eviction, first);
        stubs_note_deep_key(stubs, key->hash);
    }
}

static void mark(struct eviction *eviction) {
    eviction->context->backlog.walks++;
    LIST_EACH (link, &eviction->partition->progress.unfinished) {
        struct task *task = task_by_offset(link);
        if (task->is_arriving || task->is_leaving) {
            continue;
        }
        if (should_go(eviction, task)) {
            mark_from(eviction, task);
        } else if (task->key != NULL && task->key->first == task) {
            mark_deep_queue(eviction, task);
        }
    }
}

static void evict_marked(struct eviction *eviction) {
    struct lane_context *context = eviction->context;
    struct progress *progress = &eviction->partition->progress;
    struct stub *stubs = xreallocarray(NULL, eviction->count, sizeof *stubs), *stub = stubs;
    LIST_EACH (link, &progress->unfinished) {
        struct task *task = task_by_offset(link);
        if (task->is_leaving) {
            *stub = stub_of(task, waits_long(task, now_of(context)) ? NULL : behind_share(task),
                            now_of(context));
            note_stub(context, eviction->partition, stub++);
            withdraw_inquiry(context, task);
        }
    }
    stubs_insert(&progress->stubs, stubs, eviction->count);
    free(stubs);
    partition_drop_leaving(eviction->partition);
}

/* Whether reading past a few slow keys might give the workers more to do. */
static bool is_starved(struct lane_context *context, const struct partition *partition) {
    const struct task *oldest = progress_oldest(&partition->progress);
    return oldest != NULL && !partition_has_ready(partition) && !partition_has_room(partition) &&
           context->settings.id == LANE_MAIN && context->scheduler.ordering != ORDERING_PARTITION &&
           time_has_come(context, oldest->read_at_ms + QUICK_FLOW_MS);
}

/* Returns whether it has made any. */
static bool make_room(struct lane_context *context, struct partition *partition, bool is_pressed) {
    struct eviction eviction = {context, partition, .is_pressed = is_pressed,
                                .is_starved = is_starved(context, partition)};
    mark(&eviction);
    if (eviction.count == 0 && is_pressed && context->scheduler.has_tenants &&
        context->scheduler.called_routes > 1) {
        eviction.by_route = true;
        mark(&eviction);
    }
    if (eviction.count > 0) {
        evict_marked(&eviction);
    }
    return eviction.count > 0;
}

/* A quick test that spares a plain lane the walk. */
static bool may_find_any(struct lane_context *context, const struct partition *partition) {
    const struct scheduler *scheduler = &context->scheduler;
    return scheduler->has_tenants || scheduler->called_routes > 1 || scheduler->timers.count > 0 ||
           partition->stop_at != INT64_MAX || partition->held_keys > 0 ||
           !list_is_empty(&scheduler->screened) || is_starved(context, partition);
}

static bool may_be_clogged(const struct partition *partition) {
    LIST_EACH (link, &partition->progress.shares.behind) {
        const struct share *share = share_by_behind(link);
        if (partition->scheduler->has_tenants && share->of_route == NULL &&
            !flow_is_stuck(share->flow)) {
            return true;
        }
    }
    return false;
}

void backlog_turn(struct owned_set *set) {
    struct lane_context *context = set->context;
    struct backlog *backlog = &context->backlog;
    const struct scheduler *scheduler = &context->scheduler;
    bool may_be_pressed = 2 * scheduler->buffer.used.records >= scheduler->buffer.limit.records ||
                          2 * scheduler->buffer.used.bytes >= scheduler->buffer.limit.bytes;
    if (context->settings.backlog_records == 0 || (backlog->records == 0 && !may_be_pressed) ||
        !time_has_come(context, backlog->look_at_ms)) {
        return;
    }
    bool is_tidying = backlog->records > 0 && time_has_come(context, backlog->tidy_at_ms),
         has_made_room = false;
    bool may_find_later = false;
    backlog->tidy_at_ms = is_tidying ? now_of(context) + TIDY_EVERY_MS : backlog->tidy_at_ms;
    OWNED_EACH (owned, set) {
        struct partition *partition = &owned->partition;
        bool is_pressed = !partition_has_room(partition);
        bool is_urgent = is_pressed || may_be_clogged(partition);
        if (partition->open && (is_urgent || (is_tidying && partition->progress.stubs.count > 0)) &&
            may_find_any(context, partition) &&
            (!is_full(context) || partition->stop_at != INT64_MAX) &&
            list_is_empty(&partition->progress.detached)) {
            has_made_room |= make_room(context, partition, is_pressed);
            may_find_later |= is_urgent;
        }
    }
    backlog->look_at_ms = now_of(context) + (has_made_room ? 0 : LOOK_AGAIN_MS);
    if (has_made_room || may_find_later) {
        wake_at(context, backlog->look_at_ms);
    }
}

void backlog_forget_flows(struct partition *partition) {
    STUBS_EACH (stub, &partition->progress.stubs) {
        stub->route_slot = NO_ROUTE_SLOT;
        if (stub->share != NULL) {
            share_count(stub->share, 0, -1);
            stub->share = NULL;
        }
    }
    owned_of(partition)->refetch_at_ms = 0;
}
