#include "lane/winddown.h"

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

bool winddown_is_behind(const struct lane *lane, const struct winddown *winddown) {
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

/* Nobody will run these again, so their dead letters and emitted records are waited for. */
static bool has_unwritten(const struct claim *claim) {
    return commit_losses(claim).unwritten > 0;
}

/* A drain can wait for the group to settle. A revoke holds up the whole group, which only a loss of
 * records is worth, and only while this member is still in it. */
static bool is_worth_repeating(const struct lane *lane, const struct winddown *winddown) {
    const struct commits *commits = &lane->commits;
    return winddown->reason == CANCEL_SHUTDOWN || commits->refused_round == commits->rounds_ended ||
           (lane->config->commit_mode == COMMIT_AT_MOST_ONCE &&
            commits->evicted_round != commits->rounds_ended);
}

static bool is_through_committing(struct lane *lane, struct winddown *winddown) {
    if (winddown->reason == CANCEL_LOST) {
        return true;
    }
    if (lane->commits.rounds_ended < winddown->commit_round) {
        return false;
    }
    if (is_worth_repeating(lane, winddown) && winddown_is_behind(lane, winddown)) {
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
            winddown_is_behind(lane, winddown) ? commit_request(lane, lane_now_ms(lane)) : 0;
        winddown->phase = WINDDOWN_COMMITTING;
    }
    if (winddown->phase == WINDDOWN_COMMITTING &&
        (lane_reached(lane, winddown->commit_by_ms) ||
         (is_through_committing(lane, winddown) && !any(lane, winddown, has_unwritten)))) {
        winddown->phase = WINDDOWN_DONE;
    }
}
