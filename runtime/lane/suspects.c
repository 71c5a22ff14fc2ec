#include "lane/suspects.h"

/* Tasks that have failed a trial, all together, get another this often. */
#define RETRIAL_PERIOD_MS 1000
#define MOST_DOUBLINGS 20

/* The due suspect that has failed least. NULL while partitions are being given up, since they need
 * an ordinary round. */
static const struct task *next_for_trial(const struct round *round) {
    int64_t now_ms = now_of(round->context);
    const struct task *best = NULL;
    OWNED_EACH (owned, round->partitions) {
        const struct task *oldest = progress_oldest(&owned->partition.progress);
        if (owned_is_leaving(owned) || (round->partitions->pauses & PAUSED_TO_DRAIN) != 0) {
            return NULL;
        }
        if (oldest != NULL && oldest->suspect && oldest->state == TASK_STAGED &&
            oldest->due_ms <= now_ms && (best == NULL || oldest->setbacks < best->setbacks)) {
            best = oldest;
        }
    }
    bool must_wait =
        best != NULL && best->setbacks > 0 && now_ms < round->transaction.suspects.retrial_at_ms;
    return must_wait ? NULL : best;
}

static void leave_out(struct task *task) {
    if (task->state == TASK_STAGED) {
        task->due_ms = MAX(task->due_ms, task->partition->scheduler->now_ms + 1);
    }
}

/* Returns whether the partition has a suspect. */
static bool stop_before_suspect(const struct progress *progress) {
    LIST_EACH (link, &progress->unfinished) {
        if (task_by_offset(link)->suspect) {
            leave_out(task_by_offset(link));
            return true;
        }
    }
    return false;
}

static void stop_after(const struct progress *progress, int64_t count) {
    LIST_EACH (link, &progress->detached) {
        leave_out(task_by_offset(link));
    }
    LIST_EACH (link, &progress->unfinished) {
        if (count-- == 0) {
            leave_out(task_by_offset(link));
            return;
        }
    }
}

void suspects_plan_round(struct round *round) {
    struct suspects *suspects = &round->transaction.suspects;
    if (!suspects->exist) {
        return;
    }
    const struct task *first = next_for_trial(round);
    if (first != NULL) {
        round_request(round, now_of(round->context) + 1); /* the other kind follows at once */
    }
    suspects->on_trial = first != NULL && !suspects->on_trial;
    suspects->exist = suspects->on_trial;
    OWNED_EACH (owned, round->partitions) {
        const struct partition *partition = &owned->partition;
        if (!suspects->on_trial) {
            suspects->exist |= stop_before_suspect(&partition->progress);
        } else {
            stop_after(&partition->progress,
                       partition == first->partition ? INT64_C(1) << suspects->doublings : 0);
        }
    }
}

void suspects_note_round(struct round *round, bool committed, bool accused) {
    struct suspects *suspects = &round->transaction.suspects;
    if (accused) {
        suspects->exist = true;
        round_request(round, now_of(round->context) + 1);
    }
    if (suspects->on_trial && !committed && suspects->doublings == 0) {
        suspects->retrial_at_ms = now_of(round->context) + RETRIAL_PERIOD_MS;
    }
    if (suspects->on_trial || accused) {
        suspects->doublings = committed ? MIN(suspects->doublings + 1, MOST_DOUBLINGS) : 0;
    }
}
