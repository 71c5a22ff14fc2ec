/* Joins the parts of a lane: the order of a turn, and which part takes each answer. */
#include "lane/lane.h"

#include "base/alloc.h"
#include "lane/backlog.h"
#include "lane/commit.h"
#include "lane/damage.h"
#include "lane/describe.h"
#include "lane/forward.h"
#include "lane/log_changes.h"
#include "lane/reading.h"
#include "lane/recovery.h"
#include "lane/refetch.h"
#include "lane/skipping.h"
#include "lane/stopping.h"

/* A coordinator that will refuse a member has done so by then. */
#define REFUSAL_MS 1000

/* Each part may use only those above it. */
struct lane {
    struct lane_context context;
    struct owned_set partitions;
    struct round round;
    struct forwarder forwarder;
    struct dispatcher dispatcher;
    struct pausing pausing;
    struct recovery recovery;
    struct stopping stopping;
    struct inspections inspections;
    struct reading reading;
    struct refetcher refetcher;
    struct retry_scan scan;
    struct membership membership;
    struct drains drains;
    struct startup startup;
    struct rebalances rebalances;
    bool has_damage; /* or may have */
};

static uint64_t digest_of(const struct lane_settings *settings) {
    return settings->classifier != NULL ? settings->classifier->digest : 0;
}

void lane_set_settings(struct lane *lane, const struct lane_settings *settings) {
    struct lane_context *context = &lane->context;
    bool reroutes = digest_of(settings) != digest_of(&context->settings);
    if (reroutes) {
        dispatch_withdraw_all(&lane->dispatcher); /* a task at the gate has its old route's id */
    }
    pausing_end_lost(&lane->pausing, &settings->scheduling);
    context->reloaded_at_ms = now_of(context);
    context->settings = *settings;
    context->settings.routing.never_twice = lane->round.rules->never_twice;
    context->settings.routing.transactional = lane->round.rules->transactional;
    context->router.settings = context->settings.routing;
    scheduler_retune(&context->scheduler, &settings->scheduling);
    if (reroutes) {
        inspection_start_over(&lane->inspections);
    }
    pausing_apply(&lane->pausing);
}

struct lane *lane_open(const struct lane_settings *settings, const struct ports *ports,
                       struct health *health, int64_t now_ms) {
    struct lane *lane = xmalloc(sizeof *lane);
    struct lane_context *context = &lane->context;
    struct owned_set *partitions = &lane->partitions;
    struct round *round = &lane->round;
    struct membership *membership = &lane->membership;
    *lane = (struct lane){
        .context = {*settings, *ports, health, .about.lane = lane_name(settings->id)},
        .partitions.context = context,
        .forwarder.context = context,
        .dispatcher = {context, .round = round},
        .pausing = {&lane->dispatcher, .partitions = partitions},
        .recovery = {context, .pausing = &lane->pausing},
        .stopping.partitions = partitions,
        .inspections.context = context,
        .reading = {context, round, .inspections = &lane->inspections},
        .refetcher.partitions = partitions,
        .scan = {context, .partitions = partitions},
        .membership = {context, partitions, .dispatcher = &lane->dispatcher},
        .drains = {context, round, &lane->dispatcher, .membership = membership},
        .startup = {context, partitions, round, .membership = membership},
        .rebalances = {context, partitions, membership, &lane->startup, .drains = &lane->drains},
    };
    list_init(&lane->forwarder.deliveries);
    list_init(&lane->rebalances.events);
    scheduler_init(&context->scheduler, &settings->scheduling);
    scheduler_tick(&context->scheduler, now_ms);
    router_init(&context->router, &settings->routing, &context->scheduler, &context->metrics);
    commit_init(round, partitions);
    lane_set_settings(lane, settings);
    lane->context.reloaded_at_ms = 0;
    return lane;
}

static void free_deliveries(struct list *deliveries) {
    LIST_EACH (link, deliveries) {
        delivery_free(delivery_by_link(link));
    }
}

void lane_set_peer(struct lane *lane, struct lane *other) {
    lane->context.peer = other != NULL ? &other->context : NULL;
    lane->context.scheduler.early.peer = other != NULL ? &other->context.scheduler.early : NULL;
    lane->recovery.peer = other != NULL ? &other->recovery : NULL;
}

