#include "lane/suspects.h"

#include "lane/claim.h"
#include "lane/lane.h"

/* Known culprits, all together, get a trial this often. */
#define RETRIAL_PERIOD_MS 1000
#define MOST_DOUBLINGS 20

static bool is_due_suspect(const struct lane *lane, const struct task *task) {
    return task != NULL && task->suspect && task->state == TASK_STAGED &&
           task->due_ms <= lane_now_ms(lane);
}

/* The one that has failed least. NULL while claims are being given up, since they need an ordinary
 * round. */
static const struct task *next_defendant(const struct lane *lane) {
    const struct task *best = NULL;
    LIST_EACH (link, &lane->scheduler.partitions) {
        const struct claim *claim = claim_by_link(link);
        const struct task *oldest = progress_oldest(&claim->partition.progress);
        if (claim->revoking || claim->lost || lane->drain.phase != WINDDOWN_IDLE) {
            return NULL;
        }
        if (is_due_suspect(lane, oldest) && (best == NULL || oldest->setbacks < best->setbacks)) {
            best = oldest;
        }
    }
    bool must_wait = best != NULL && best->setbacks > 0 &&
                     lane_now_ms(lane) < lane->commits.transaction.suspects.retrial_at_ms;
    return must_wait ? NULL : best;
}

static void leave_out(const struct lane *lane, struct task *task) {
    if (task->state == TASK_STAGED) {
        task->due_ms = MAX(task->due_ms, lane_now_ms(lane) + 1);
    }
}

/* Returns whether the claim has a suspect. */
static bool stop_before_suspect(const struct lane *lane, const struct progress *progress) {
    LIST_EACH (link, &progress->unfinished) {
        if (task_by_offset(link)->suspect) {
            leave_out(lane, task_by_offset(link));
            return true;
        }
    }
    return false;
}

static void stop_after(const struct lane *lane, const struct progress *progress, int64_t count) {
    LIST_EACH (link, &progress->detached) {
        leave_out(lane, task_by_offset(link));
    }
    LIST_EACH (link, &progress->unfinished) {
        if (count-- == 0) {
            leave_out(lane, task_by_offset(link));
            return;
        }
    }
}

void suspects_plan_round(struct lane *lane) {
    struct suspects *suspects = &lane->commits.transaction.suspects;
    if (!suspects->exist) {
        return;
    }
    const struct task *defendant = next_defendant(lane);
    if (defendant != NULL) {
        commit_request(lane, lane_now_ms(lane) + 1); /* the other kind of round follows at once */
    }
    suspects->on_trial = defendant != NULL && !suspects->on_trial;
    suspects->exist = suspects->on_trial;
    LIST_EACH (link, &lane->scheduler.partitions) {
        const struct partition *partition = partition_by_link(link);
        if (!suspects->on_trial) {
            suspects->exist |= stop_before_suspect(lane, &partition->progress);
        } else {
            stop_after(lane, &partition->progress,
                       partition == defendant->partition ? INT64_C(1) << suspects->doublings : 0);
        }
    }
}

void suspects_note_round(struct lane *lane, bool committed, bool accused) {
    struct suspects *suspects = &lane->commits.transaction.suspects;
    if (accused) {
        suspects->exist = true;
        commit_request(lane, lane_now_ms(lane) + 1);
    }
    if (suspects->on_trial && !committed && suspects->doublings == 0) {
        suspects->retrial_at_ms = lane_now_ms(lane) + RETRIAL_PERIOD_MS;
    }
    if (suspects->on_trial || accused) {
        suspects->doublings = committed ? MIN(suspects->doublings + 1, MOST_DOUBLINGS) : 0;
    }
}
