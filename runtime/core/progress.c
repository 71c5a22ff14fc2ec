#include "core/progress.h"

#include <stdlib.h>

#include "core/route.h"

/* A log that is expiring or growing may never make the same offer twice. */
#define MOST_DOUBTS 8

void progress_init(struct progress *progress) {
    *progress = (struct progress){
        .position = -1, .leader_epoch = -1, .log_epoch = -1, .inherited = NO_CHECKPOINT};
    list_init(&progress->unfinished);
    list_init(&progress->detached);
    shares_init(&progress->shares);
}

void progress_free(struct progress *progress) {
    stubs_free(&progress->stubs);
    shares_free(&progress->shares);
    checkpoint_clear(&progress->inherited);
}

void progress_start(struct progress *progress, struct checkpoint *from) {
    progress->position = from->offset;
    progress->leader_epoch = from->leader_epoch;
    progress->log_epoch = from->log_epoch;
    progress->inherited = *from;
    *from = NO_CHECKPOINT;
    progress_set_lag_rules(progress, progress->lag_rules);
}

void progress_set_lag_rules(struct progress *progress, uint32_t rules) {
    progress->lag_rules = rules;
    progress->unsorted_to = progress->position;
    if (rules == 0 || progress->inherited.lag_rules != rules) {
        checkpoint_drop_lags(&progress->inherited);
    }
}

/* Epochs never fall along a log, so an entry of a known epoch vouches for all before it. A newer
 * one is believed when it is offered twice. So is a first offer below the position, which is how a
 * reader answers a position beyond the log, unless that might be a new topic's log. */
bool progress_doubts(struct progress *progress, int64_t offset, int32_t leader_epoch) {
    bool suspect =
        leader_epoch > progress->log_epoch || (offset < progress->position && !progress->has_read &&
                                               progress->inherited.topic_id[0] != '\0');
    bool can_tell =
        progress->position >= 0 &&
        (offset > progress->position || (progress->log_epoch >= 0 && progress->position > 0));
    if (suspect && can_tell && (progress->doubts == 0 || offset != progress->doubted) &&
        progress->doubts < MOST_DOUBTS) {
        progress->doubts++;
        progress->doubted = offset;
        return true;
    }
    progress->doubts = 0;
    progress->has_read = true;
    return false;
}

bool progress_outdates_inherited(const struct progress *progress, int64_t offset,
                                 int32_t leader_epoch) {
    return leader_epoch > progress->log_epoch && progress->log_epoch >= 0 &&
           checkpoint_reaches(&progress->inherited, offset);
}

static void note_epoch(struct progress *progress, int64_t offset, int32_t leader_epoch) {
    if (progress_outdates_inherited(progress, offset, leader_epoch)) {
        checkpoint_clear(&progress->inherited);
    }
    if (progress->log_epoch < 0 || leader_epoch < 0 ||
        !checkpoint_reaches(&progress->inherited, offset)) {
        progress->log_epoch = leader_epoch;
    }
}

static void rewind_to(struct progress *progress, int64_t offset) {
    checkpoint_clear(&progress->inherited);
    progress->inherited.offset = -1;
    progress->last_inserted = NULL;
    progress->finished_to = MIN(progress->finished_to, offset);
    progress->overtaken_to = MIN(progress->overtaken_to, offset);
    bool has_cut_stubs = stubs_cut(&progress->stubs, offset) > 0;
    if (offset <= 0) {
        progress->log_epoch = -1; /* it may be another topic's */
    }
    LIST_EACH (link, &progress->unfinished) {
        struct task *task = task_by_offset(link);
        if (task->offset >= offset) {
            task->is_detached = true;
            task->follows_cut_stubs = has_cut_stubs && task->is_arriving;
            list_move_to_end(&progress->detached, link);
        }
    }
}

void progress_seek(struct progress *progress, int64_t offset) {
    if (offset < progress->position) {
        rewind_to(progress, offset);
    }
    if (offset != progress->position) {
        /* An epoch that is too old for its offset looks like truncation to the next owner. */
        progress->leader_epoch = -1;
    }
    progress->position = offset;
}

bool progress_read(struct progress *progress, int64_t offset, int32_t leader_epoch) {
    progress_seek(progress, offset);
    if (leader_epoch != progress->log_epoch) {
        note_epoch(progress, offset, leader_epoch);
    }
    progress->position = offset + 1;
    progress->leader_epoch = leader_epoch;
    bool is_finished = checkpoint_has_finished(&progress->inherited, offset);
    if (is_finished) {
        progress->unsorted_to = progress->overtaken_to = offset + 1;
    }
    return !is_finished;
}

