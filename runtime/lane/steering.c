#include "lane/steering.h"

#include <inttypes.h>

#include "lane/damage.h"

bool steering_pause(struct dispatcher *dispatcher, struct owned_set *set,
                    const struct topic_partition *name, bool paused) {
    struct log_about about = set->context->about;
    if (name == NULL) {
        if (!paused) {
            partition_set_free(&set->paused);
            ROUTES_EACH (route, &set->context->scheduler) {
                route->paused = false;
            }
        }
        owned_pause_all(set, PAUSED_BY_OPERATOR, paused);
    } else if (partition_set_has(&set->paused, name) || owned_find(set, name) != NULL) {
        about = (struct log_about){about.lane, name->topic, name->partition, -1, ""};
        (paused ? partition_set_add : partition_set_remove)(&set->paused, name, 1);
        owned_apply_pauses(set);
    } else {
        return false;
    }
    log_info(&about, "%s by an operator", paused ? "paused" : "resumed");
    dispatch_withdraw_stopped(dispatcher);
    return true;
}

static bool makes_calls(const struct scheduler_settings *settings, const char *name) {
    for (size_t i = 0; i < settings->route_count; i++) {
        if (strcmp(settings->routes[i].name, name) == 0) {
            return !settings->routes[i].ignores;
        }
    }
    return false;
}

void steering_end_lost_pauses(struct lane_context *context, const struct scheduler_settings *next) {
    for (size_t i = 0; i < context->scheduler.route_count; i++) {
        struct route *route = context->scheduler.current_routes[i];
        if (route->paused && !makes_calls(next, route->settings.name)) {
            route->paused = false;
            log_warn(&context->about,
                     "route %s was paused, and the reload has removed it, renamed it or set it to "
                     "ignore: its records are released to the routes that now match them",
                     route->settings.name);
        }
    }
}

bool steering_pause_route(struct dispatcher *dispatcher, const char *name, bool paused) {
    struct lane_context *context = dispatcher->context;
    for (size_t i = 0; i < context->scheduler.route_count; i++) {
        struct route *route = context->scheduler.current_routes[i];
        if (strcmp(route->settings.name, name) == 0) {
            route->paused = paused;
            log_info(&context->about, "route %s: %s by an operator", name,
                     paused ? "paused" : "resumed");
            if (paused) {
                dispatch_withdraw_route(dispatcher, route);
            }
            return true;
        }
    }
    return false;
}

/* In the retry lane a record goes by two positions: its own, and the original's. */
static struct task *find_task(const struct owned_set *set, const struct topic_partition *name,
                              int64_t offset) {
    OWNED_EACH (owned, set) {
        LIST_EACH (link, &owned->partition.progress.unfinished) {
            struct task *task = task_by_offset(link);
            struct topic_partition origin = {task->record.topic, task->record.partition};
            if ((task->offset == offset && topic_partition_compare(&owned->name, name) == 0) ||
                (task->record.offset == offset && topic_partition_compare(&origin, name) == 0)) {
                return task;
            }
        }
    }
    return NULL;
}

static int skip_task(struct dispatcher *dispatcher, struct inspections *inspections,
                     struct task *task, struct error *error) {
    if (!inspection_give_up(inspections, task)) {
        const struct record *first = &task->partition->first_arrival->record;
        return error_set(error,
                         "it waits for an earlier record that is not decoded yet; see to the "
                         "schema registry, or run "
                         "`weir skip %s %d %" PRId64 "`",
                         first->topic, first->partition, first->offset);
    }
    if (!router_skip(&dispatcher->context->router, task)) {
        if (task->key->held) {
            return error_set(error, "it waits for an earlier record of its key in the retry lane; "
                                    "skip that one, where that lane runs");
        }
        const struct record *first = &task->key->first->record;
        return error_set(error,
                         "it waits for an earlier record of its key; see to that one, or run "
                         "`weir skip %s %d %" PRId64 "`",
                         first->topic, first->partition, first->offset);
    }
    struct log_about about = about_task(dispatcher->context, task);
    log_warn(&about, "skipping this record, as an operator asked");
    if (task_is_dispatched(task->state)) {
        dispatch_withdraw(dispatcher, task);
    }
    return 0;
}

int steering_skip(struct dispatcher *dispatcher, struct inspections *inspections,
                  struct owned_set *set, const struct topic_partition *name, int64_t offset,
                  bool only_look, struct skip_view *view, struct error *error) {
    struct task *task = find_task(set, name, offset);
    if (task != NULL) {
        if (!only_look && skip_task(dispatcher, inspections, task, error) != 0) {
            return -1;
        }
        /* One that is not skipped is its copy: the write to the retry topic was under way. */
        *view = (struct skip_view){task->skipped, task->skipped ? task->obstacle : NULL};
        return 1;
    }
    struct owned_partition *owned = owned_find(set, name);
    if (owned != NULL && !only_look &&
        stubs_find(&owned->partition.progress.stubs, offset) != NULL) {
        return error_set(error, "it waits in the backlog, so weir does not have its bytes for a "
                                "dead letter. It can be skipped once it is back in memory: when it "
                                "is nearly due, its key is free and its tenant or route has room");
    }
    if (owned == NULL || owned->damage.state == DAMAGE_NONE || owned->damage.offset != offset) {
        return 0;
    }
    if (!only_look && damage_skip(owned, error) != 0) {
        return -1;
    }
    *view = (struct skip_view){.unfinished = owned->damage.skipped};
    return 1;
}
