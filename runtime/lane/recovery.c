#include "lane/recovery.h"

#include <inttypes.h>

/** limits: Retries that come forward
 *
 * - A breaker is evidence only within its process. A process with only the retry lane needs a
 *   `[retry] breaker` of its own, or `weir retry --now`.
 * - An app that names its version only in `Weir-Version` must answer one call before weir knows it.
 *   So that header cannot end the pause of `pause.after`, in which no call is made.
 * - A rejection is final also in an early attempt, and a `Retry-After` is still obeyed.
 * - A handover in the middle of `weir retry --now` may give some retries a second uncounted
 *   attempt.
 * - A replay that has overtaken others and fails again stays in the buffer, not the backlog. */

/* A look visits every task and stub. */
#define LOOK_SPACING_MS 100
/* A route has more workers until this long after an early attempt has succeeded while others found
 * none free. */
#define CATCH_UP_MS 10000

/* NULL unless the other lane runs here. Both have the same routes. */
static struct route *peer_route(const struct recovery *recovery, const struct route *route) {
    const struct scheduler *other =
        recovery->peer != NULL ? &recovery->peer->context->scheduler : NULL;
    return other != NULL && !route->is_removed && route->index < other->route_count
               ? other->current_routes[route->index]
               : NULL;
}

/* Versions. */

static void see_version(const struct lane_context *context, struct route *route) {
    struct executor *executor = context->ports.executor;
    release_see(&route->version, executor->version(executor, route->index));
}

static void take_version(struct recovery *recovery, struct route *route) {
    struct lane_context *context = recovery->context;
    const struct release *version = &route->version;
    if (release_take(&route->version, now_of(context))) {
        log_info(&context->about, "%shandler version %s%s%s", route_prefix(context, route).text,
                 version->name, version->previous[0] != '\0' ? ", after " : "", version->previous);
        pausing_note_version(recovery->pausing, route);
    }
    early_note_version(&context->scheduler.early, route);
}

/* Early retries. */

static bool has_read_all_retries(const struct owned_partition *owned) {
    const struct progress *progress = &owned->partition.progress;
    const struct lane_context *context = owned->set->context;
    if (context->settings.id == LANE_MAIN) {
        return !checkpoint_reaches(&progress->inherited, progress->position);
    }
    struct log_bounds log = context->ports.consumer->bounds(owned->reader);
    return log.is_current && log.end >= 0 && progress->position >= log.end;
}

/* A commit may call an order obeyed only once the partition has been read that far. One that is
 * closed may have had its last commit. */
static void note_reach_of_order(struct recovery *recovery) {
    int64_t order_ms = recovery->context->scheduler.early.last_order_ms;
    OWNED_EACH (owned, recovery->pausing->partitions) {
        struct progress *progress = &owned->partition.progress;
        if (progress->order_ms < order_ms && owned->partition.open &&
            (progress->read_to_ms >= order_ms || has_read_all_retries(owned))) {
            progress->order_ms = order_ms;
        }
    }
}

static void look_at_retries(struct recovery *recovery) {
    struct lane_context *context = recovery->context;
    struct scheduler *scheduler = &context->scheduler;
    if (scheduler->early.has_news) {
        if (!time_has_come(context, recovery->look_at_ms)) {
            return;
        }
        recovery->look_at_ms = now_of(context) + LOOK_SPACING_MS;
        scheduler_apply_early_rules(scheduler);
        OWNED_EACH (owned, recovery->pausing->partitions) {
            owned->refetch_at_ms = 0;
        }
    }
    if (scheduler->early.last_order_ms > 0 && context->settings.routing.retries_in_place) {
        note_reach_of_order(recovery);
    }
}

static void set_pace(struct lane_context *context, struct route *route) {
    bool catches_up =
        route->catches_up_until_ms > now_of(context) && route->settings.catch_up_workers > 0;
    int64_t workers = catches_up ? route->settings.catch_up_workers : route->settings.workers;
    if (route->catches_up_until_ms > 0 && workers != route->adaptive.settings.workers) {
        struct adaptive_settings settings = route->adaptive.settings;
        settings.workers = workers;
        adaptive_configure(&route->adaptive, &settings);
        context->ports.executor->catch_up(context->ports.executor, route->index, catches_up);
        log_info(&context->about, "%s%s %" PRId64 " workers", route_prefix(context, route).text,
                 catches_up ? "working off its retries with" : "back to", workers);
        flows_tick(route, now_of(context), true);
    }
    if (time_has_come(context, route->catches_up_until_ms)) {
        route->catches_up_until_ms = 0;
    }
}

