#include "lane/commit.h"

#include <stdlib.h>

/** modes: Idle partitions
 *
 * In every mode, also while paused or drained, unchanged offsets are committed again on assignment
 * and every RENEW_AFTER_MS, or every `interval` if that is longer. Under KIP-848 a broker counts
 * `offsets.retention.minutes` from each offset's last commit. With `auto.offset.reset = latest`, a
 * partition gets its first commit as soon as its end is known, so that a restart skips nothing. */

#define SLOW_AFTER_MS 5000
#define FIRST_COMMIT_MS 100

void commit_init(struct round *round, struct owned_set *partitions) {
    static const struct commit_rules *const modes[] = {
        [COMMIT_WATERMARK] = &watermark_rules,
        [COMMIT_AT_MOST_ONCE] = &at_most_once_rules,
        [COMMIT_POSTGRES] = &postgres_rules,
        [COMMIT_TRANSACTION] = &transaction_rules,
    };
    struct lane_context *context = partitions->context;
    *round = (struct round){.context = context,
                            .partitions = partitions,
                            .rules = modes[context->settings.commit_mode]};
    list_init(&round->transaction.deliveries);
    round_set_metadata_size(round, CHECKPOINT_TEXT_SIZE);
}

void commit_free(struct round *round) {
    positions_clear(&round->positions);
    free(round->problem);
}

static void choose_positions(struct round *round) {
    bool renews = now_of(round->context) >= round->renew_at_ms;
    /* The retry lane repeats itself: were its last commit overwritten by an old owner's late one,
     * the main lane would wait for ever to release a key. */
    bool repeats = round->context->settings.id == LANE_RETRY;
    round->renews_all = renews;
    OWNED_EACH (owned, round->partitions) {
        const struct progress *progress = &owned->partition.progress;
        bool is_running = owned->stage == STAGE_RUNNING;
        round->renews_all &= is_running;
        if (owned->stop != STOP_LOST && owned_can_commit(owned)) {
            round_add(round, owned,
                      repeats || (renews && is_running && !owned_is_leaving(owned)) ||
                          !list_is_empty(&progress->detached));
        }
    }
}

static void begin_round(struct round *round) {
    const struct commit_rules *rules = round->rules;
    round->number++;
    round->began_at_ms = now_of(round->context);
    round->next_at_ms = round->began_at_ms + round->context->settings.routing.commit_interval_ms;
    if (round->number == 1 && rules->start != NULL) {
        rules->start(round);
        return;
    }
    if (rules->plan != NULL) {
        rules->plan(round);
    }
    choose_positions(round);
    if (round->positions.count > 0) {
        rules->send(round);
    } else {
        round_end(round, NULL);
    }
}

/* Until a partition has a commit, its next owner would start at the end again, and skip what has
 * come meanwhile. */
static void hasten_first_commits(struct round *round) {
    round->lacks_first = false;
    OWNED_EACH (owned, round->partitions) {
        if (owned->committed.offset < 0 && owned->stop != STOP_LOST) {
            round->lacks_first = true;
            if (owned->stage == STAGE_RUNNING && owned->partition.progress.position >= 0) {
                round_request(round, round->began_at_ms + FIRST_COMMIT_MS);
            }
        }
    }
}

void commit_turn(struct round *round) {
    struct lane_context *context = round->context;
    const struct commit_rules *rules = round->rules;
    if (round->state != ROUND_IDLE) {
        if (!round->is_slow && time_has_come(context, round->began_at_ms + SLOW_AFTER_MS)) {
            round->is_slow = true;
            log_warn(&context->about, "a commit is waiting for the coordinator of group %s%s",
                     context->settings.group, rules->also_waits_for);
        }
        return;
    }
    if (round->lacks_first) {
        hasten_first_commits(round);
    }
    if (time_has_come(context, round->next_at_ms) ||
        (rules->is_urgent != NULL && rules->is_urgent(round))) {
        begin_round(round);
        /* A round with nothing to send is over at once, and someone may be waiting for it. */
        wake_at(context, now_of(context));
    }
}
