/* Waking a thread costs more than several quick calls. So while calls are quick, a worker keeps a
 * *handful* of jobs to itself: it wakes no other worker for them, and rings the bell only after the
 * last. One of them may turn out slow. The parent hears that as a lull, and ends the arrangement.
 *
 * This is the parent's side, which sets the size. Poll thread only. */
#ifndef WEIR_POOL_WAKE_BATCH_H
#define WEIR_POOL_WAKE_BATCH_H

#include <ev.h>

#include "ipc/shared.h"

struct handful {
    struct ev_loop *loop;
    struct shared *shared;
    double call_ns; /* a long average */
    ev_timer lull;  /* runs whenever workers may be keeping a job or a result to themselves */
    /* Results may have come without the bell. It may free this. */
    void (*collect)(struct handful *handful);
};

void handful_init(struct handful *handful, struct ev_loop *loop, struct shared *shared,
                  void (*collect)(struct handful *handful));

/* Until it has seen a few thousand quick calls, a handful is no job at all. */
void handful_note_call(struct handful *handful, int64_t took_us);
void handful_note_bell(struct handful *handful);

/* Before jobs are published. */
void handful_offer(struct handful *handful);
/* When the host has no jobs left, or is gone. */
void handful_rest(struct handful *handful);

#endif