void recovery_turn(struct recovery *recovery) {
    struct lane_context *context = recovery->context;
    for (size_t i = 0; i < context->scheduler.route_count; i++) {
        struct route *route = context->scheduler.current_routes[i];
        if (route->settings.ignores) {
            continue;
        }
        see_version(context, route);
        if (time_has_come(context, release_due_ms(&route->version))) {
            take_version(recovery, route);
        }
        set_pace(context, route);
    }
    look_at_retries(recovery);
}

void recovery_take(struct recovery *recovery, const struct order *orders, size_t count) {
    struct lane_context *context = recovery->context;
    for (size_t i = 0; i < count; i++) {
        const struct order *order = &orders[i];
        if (order->verb != ORDER_RETRY_NOW) {
            continue;
        }
        struct early_rule rule = {.has_tenant = order->scope.has_tenant,
                                  .tenant = order->scope.tenant,
                                  .to_ms = order->at_ms,
                                  .is_order = true};
        memcpy(rule.route, order->scope.route, sizeof rule.route);
        early_add(&context->scheduler.early, rule);
        recovery->look_at_ms = 0; /* no commit can call it obeyed before that look */
        if (count == 1 && context->settings.routing.retries_in_place) {
            log_info(&context->about, "the retries of %s come forward, as %s asked",
                     scope_describe(&order->scope).text, order->by);
        }
    }
}

/* The ends of calls. */

static bool is_failure(enum outcome outcome) {
    return outcome == OUTCOME_FAILED || outcome == OUTCOME_TIMEOUT || outcome == OUTCOME_CRASH ||
           outcome == OUTCOME_REJECTED || outcome == OUTCOME_UNAVAILABLE;
}

/* A call can outlast its version. Its record is then due once the route takes the new one again. */
static void note_failed_version(const struct recovery *recovery, struct task *task,
                                const char *name) {
    struct route *route = task->route;
    if (!route->is_removed && !route->settings.ignores) {
        see_version(recovery->context, route);
    }
    name = name != NULL && name[0] != '\0' ? name : route->version.seen;
    task_set_text(&task->version, name[0] != '\0' ? name : NULL);
    if (route->version.changes == 0 && route->version.mark != 0 &&
        strcmp(name, route->version.name) != 0) {
        route->version.changes++;
    }
}

static void count_letters(struct recovery *recovery, struct route *route, bool has_succeeded) {
    struct route *other = peer_route(recovery, route);
    if (other != NULL && has_succeeded) {
        other->letters_in_a_row = 0;
    }
    int64_t letters = route->letters_in_a_row + (other != NULL ? other->letters_in_a_row : 0);
    if (letters >= recovery->context->settings.routing.pause_after && !route->is_removed) {
        pausing_halt(recovery->pausing, route, letters);
        if (other != NULL) {
            pausing_halt(recovery->peer->pausing, other, letters);
        }
    }
}

void recovery_note_end(struct recovery *recovery, struct task *task, const struct call_end *end) {
    struct lane_context *context = recovery->context;
    struct dispatcher *dispatcher = recovery->pausing->dispatcher;
    struct route *route = task->route;
    if (task->kept_due_ms > 0 && (end->outcome == OUTCOME_OK || is_failure(end->outcome))) {
        context->metrics.early_attempts_total++;
        if (end->outcome == OUTCOME_OK && route->settings.catch_up_workers > 0 &&
            route_has_ready(route)) {
            route->catches_up_until_ms = now_of(context) + CATCH_UP_MS;
        }
    }
    if (is_failure(end->outcome)) {
        note_failed_version(recovery, task, end->version);
    }
    /* The calls that were under way when the route was halted make no more letters. */
    if (route->is_halted && is_failure(end->outcome) && !context->settings.routing.never_twice) {
        dispatch_note_end(dispatcher, task,
                          &(struct call_end){OUTCOME_VOID, end->error, .duration_us = -1});
        return;
    }
    dispatch_note_end(dispatcher, task, end);
    if (context->settings.routing.pause_after > 0 && !route->is_halted) {
        count_letters(recovery, route, end->outcome == OUTCOME_OK);
    }
}
