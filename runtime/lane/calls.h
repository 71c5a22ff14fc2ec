/* Takes tasks from the scheduler to the pool, and their outcomes to the router.
 *
 * On the way a task may have to wait at a gate: for Redis to grant its identity, or in at-most-once
 * mode for a commit past its offset. To the scheduler it is running by then, but it has no ticket.
 * Tasks at the gate take up room in the pool, so nothing is claimed or committed long before it
 * runs. */
#ifndef WEIR_LANE_CALLS_H
#define WEIR_LANE_CALLS_H

#include "core/scheduler.h"
#include "lane/id_watch.h"
#include "pool/pool.h"

struct lane;
struct claim;

struct calls {
    struct redis *redis; /* or NULL */
    int64_t at_gate;
    bool unflushed;
    enum breaker_state breaker_seen;
    struct id_watch ids;
};

void calls_open(struct lane *lane);
/* The dedup store has heard of every call that has ended. */
bool calls_are_settled(const struct lane *lane);
void calls_close(struct lane *lane);

/* Gives a new task its identity, if there is a dedup store. */
void calls_identify(struct lane *lane, struct task *task);
void calls_dispatch(struct lane *lane);
/* A commit of the claim has been acknowledged. */
void calls_note_commit(struct claim *claim);
void calls_note_end(struct lane *lane, struct task *task, const struct call_end *end);
/* Logs what has become of the breaker, and acts on it. */
void calls_follow_breaker(struct lane *lane, const char *last_error);

/* Gives up the task's hold on its identity, if it has one. `done` marks it, so that copies are
 * skipped. */
void calls_end_lease(struct task *task, bool done);

/* These take back calls that have not started. */
void calls_withdraw_one(struct lane *lane, struct task *task);
void calls_withdraw(struct lane *lane, const struct partition *partition);
void calls_withdraw_all(struct lane *lane);
/* For a closed partition whose calls have been withdrawn. */
void calls_cancel(const struct partition *partition, enum cancel_reason reason, int64_t within_ms);

#endif
