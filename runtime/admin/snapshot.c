#include "admin/snapshot.h"

#include <string.h>

#include "base/alloc.h"

const char *const instance_state_names[] = {"starting", "running",  "draining",
                                            "drained",  "stopping", NULL};
const char *const breaker_state_names[] = {
    [BREAKER_CLOSED] = "closed", [BREAKER_OPEN] = "open", [BREAKER_RAMPING] = "ramping", NULL};

struct snapshot *snapshot_new(void) {
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    snapshot->references = 1;
    snapshot->retry_members = -1;
    return snapshot;
}

struct snapshot *snapshot_share(struct snapshot *snapshot) {
    snapshot->references++;
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot) {
    if (snapshot == NULL || --snapshot->references > 0) {
        return;
    }
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        lane_view_clear(&snapshot->lanes[i]);
    }
    problems_clear(&snapshot->problems);
    strings_clear(&snapshot->risks);
    free(snapshot->group);
    free(snapshot->retry_group);
    free(snapshot->retry_topic);
    free(snapshot->dlq_topic);
    free(snapshot);
}

const char *problems_find(const struct problems *problems, enum problem_kind kind) {
    for (size_t i = 0; i < problems->count; i++) {
        if (problems->items[i].kind == kind) {
            return problems->items[i].text;
        }
    }
    return NULL;
}

static int compare_with_view(const void *key, const void *item) {
    const struct topic_partition *name = key;
    const struct partition_view *view = item;
    int order = strcmp(name->topic, view->topic);
    return order != 0 ? order
                      : (name->partition > view->partition) - (name->partition < view->partition);
}

const struct partition_view *lane_view_find(const struct lane_view *lane, const char *topic,
                                            int32_t partition) {
    if (lane->partition_count == 0) {
        return NULL;
    }
    return bsearch(&(struct topic_partition){topic, partition}, lane->partitions,
                   lane->partition_count, sizeof *lane->partitions, compare_with_view);
}

const struct route_view *lane_view_route(const struct lane_view *lane, const char *name) {
    for (size_t i = 0; i < lane->route_count && has_routes(lane); i++) {
        if (strcmp(lane->routes[i].name, name) == 0) {
            return &lane->routes[i];
        }
    }
    return NULL;
}

struct lane_view lane_view_narrowed(const struct lane_view *lane, const struct route_view *route) {
    const struct route_metrics *own = &route->metrics;
    struct lane_view narrow = *lane;
#define TAKE_METRIC(name) narrow.metrics.name = own->name;
    ROUTE_METRICS(TAKE_METRIC)
    narrow.metrics.handler_duration_seconds = own->handler_duration_seconds;
    narrow.metrics.records_consumed_total =
        own->records_handled_total + own->records_retried_total + own->records_dead_lettered_total +
        own->dedup_hits_total + own->buffered_records + own->backlog_records;
    /* Keys span routes, so each route is given its share of their queues. */
    narrow.queued_behind_keys =
        lane->queued_behind_keys * own->buffered_records / MAX(lane->metrics.buffered_records, 1);
    narrow.most_calls = route->most_calls;
    narrow.rate = route->rate;
    narrow.call_limit_ms = route->call_limit_ms;
    narrow.limit_reason = route->limit_reason;
    narrow.median_call_us = route->median_call_us;
    narrow.best_call_us = route->best_call_us;
    narrow.breaker = route->breaker;
    narrow.trend = route->trend;
    return narrow;
}

int64_t partition_lag(const struct partition_view *partition) {
    return partition->watermark < 0 || partition->end < 0
               ? -1
               : MAX(partition->end - partition->watermark, 0);
}

int64_t partition_backlog(const struct partition_view *partition) {
    return partition->position < 0 || partition->end < 0
               ? -1
               : MAX(partition->end - partition->position, 0) + partition->unfinished;
}

int64_t lane_backlog(const struct lane_view *lane) {
    int64_t sum = 0;
    for (size_t i = 0; i < lane->partition_count; i++) {
        sum += MAX(partition_backlog(&lane->partitions[i]), 0);
    }
    return sum;
}

bool waits_by_design(const struct lane_view *lane, const struct partition_view *partition) {
    const struct holder *holder = &partition->holder;
    return lane->id == LANE_RETRY && partition->has_holder && holder->state == TASK_WAITING &&
           holder->destination == TO_NOWHERE && holder->setbacks == 0;
}

bool waits_for_tenant(const struct partition_view *partition) {
    return partition->holder.tenant_is_down && partition->holder.obstacle == NULL &&
           !(partition->full && partition->end > partition->position);
}

bool waits_for_resume(const struct lane_view *lane, const struct partition_view *partition) {
    const struct holder *holder = &partition->holder;
    const struct route_view *route = lane_view_route(lane, holder->route);
    return partition->paused ||
           (route != NULL && route->metrics.paused && holder->state != TASK_RUNNING &&
            holder->destination == TO_NOWHERE);
}