void lane_free(struct lane *lane) {
    OWNED_EACH (owned, &lane->partitions) {
        LIST_EACH (link, &owned->partition.running) {
            task_run_after(task_by_state(link), 0);
        }
        owned_free(owned);
    }
    free_deliveries(&lane->forwarder.deliveries);
    free_deliveries(&lane->round.transaction.deliveries);
    rebalance_free(&lane->rebalances);
    commit_free(&lane->round);
    positions_clear(&lane->startup.positions);
    strings_clear(&lane->reading.foreign_topics);
    partition_set_free(&lane->partitions.paused);
    pauses_free(&lane->pausing.pauses);
    scheduler_free(&lane->context.scheduler);
    holding_free(&lane->context.router.holding);
    free(lane->membership.problem);
    free(lane->scan.problem);
    free(lane->refetcher.problem);
    free(lane->inspections.problem);
    free(lane->dispatcher.store_problem);
    free(lane);
}

/* A turn. */

void lane_set_time(struct lane *lane, int64_t now_ms, int64_t wall_ms) {
    scheduler_tick(&lane->context.scheduler, now_ms);
    lane->context.wall_ms = wall_ms;
    struct early_rules *early = &lane->context.scheduler.early;
    early->clock_ms = MAX(early->clock_ms, wall_ms);
    ROUTES_EACH (route, &lane->context.scheduler) {
        dispatch_follow_breaker(&lane->dispatcher, route, "none");
    }
}

static bool holds_nothing(const struct lane *lane) {
    return list_is_empty(&lane->rebalances.events) &&
           list_is_empty(&lane->context.scheduler.partitions);
}

bool lane_begin_turn(struct lane *lane) {
    lane->context.wake_at_ms = NEVER;
    rebalance_turn(&lane->rebalances);
    membership_turn(&lane->membership, holds_nothing(lane) && !lane->startup.is_asking &&
                                           lane->round.state == ROUND_IDLE);
    scan_turn(&lane->scan);
    startup_turn(&lane->startup);
    stopping_turn(&lane->stopping);
    recovery_turn(&lane->recovery);
    dispatch_turn(&lane->dispatcher); /* first, so that the workers run while this thread reads */
    /* Records that were read further ahead would have left the processor's cache by their turn. */
    return !dispatch_is_racing(&lane->dispatcher);
}

int64_t lane_end_turn(struct lane *lane) {
    lane->has_damage = lane->has_damage && damage_turn(&lane->partitions);
    inspection_turn(&lane->inspections);
    int64_t unplaced_count = lane->context.scheduler.unplaced_count;
    dispatch_turn(&lane->dispatcher);
    /* A revoke waits for these writes, unless they have to be put off. */
    if (!list_is_empty(&lane->rebalances.events) &&
        !list_is_empty(&lane->context.scheduler.outbox)) {
        wake_at(&lane->context, now_of(&lane->context));
    }
    forward_turn(&lane->forwarder);
    if (lane->context.scheduler.unplaced_count > unplaced_count) {
        wake_at(&lane->context, now_of(&lane->context)); /* to inspect those */
    }
    if (lane->context.settings.routing.holds_keys) {
        scan_turn(&lane->scan); /* for the records that have just been read */
    }
    backlog_turn(&lane->partitions);
    refetch_turn(&lane->refetcher);
    if (drain_turn(&lane->drains, &lane->drains.of_lane)) {
        drain_report(&lane->drains, &lane->drains.of_lane);
    }
    commit_turn(&lane->round);
    return MIN(lane->context.wake_at_ms, scheduler_next_ms(&lane->context.scheduler));
}

/* The answers of the ports. */

void lane_on_rebalance(struct lane *lane, enum rebalance_kind kind, struct positions partitions) {
    rebalance_note_event(&lane->rebalances, kind, partitions);
}

void lane_on_loaded(struct lane *lane, enum lookup_result result, const char *problem) {
    rebalance_note_loaded(&lane->rebalances, result, problem);
}

