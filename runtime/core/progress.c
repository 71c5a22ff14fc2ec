#include "core/progress.h"

#include <string.h>

#include "base/util.h"

/* A log that is expiring or growing may never make the same offer twice. */
#define MOST_DOUBTS 8

void progress_init(struct progress *progress) {
    *progress = (struct progress){
        .position = -1, .leader_epoch = -1, .log_epoch = -1, .inherited = NO_CHECKPOINT};
    list_init(&progress->unfinished);
    list_init(&progress->detached);
}

void progress_free(struct progress *progress) {
    checkpoint_clear(&progress->inherited);
}

void progress_start(struct progress *progress, struct checkpoint *from) {
    progress->position = from->offset;
    progress->leader_epoch = from->leader_epoch;
    progress->log_epoch = from->log_epoch;
    progress->inherited = *from;
    *from = NO_CHECKPOINT;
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
    if (offset <= 0) {
        progress->log_epoch = -1; /* it may be another topic's */
    }
    LIST_EACH (link, &progress->unfinished) {
        if (task_by_offset(link)->offset >= offset) {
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
    return !checkpoint_has_finished(&progress->inherited, offset);
}

struct task *progress_oldest(const struct progress *progress) {
    return list_is_empty(&progress->unfinished) ? NULL : task_by_offset(progress->unfinished.next);
}

int64_t progress_watermark(const struct progress *progress) {
    const struct task *oldest = progress_oldest(progress);
    return oldest != NULL ? oldest->offset : progress->position;
}

/* What earlier owners knew about offsets not read yet must outlive this owner too. */
static void pass_on_inherited(const struct progress *progress, struct checkpoint *checkpoint) {
    const struct checkpoint *inherited = &progress->inherited;
    for (size_t i = 0; i < inherited->finished_count; i++) {
        struct range range = inherited->finished[i];
        range.start = MAX(range.start, progress->position);
        checkpoint_add_range(checkpoint, range);
    }
    for (size_t i = 0; i < inherited->note_count; i++) {
        if (inherited->notes[i].offset >= progress->position) {
            checkpoint_add_note(checkpoint, inherited->notes[i]);
        }
    }
}

struct checkpoint progress_checkpoint(const struct progress *progress, int64_t now_ms) {
    const struct list *unfinished = &progress->unfinished;
    struct checkpoint checkpoint = {
        .offset = progress_watermark(progress),
        .leader_epoch = progress->leader_epoch,
        .cluster = progress->inherited.cluster,
        .log_epoch = progress->log_epoch,
    };
    memcpy(checkpoint.topic_id, progress->inherited.topic_id, sizeof checkpoint.topic_id);

    int64_t finished_from = checkpoint.offset;
    LIST_EACH (link, unfinished) {
        const struct task *task = task_by_offset(link);
        if (link == unfinished->next) {
            checkpoint.leader_epoch = task->leader_epoch;
        }
        checkpoint_add_range(&checkpoint, (struct range){finished_from, task->offset});
        finished_from = task->offset + 1;
        if (task->retried_in_place) {
            int64_t wait_ms = MAX(0, task->due_ms - now_ms);
            checkpoint_add_note(&checkpoint,
                                (struct attempt_note){task->offset, wait_ms, task->attempts});
        }
    }
    checkpoint_add_range(&checkpoint, (struct range){finished_from, progress->position});
    pass_on_inherited(progress, &checkpoint);
    return checkpoint;
}

struct checkpoint progress_staged_checkpoint(const struct progress *progress, int64_t now_ms) {
    struct checkpoint checkpoint = progress_checkpoint(progress, now_ms);
    checkpoint.finished_count = 0;
    checkpoint.offset = progress->position;
    checkpoint.leader_epoch = progress->leader_epoch;
    LIST_EACH (link, &progress->unfinished) {
        const struct task *task = task_by_offset(link);
        if (task->state != TASK_STAGED || task->due_ms > now_ms) {
            checkpoint.offset = task->offset;
            checkpoint.leader_epoch = task->leader_epoch;
            break;
        }
    }
    checkpoint_advance(&checkpoint, checkpoint.offset);
    return checkpoint;
}
