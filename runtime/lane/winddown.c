#include "lane/winddown.h"

#include <inttypes.h>

#include "lane/claim.h"
#include "lane/lane.h"

#define RECOMMIT_AFTER_MS 100

static bool covers(const struct winddown *winddown, const struct claim *claim) {
    return winddown->reason == CANCEL_SHUTDOWN || claim->revoking;
}

static bool any(const struct lane *lane, const struct winddown *winddown,
                bool (*test)(const struct claim *)) {
    LIST_EACH (link, &lane->scheduler.partitions) {
        if (covers(winddown, claim_by_link(link)) && test(claim_by_link(link))) {
            return true;
        }
    }
    return false;
}

static bool is_calling(const struct claim *claim) {
    return !list_is_empty(&claim->partition.running);
}

static bool is_busy(const struct claim *claim) {
    return claim->lost ? is_calling(claim) : !partition_is_quiet(&claim->partition);
}

static bool is_behind(const struct lane *lane, const struct winddown *winddown) {
    return any(lane, winddown, commit_is_behind);
}

void winddown_begin(struct lane *lane, struct winddown *winddown) {
    winddown->phase = WINDDOWN_FINISHING;
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        if (covers(winddown, claim)) {
            claim_update(claim);
        }
    }
    lane_wake_at(lane, lane_now_ms(lane));
}

static void cancel_calls(struct lane *lane, const struct winddown *winddown) {
    int64_t within_ms = MAX(0, winddown->stop_by_ms - lane_now_ms(lane));
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        if (covers(winddown, claim)) {
            calls_cancel(&claim->partition, winddown->reason, within_ms);
        }
    }
}

/* The next owner must not find a call still running, so that wait has no limit but the kill. */
static bool has_come_to_rest(struct lane *lane, const struct winddown *winddown) {
    return !any(lane, winddown, is_busy) ||
           (lane_reached(lane, winddown->stop_by_ms) && !any(lane, winddown, is_calling));
}

/* A process that ended now would leave it open, which holds up the next owner until it times out.
 */
static bool is_in_transaction(const struct claim *claim) {
    return claim->commit_sent && claim->lane->config->commit_mode == COMMIT_TRANSACTION;
}

/* Nobody will run these again, so their dead letters and emitted records are waited for. A closing
 * lane has waited in its drain, and must now leave the group. */
static bool has_unwritten(const struct claim *claim) {
    return !claim->lane->group.closing && commit_losses(claim).unwritten > 0;
}

/* A drain can wait for the group to settle. A revoke holds up the whole group, which only a loss of
 * records is worth, and only while this member is still in it. */
static bool is_worth_repeating(const struct lane *lane, const struct winddown *winddown) {
    const struct commits *commits = &lane->commits;
    return winddown->reason == CANCEL_SHUTDOWN || commits->refused_round == commits->rounds_ended ||
           (lane->config->commit_mode == COMMIT_AT_MOST_ONCE && !lane->group.closing &&
            commits->evicted_round != commits->rounds_ended);
}

static bool is_through_committing(struct lane *lane, struct winddown *winddown) {
    if (winddown->reason == CANCEL_LOST) {
        return true;
    }
    if (lane->commits.rounds_ended < winddown->commit_round) {
        return false;
    }
    if (is_worth_repeating(lane, winddown) && is_behind(lane, winddown)) {
        winddown->commit_round = commit_request(lane, lane_now_ms(lane) + RECOMMIT_AFTER_MS);
        return false;
    }
    return !any(lane, winddown, is_in_transaction);
}

void winddown_turn(struct lane *lane, struct winddown *winddown) {
    if (winddown->phase == WINDDOWN_FINISHING && lane_reached(lane, winddown->cancel_at_ms)) {
        cancel_calls(lane, winddown);
        winddown->phase = WINDDOWN_CANCELLING;
    }
    if ((winddown->phase == WINDDOWN_FINISHING || winddown->phase == WINDDOWN_CANCELLING) &&
        has_come_to_rest(lane, winddown)) {
        /* With nothing new to say, do not wait for a broker that may be away. */
        winddown->commit_round =
            is_behind(lane, winddown) ? commit_request(lane, lane_now_ms(lane)) : 0;
        winddown->phase = WINDDOWN_COMMITTING;
    }
    if (winddown->phase == WINDDOWN_COMMITTING &&
        (lane_reached(lane, winddown->commit_by_ms) ||
         (is_through_committing(lane, winddown) && !any(lane, winddown, has_unwritten)))) {
        winddown->phase = WINDDOWN_DONE;
    }
}

static const char *why_behind(const struct lane *lane) {
    return commit_is_under_way(lane)       ? "it was not answered in time"
           : lane->commits.problem != NULL ? lane->commits.problem
                                           : "the partitions are no longer this member's";
}

static bool report_repeats(const struct lane *lane, const struct winddown *winddown) {
    if (!is_behind(lane, winddown)) {
        return false;
    }
    if (lane->drain.phase == WINDDOWN_IDLE) {
        log_warn(&lane->about,
                 "released partitions without a commit (%s); some records will repeat",
                 why_behind(lane));
    } else if (!lane->drain_failed) {
        log_error(&lane->about, "the final commit failed (%s); some records will repeat",
                  why_behind(lane));
    }
    return true;
}

static bool report_losses(struct lane *lane, const struct winddown *winddown) {
    struct losses total = {0};
    LIST_EACH (link, &lane->scheduler.partitions) {
        if (covers(winddown, claim_by_link(link))) {
            struct losses losses = commit_losses(claim_by_link(link));
            total.unstarted += losses.unstarted;
            total.unwritten += losses.unwritten;
        }
    }
    if (total.unstarted > 0 && is_behind(lane, winddown)) {
        log_error(&lane->about,
                  "records lost: up to %" PRId64 " that had not started, since the commit that "
                  "gives them back failed (%s)",
                  total.unstarted, why_behind(lane));
    } else if (total.unstarted > 0) {
        log_error(&lane->about,
                  "records lost: %" PRId64 " that had not started, since the commit's metadata "
                  "cannot list them; set the brokers' offset.metadata.max.bytes to 4096 or more",
                  total.unstarted);
    }
    if (total.unwritten > 0) {
        log_error(&lane->about,
                  "records lost: %" PRId64 " that ran, but whose dead letter or emitted records "
                  "Kafka did not acknowledge in time",
                  total.unwritten);
    }
    /* A drained lane still has them, and may yet be resumed. */
    if (winddown->reason != CANCEL_SHUTDOWN) {
        lane->metrics.records_lost_total += total.unstarted + total.unwritten;
    }
    return total.unstarted + total.unwritten > 0;
}

void winddown_report(struct lane *lane, const struct winddown *winddown) {
    if (lane->drain_failed && lane->group.closing) {
        return; /* the drain has reported the same claims */
    }
    bool failed = lane->config->commit_mode == COMMIT_AT_MOST_ONCE ? report_losses(lane, winddown)
                                                                   : report_repeats(lane, winddown);
    lane->drain_failed |= failed && lane->drain.phase != WINDDOWN_IDLE;
}