void lane_on_confirmed(struct lane *lane, enum lookup_result result, const char *problem) {
    startup_take_confirmed(&lane->startup, result, problem);
}

void lane_on_assignment_missed(struct lane *lane) {
    membership_note_missed_assignment(&lane->membership);
}

void lane_on_group_problem(struct lane *lane, const char *problem) {
    task_set_text(&lane->membership.problem, problem);
}

bool lane_wants_records(const struct lane *lane, const struct partition *partition) {
    const struct owned_partition *owned = owned_of(partition);
    return (partition->open || owned_lacks_start(owned)) && partition_has_room(partition) &&
           partition->progress.position < partition->stop_at &&
           backlog_has_room(&lane->context, partition) && owned->damage.state != DAMAGE_HOLDING;
}

bool lane_tolerates_repeats(const struct lane *lane, const struct partition *partition) {
    const struct owned_partition *owned = owned_of(partition);
    return !owned->went_back && owned->damage.state == DAMAGE_NONE &&
           !lane->round.rules->never_twice && !lane->round.rules->transactional;
}

bool lane_on_record(struct lane *lane, struct partition *partition, struct arrival *arrival,
                    size_t size) {
    return reading_take_record(&lane->reading, owned_of(partition), arrival, size);
}

bool lane_on_log_end(struct lane *lane, struct partition *partition, int64_t offset,
                     int32_t leader_epoch) {
    return reading_take_end(&lane->reading, owned_of(partition), offset, leader_epoch);
}

void lane_on_read_problem(struct lane *lane, struct partition *partition, const char *problem) {
    (void)lane;
    task_set_text(&owned_of(partition)->problem, problem);
}

void lane_on_bad_batch(struct lane *lane, struct partition *partition, int64_t offset,
                       const char *cause, bool may_be_too_large) {
    lane->has_damage = true;
    damage_hold(owned_of(partition), offset, cause, may_be_too_large);
}

void lane_on_batch_end(struct lane *lane, struct partition *partition, int64_t offset, int64_t end,
                       const char *problem) {
    (void)lane;
    damage_note_end(owned_of(partition), offset, end, problem);
}

void lane_on_committed(struct lane *lane, const struct commit_answer *answer) {
    lane->round.rules->take_answer(&lane->round, answer);
    dispatch_note_commit(&lane->dispatcher);
}

void lane_on_written(struct write *write) {
    struct lane *lane = CONTAINER_OF(write->delivery->context, struct lane, context);
    forward_note_written(&lane->forwarder, write->delivery);
}

void lane_on_retries_cut(struct lane *lane, struct retry_position end) {
    scan_note_cut(&lane->scan, end);
}

void lane_on_retries_read(struct lane *lane, const struct retry_report *report) {
    scan_take_report(&lane->scan, report);
}

void lane_on_refetched(struct lane *lane, const struct topic_partition *name, int64_t offset,
                       struct arrival *arrival) {
    refetch_take_record(&lane->refetcher, name, offset, arrival);
}

void lane_on_refetch_ended(struct lane *lane, const char *problem) {
    refetch_note_end(&lane->refetcher, problem);
}

void lane_on_inspected(struct lane *lane, struct task *task,
                       const struct inspection_answer *answer) {
    inspection_take_answer(&lane->inspections, task, answer);
}

void lane_on_schemas_changed(struct lane *lane) {
    scheduler_note_schemas(&lane->context.scheduler);
}

void lane_on_call_ended(struct lane *lane, struct task *task, const struct call_end *end) {
    recovery_note_end(&lane->recovery, task, end);
}

void lane_on_gate_answer(struct lane *lane, struct task *task, enum outcome answer,
                         const char *problem) {
    dispatch_note_gate_answer(&lane->dispatcher, task, answer, problem);
}

/* What the server asks and tells. */

void lane_note_outputs(struct lane *lane, int32_t retry_partitions, const char *retry_topic_id,
                       int32_t dlq_partitions) {
    lane->context.router.partition_counts[TO_RETRY] = retry_partitions;
    lane->context.router.partition_counts[TO_DLQ] = dlq_partitions;
    scan_check_topic_id(&lane->scan, retry_topic_id);
}

