/* How far a partition has got.
 *
 * Only unfinished records are kept, as tasks and stubs in offset order. The first is the watermark,
 * and whatever lies between them below the read position is finished, be it a record or a hole in
 * the log. */
#ifndef WEIR_CORE_PROGRESS_H
#define WEIR_CORE_PROGRESS_H

#include "core/checkpoint.h"
#include "core/stubs.h"

struct progress {
    struct list unfinished;
    struct list detached; /* unfinished tasks whose offsets the log no longer has */
    int64_t position;     /* the next offset to read; -1 until known */
    int32_t leader_epoch; /* of the record just before the position, or -1 */
    int32_t log_epoch;    /* as in a checkpoint */
    struct checkpoint inherited;

    struct stubs stubs;
    struct shares shares;
    uint32_t lag_rules;   /* as in a checkpoint; 0 if it can have no lags */
    int64_t unsorted_to;  /* below it are finished records that no share has heard of */
    int64_t overtaken_to; /* below it a finished record may follow an unfinished one of its key */
    bool has_no_lags;     /* the retry lane's, whose commits the main lane reads by offset alone */
    const struct task *last_inserted;
    int64_t finished_to; /* this owner has finished nothing from here on that it had to run */

    /* For `weir retry --now`, by the wall clock: every retry that was written before the first has
     * been read, and the second is the last order that is no later than that. */
    int64_t read_to_ms, order_ms;

    bool has_read;   /* an offer has been believed */
    int doubts;      /* since the last such offer */
    int64_t doubted; /* the offset of the latest */
};

/* Declares `task` and visits the detached tasks and then the others, which is the order of reading.
 * The body must finish none. */
#define TASKS_EACH(task, progress)                                                                 \
    for (struct task *task = progress_next_task(progress, &(progress)->detached); task != NULL;    \
         task = progress_next_task(progress, &task->by_offset))

static inline struct task *progress_next_task(const struct progress *progress,
                                              const struct list *after) {
    const struct list *link =
        after->next == &progress->detached ? progress->unfinished.next : after->next;
    return link != &progress->unfinished ? task_by_offset(link) : NULL;
}

void progress_init(struct progress *progress);
void progress_free(struct progress *progress);
/* Takes over the checkpoint. */
void progress_start(struct progress *progress, struct checkpoint *from);

void progress_set_lag_rules(struct progress *progress, uint32_t rules);

/* The reader offers a record at `offset`, or says that the log ends there. `leader_epoch` is that
 * of the record, or of the last entry before the end, or INT32_MAX if the reader cannot tell.
 * Returns whether the offer might hide a truncation. If so it must be dropped, and the log read
 * again from the position or, if that is lower, from the offset at which `log_epoch` ends. */
bool progress_doubts(struct progress *progress, int64_t offset, int32_t leader_epoch);
/* Whether that record is newer than what an earlier owner knew of its offset or later ones. */
bool progress_outdates_inherited(const struct progress *progress, int64_t offset,
                                 int32_t leader_epoch);

/* The log goes on at `offset`. Below the position, that means it was truncated or replaced: all
 * that was known from there up is void, and tasks from there run on but hold no watermark. */
void progress_seek(struct progress *progress, int64_t offset);
/* Moves past a record. Returns false if an earlier owner has finished it. */
bool progress_read(struct progress *progress, int64_t offset, int32_t leader_epoch);

/* Whether an earlier owner has finished a task whose key and flow are known. */
bool progress_inherits_finish(const struct progress *progress, const struct task *task);
/* The inherited lags have been applied to every record below it. */
int64_t progress_sorted_to(const struct progress *progress);
/* From there on none of the share's records is finished, by this owner or an earlier one. */
int64_t progress_lag_from(const struct progress *progress, const struct share *share);
/* The same holds for a key, from its first unfinished record that is no lower than this. */
int64_t progress_key_lag_from(const struct progress *progress, uint64_t hash);

/* Puts a task that was a stub in its place. */
void progress_insert(struct progress *progress, struct task *task);
void progress_remove(struct progress *progress, struct task *task);
/* `is_in_turn` is false if an earlier record of its key may be unfinished. */
void progress_note_finished(struct progress *progress, const struct task *task, bool is_in_turn);

/* No record from this offset on has started, under this owner or an earlier one. */
int64_t progress_started_to(const struct progress *progress);

/* The task that holds the watermark unless a stub does, or NULL. */
struct task *progress_oldest(const struct progress *progress);
int64_t progress_watermark(const struct progress *progress);

#endif
