/* Decides which record of a lane runs next. It does no I/O and reads no clock: the caller reports
 * the time and what happened, and asks what to do.
 *
 * Only the first task of a key ever leaves TASK_QUEUED, and it stays first until it is finished.
 * Order within a lane, one call per key and one unacknowledged forward per key follow from that.
 *
 * Leaving records unread cannot bound what those in the buffer emit. So unwritten emits have a
 * limit of their own, shared like the buffer, and a partition that has had its share starts only
 * the call that it cannot do without. */
#ifndef WEIR_CORE_SCHEDULER_H
#define WEIR_CORE_SCHEDULER_H

#include "core/breaker.h"
#include "core/buffer.h"
#include "core/keys.h"
#include "core/progress.h"
#include "core/rate_limit.h"
#include "core/task.h"
#include "core/timers.h"

struct partition {
    struct scheduler *scheduler;
    struct list link;
    struct list turn; /* in the scheduler's turns while it is open and has ready tasks */
    bool open;        /* its tasks may start */
    bool by_pattern;  /* its topic was matched, not named */

    struct progress progress;
    struct keys keys;
    struct load load;
    struct load held_load; /* the part that belongs to held keys */
    struct load emitted;   /* the part that is emits */
    int64_t held_keys;

    /* Its tasks by state. */
    struct list held, ready, running;
    struct list forwarding;
    int64_t outbound;
};

struct scheduler_settings {
    enum ordering ordering;
    struct load buffer;
    int64_t workers;
    int64_t rate;
    int64_t breaker;
};

struct scheduler {
    int64_t now_ms;
    enum ordering ordering;
    struct buffer buffer;
    struct buffer emitted;
    struct breaker breaker;
    struct rate_limit rate_limit;
    struct timers timers;
    struct list partitions;
    struct list turns;
    struct list outbox;
    int64_t running, at_gate; /* the first includes the second */
    struct load staged;
    size_t give_back_size; /* of a commit's metadata in at-most-once mode; otherwise 0 */
};

void scheduler_init(struct scheduler *scheduler, const struct scheduler_settings *settings);
/* Takes a new number of workers, rate and breaker limit. */
void scheduler_retune(struct scheduler *scheduler, const struct scheduler_settings *settings);
/* After every partition has been removed. */
void scheduler_free(struct scheduler *scheduler);

/* Sets the time for all that follows, and wakes the tasks that are due. */
void scheduler_tick(struct scheduler *scheduler, int64_t now_ms);
/* When time alone will next give it something to do, or NEVER. */
int64_t scheduler_next_ms(const struct scheduler *scheduler);

/* A partition starts closed. Removing one, which needs its calls to have ended, frees its tasks
 * without finishing them. */
void scheduler_add_partition(struct scheduler *scheduler, struct partition *partition);
void scheduler_remove_partition(struct partition *partition);
void partition_set_open(struct partition *partition, bool open);
bool partition_has_room(const struct partition *partition);
/* No call is running and no forward is on its way. */
bool partition_is_quiet(const struct partition *partition);

/* Takes over the task of the record that the partition's progress has just read. */
void scheduler_add(struct partition *partition, struct task *task);

/* Each returns a task that the caller must now run or write, or NULL. */
struct task *scheduler_next_call(struct scheduler *scheduler);
struct task *scheduler_next_forward(struct scheduler *scheduler);

/* For a task that has been picked to run. */
void task_set_at_gate(struct task *task, bool at_gate);

/* What becomes of the first task of a key. It is finished and freed; */
void task_finish(struct task *task);
/* or runs, or is forwarded, once the wait is over. */
void task_run_after(struct task *task, int64_t wait_ms);
void task_forward_after(struct task *task, enum destination destination, int64_t wait_ms);
/* or lets its key go on, but stays unfinished. */
void task_stage(struct task *task, enum destination destination);

/* Replaces them with a copy, which counts toward the buffer and the limit on emits. */
void task_set_emits(struct task *task, struct bytes emits);

/* A key may be held only while its first task, if any, is being forwarded or already held. */
void key_hold(struct partition *partition, struct key *key);
/* This may free the key. */
void key_release(struct partition *partition, struct key *key);

static inline struct partition *partition_by_link(const struct list *link) {
    return CONTAINER_OF(link, struct partition, link);
}

#endif