void lane_note_source(struct lane *lane, const char *topic, const char *id, int64_t asked_at_ms) {
    OWNED_EACH (owned, &lane->partitions) {
        if (strcmp(owned->name.topic, topic) == 0 &&
            log_check_topic_id(&lane->round, owned, id, asked_at_ms)) {
            membership_check_topic(&lane->membership, topic, id);
        }
    }
}

void lane_join(struct lane *lane, bool share_is_stale) {
    lane->rebalances.share_is_stale = share_is_stale;
    membership_join(&lane->membership);
}

bool lane_may_be_refused(const struct lane *lane) {
    return lane->membership.state == MEMBER_JOINING &&
           now_of(&lane->context) < lane->membership.joining_since_ms + REFUSAL_MS;
}

void lane_leave(struct lane *lane) {
    membership_leave(&lane->membership, CAUSE_LEFT);
}

bool lane_has_left(const struct lane *lane) {
    return lane->membership.state == MEMBER_OUT && holds_nothing(lane);
}

void lane_close(struct lane *lane) {
    membership_close(&lane->membership);
}

bool lane_is_through(const struct lane *lane) {
    return lane->membership.state == MEMBER_CLOSED && holds_nothing(lane);
}

bool lane_is_closed(const struct lane *lane) {
    struct consumer *consumer = lane->context.ports.consumer;
    return lane->membership.state == MEMBER_CLOSED && consumer->has_left(consumer);
}

void lane_drain(struct lane *lane, int64_t within_ms) {
    drain_lane(&lane->drains, within_ms);
}

enum drain_state lane_drain_state(const struct lane *lane) {
    enum drain_phase phase = lane->drains.of_lane.phase;
    if (phase != PHASE_DONE) {
        return phase == PHASE_IDLE ? DRAIN_NONE : DRAIN_UNDER_WAY;
    }
    return lane->drains.has_failed ? DRAIN_FAILED : DRAIN_SUCCEEDED;
}

void lane_resume(struct lane *lane) {
    stopping_set_settling(&lane->stopping, false);
    drain_undo(&lane->drains);
}

void lane_settle(struct lane *lane) {
    stopping_set_settling(&lane->stopping, true);
}

void lane_set_ends(struct lane *lane, const struct positions *ends) {
    lane->stopping.ends = ends;
}

int64_t lane_count_left(const struct lane *lane) {
    bool is_unsure =
        lane->membership.state != MEMBER_STABLE || !list_is_empty(&lane->rebalances.events);
    return is_unsure ? -1 : stopping_count_left(&lane->stopping);
}

void lane_take_orders(struct lane *lane, const struct order *orders, size_t count) {
    pausing_take(&lane->pausing, orders, count);
    recovery_take(&lane->recovery, orders, count);
}

const struct pauses *lane_pauses(const struct lane *lane) {
    return &lane->pausing.pauses;
}

bool lane_knows(const struct lane *lane, const struct topic_partition *name) {
    return owned_find(&lane->partitions, name) != NULL ||
           partition_set_has(&lane->partitions.paused, name);
}

void lane_withdraw_calls(struct lane *lane) {
    dispatch_withdraw_all(&lane->dispatcher);
}

int lane_skip(struct lane *lane, const struct topic_partition *name, int64_t offset, bool only_look,
              struct skip_view *view, struct error *error) {
    return skip_record(&lane->dispatcher, &lane->inspections, &lane->partitions, name, offset,
                       only_look, view, error);
}

void lane_describe(const struct lane *lane, struct lane_view *view) {
    describe_lane(&lane->rebalances, &lane->drains, &lane->scan, &lane->inspections, view);
    describe_backlog(&lane->refetcher, view);
    view->is_settling = lane->stopping.is_settling;
    view->has_ends = lane->stopping.ends != NULL;
    view->pauses = pauses_copy(&lane->pausing.pauses);
    view->metrics.pauses = (int64_t)view->pauses.count;
    for (size_t i = 0; i < view->route_count; i++) {
        view->routes[i].version = lane->context.scheduler.current_routes[i]->version;
    }
}

struct metrics *lane_metrics(struct lane *lane) {
    return &lane->context.metrics;
}