int64_t progress_started_to(const struct progress *progress) {
    const struct checkpoint *inherited = &progress->inherited;
    int64_t end = MAX(progress->finished_to, progress_watermark(progress));
    if (inherited->finished_count > 0) {
        end = MAX(end, inherited->finished[inherited->finished_count - 1].end);
    }
    if (inherited->note_count > 0) {
        end = MAX(end, inherited->notes[inherited->note_count - 1].offset + 1);
    }
    LIST_EACH (link, &progress->unfinished) {
        const struct task *task = task_by_offset(link);
        if (task->started || task->attempts > 0 || task->destination != TO_NOWHERE ||
            task_is_dispatched(task->state)) {
            end = MAX(end, task->offset + 1);
        }
    }
    STUBS_EACH (stub, &progress->stubs) {
        end = stub->attempts > 0 || stub->was_unavailable ? MAX(end, stub->offset + 1) : end;
    }
    return MAX(end, 0);
}

struct task *progress_oldest(const struct progress *progress) {
    return list_is_empty(&progress->unfinished) ? NULL : task_by_offset(progress->unfinished.next);
}

int64_t progress_watermark(const struct progress *progress) {
    const struct task *oldest = progress_oldest(progress);
    int64_t offset = oldest != NULL ? oldest->offset : progress->position;
    return progress->stubs.count > 0
               ? MIN(offset, progress->stubs.items[progress->stubs.start].offset)
               : offset;
}

/* They come back in runs of rising offsets, so the search goes on from the last. */
void progress_insert(struct progress *progress, struct task *task) {
    const struct task *last = progress->last_inserted;
    struct list *next = last != NULL && last->offset < task->offset ? last->by_offset.next
                                                                    : progress->unfinished.next;
    while (next != &progress->unfinished && task_by_offset(next)->offset < task->offset) {
        next = next->next;
    }
    list_append(next, &task->by_offset);
    progress->last_inserted = task;
}

void progress_remove(struct progress *progress, struct task *task) {
    progress->last_inserted = progress->last_inserted != task ? progress->last_inserted : NULL;
    list_remove(&task->by_offset);
}

void progress_note_finished(struct progress *progress, const struct task *task, bool is_in_turn) {
    share_note_finished(task->share, task->offset);
    progress->finished_to = MAX(progress->finished_to, task->is_detached ? 0 : task->offset + 1);
    if (!task->knows_share) {
        progress->unsorted_to = MAX(progress->unsorted_to, task->offset + 1);
    }
    if (!is_in_turn && !task->is_detached) {
        progress->overtaken_to = MAX(progress->overtaken_to, task->offset + 1);
    }
}

static int64_t inherited_lag_of(const struct progress *progress, const struct flow *flow) {
    return MIN(checkpoint_lag_of(&progress->inherited, flow->id),
               checkpoint_lag_of(&progress->inherited, flow->route->own.id));
}

bool progress_inherits_finish(const struct progress *progress, const struct task *task) {
    const struct checkpoint *inherited = &progress->inherited;
    return checkpoint_in_range(inherited, task->offset) &&
           task->offset < inherited_lag_of(progress, task->share->flow) &&
           (!task->order.is_ordered ||
            task->offset < checkpoint_lag_of(inherited, task->order.hash));
}

int64_t progress_sorted_to(const struct progress *progress) {
    int64_t offset = progress->position;
    for (const struct list *link = progress->unfinished.previous;
         link != &progress->unfinished && task_by_offset(link)->is_arriving;
         link = link->previous) {
        offset = task_by_offset(link)->offset;
    }
    return offset;
}

/* A lag that covered a finished record would have it run again after later ones of its key. So it
 * starts above the inherited ranges that are still to be sorted, unless it was inherited too. */
static int64_t above_inherited(const struct progress *progress, int64_t from, int64_t inherited) {
    size_t count = progress->inherited.finished_count;
    int64_t end = count > 0 ? progress->inherited.finished[count - 1].end : 0;
    return end > progress_sorted_to(progress) ? MAX(from, MIN(end, inherited)) : from;
}

int64_t progress_lag_from(const struct progress *progress, const struct share *share) {
    return above_inherited(progress, MAX(share->finished_to, progress->unsorted_to),
                           inherited_lag_of(progress, share->flow));
}

int64_t progress_key_lag_from(const struct progress *progress, uint64_t hash) {
    return above_inherited(progress, progress->overtaken_to,
                           checkpoint_lag_of(&progress->inherited, hash));
}
