#include "lane/drain.h"

#include <inttypes.h>

#define RECOMMIT_AFTER_MS 100
/* What the last commit still gets after calls have had all their time. */
#define FINAL_COMMIT_MS 1000
#define REVOKE_COMMIT_MS 5000

static void begin(struct drains *drains, struct drain *drain) {
    drain->phase = PHASE_FINISHING;
    dispatch_withdraw_stopped(drains->dispatcher);
    wake_at(drains->context, now_of(drains->context));
}

void drain_lane(struct drains *drains, int64_t within_ms) {
    int64_t stop_by_ms = now_of(drains->context) + within_ms;
    drains->of_lane = (struct drain){
        .reason = CANCEL_SHUTDOWN,
        .cancel_at_ms = stop_by_ms - MIN(lane_return_ms(&drains->context->settings), within_ms / 2),
        .stop_by_ms = stop_by_ms,
        .commit_by_ms = stop_by_ms + FINAL_COMMIT_MS,
    };
    drains->has_failed = false;
    owned_pause_all(drains->round->partitions, PAUSED_TO_DRAIN, true);
    begin(drains, &drains->of_lane);
}

void drain_undo(struct drains *drains) {
    drains->of_lane.phase = PHASE_IDLE;
    drains->has_failed = false;
    owned_pause_all(drains->round->partitions, PAUSED_TO_DRAIN, false);
}

void drain_revoked(struct drains *drains, bool lost) {
    const struct lane_settings *settings = &drains->context->settings;
    int64_t cancel_at_ms = now_of(drains->context) + (lost ? 0 : settings->revoke_drain_ms);
    drains->of_revoke = (struct drain){
        .reason = lost ? CANCEL_LOST : CANCEL_REVOKED,
        .cancel_at_ms = cancel_at_ms,
        .stop_by_ms = cancel_at_ms + lane_return_ms(settings),
        .commit_by_ms = cancel_at_ms + lane_return_ms(settings) + REVOKE_COMMIT_MS,
    };
    begin(drains, &drains->of_revoke);
}

static bool covers(const struct drain *drain, const struct owned_partition *owned) {
    return drain->reason == CANCEL_SHUTDOWN || owned_is_leaving(owned);
}

static bool any(const struct drains *drains, const struct drain *drain,
                bool (*test)(const struct round *, const struct owned_partition *)) {
    OWNED_EACH (owned, drains->round->partitions) {
        if (covers(drain, owned) && test(drains->round, owned)) {
            return true;
        }
    }
    return false;
}

static struct losses count_losses(const struct drains *drains, const struct drain *drain) {
    const struct round *round = drains->round;
    struct losses total = {0};
    OWNED_EACH (owned, round->partitions) {
        if (round->rules->losses != NULL && covers(drain, owned)) {
            struct losses losses = round->rules->losses(round, owned);
            total.unstarted += losses.unstarted;
            total.unwritten += losses.unwritten;
        }
    }
    return total;
}

static void cancel_calls(const struct drains *drains, const struct drain *drain) {
    int64_t within_ms = MAX(0, drain->stop_by_ms - now_of(drains->context));
    OWNED_EACH (owned, drains->round->partitions) {
        if (covers(drain, owned)) {
            LIST_EACH (link, &owned->partition.running) {
                drains->context->ports.executor->cancel(task_by_state(link)->job, drain->reason,
                                                        within_ms);
            }
        }
    }
}

/* The next owner must not find a call still running, so that wait has no limit but the kill. */
static bool has_come_to_rest(const struct drains *drains, const struct drain *drain) {
    OWNED_EACH (owned, drains->round->partitions) {
        bool is_writing = owned->stop != STOP_LOST && !partition_is_quiet(&owned->partition);
        if (covers(drain, owned) &&
            (!list_is_empty(&owned->partition.running) ||
             (is_writing && !time_has_come(drains->context, drain->stop_by_ms)))) {
            return false;
        }
    }
    return true;
}

/* A process that ended now would leave it open, and hold up the next owner until it timed out. */
static bool is_in_transaction(const struct round *round, const struct owned_partition *owned) {
    return owned->in_round && round->rules->transactional;
}

static bool is_closed(const struct drains *drains) {
    return drains->membership->state == MEMBER_CLOSED;
}

/* The lane's drain can wait for the group to settle. A revoke holds up the whole group, which only
 * the rest of a partial round is worth, or word of an order that the last round completed, or a
 * loss of records while this member is still in the group. */
static bool is_worth_repeating(const struct drains *drains, const struct drain *drain) {
    const struct round *round = drains->round;
    int64_t last = round->number - (round->state != ROUND_IDLE);
    return drain->reason == CANCEL_SHUTDOWN || round->partial_round == last ||
           (round->problem == NULL && any(drains, drain, round_has_newly_obeyed)) ||
           (round->rules->never_twice && !is_closed(drains) && round->evicted_round != last);
}

static bool is_through_committing(const struct drains *drains, struct drain *drain) {
    if (drain->reason == CANCEL_LOST) {
        return true;
    }
    if (!round_has_ended(drains->round, drain->commit_round)) {
        return false;
    }
    if (is_worth_repeating(drains, drain) && any(drains, drain, round_is_behind)) {
        drain->commit_round =
            round_request(drains->round, now_of(drains->context) + RECOMMIT_AFTER_MS);
        return false;
    }
    return !any(drains, drain, is_in_transaction);
}

/* Nobody will run these again, so their dead letters and emitted records are waited for. A closed
 * lane has waited in its drain, and must now leave the group. */
static bool awaits_writes(const struct drains *drains, const struct drain *drain) {
    return !is_closed(drains) && count_losses(drains, drain).unwritten > 0;
}

bool drain_turn(struct drains *drains, struct drain *drain) {
    struct lane_context *context = drains->context;
    if (drain->phase == PHASE_FINISHING && time_has_come(context, drain->cancel_at_ms)) {
        cancel_calls(drains, drain);
        drain->phase = PHASE_CANCELLING;
    }
    if ((drain->phase == PHASE_FINISHING || drain->phase == PHASE_CANCELLING) &&
        has_come_to_rest(drains, drain)) {
        /* With nothing new to say, do not wait for a broker that may be away. */
        drain->commit_round =
            any(drains, drain, round_is_behind) ? round_request(drains->round, now_of(context)) : 0;
        drain->phase = PHASE_COMMITTING;
    }
    if (drain->phase == PHASE_COMMITTING &&
        (time_has_come(context, drain->commit_by_ms) ||
         (is_through_committing(drains, drain) && !awaits_writes(drains, drain)))) {
        drain->phase = PHASE_DONE;
        return true;
    }
    return false;
}

static const char *why_behind(const struct round *round) {
    return round->state != ROUND_IDLE ? "it was not answered in time"
           : round->problem != NULL   ? round->problem
                                      : "the partitions are no longer this member's";
}

static bool report_repeats(const struct drains *drains, const struct drain *drain) {
    const struct log_about *about = &drains->context->about;
    if (!any(drains, drain, round_is_behind)) {
        return false;
    }
    if (drains->of_lane.phase == PHASE_IDLE) {
        log_warn(about, "released partitions without a commit (%s); some records will repeat",
                 why_behind(drains->round));
    } else if (!drains->has_failed) {
        log_error(about, "the final commit failed (%s); some records will repeat",
                  why_behind(drains->round));
    }
    return true;
}

static bool report_losses(const struct drains *drains, const struct drain *drain) {
    const struct log_about *about = &drains->context->about;
    struct losses total = count_losses(drains, drain);
    if (total.unstarted > 0 && any(drains, drain, round_is_behind)) {
        log_error(about,
                  "records lost: up to %" PRId64 " that had not started, since the commit that "
                  "gives them back failed (%s)",
                  total.unstarted, why_behind(drains->round));
    } else if (total.unstarted > 0) {
        log_error(about,
                  "records lost: %" PRId64 " that had not started, since the commit's metadata "
                  "cannot list them; set the brokers' offset.metadata.max.bytes to 4096 or more",
                  total.unstarted);
    }
    if (total.unwritten > 0) {
        log_error(about,
                  "records lost: %" PRId64 " that ran, but whose dead letter or emitted records "
                  "Kafka did not acknowledge in time",
                  total.unwritten);
    }
    /* A drained lane still has them, and may yet be resumed. */
    if (drain->reason != CANCEL_SHUTDOWN) {
        drains->context->metrics.records_lost_total += total.unstarted + total.unwritten;
    }
    return total.unstarted + total.unwritten > 0;
}

void drain_report(struct drains *drains, const struct drain *drain) {
    if (drains->has_failed && is_closed(drains)) {
        return; /* the lane's drain has reported the same partitions */
    }
    bool failed =
        (drains->round->rules->losses != NULL ? report_losses : report_repeats)(drains, drain);
    drains->has_failed |= failed && drains->of_lane.phase != PHASE_IDLE;
}
