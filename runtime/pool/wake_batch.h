/* Waking a thread costs more than several quick calls. So while calls are quick, a worker runs a
 * *wake batch* of jobs by itself: it wakes no other worker for them, and wakes the parent only
 * after the last. If one of them is slow, the parent's silence timer fires and sets the size to 0.
 *
 * This is the parent's side, which sets the size. Poll thread only. */
#ifndef WEIR_POOL_WAKE_BATCH_H
#define WEIR_POOL_WAKE_BATCH_H

#include <ev.h>

#include "ipc/shared.h"

struct wake_batch {
    struct ev_loop *loop;
    struct shared *shared;
    double call_ns;   /* a long average */
    ev_timer silence; /* runs whenever workers may be keeping a job or a result to themselves */
    /* Results may have come without a wake-up. It may free the wake batch. */
    void (*collect)(struct wake_batch *wake_batch);
};

void wake_batch_init(struct wake_batch *wake_batch, struct ev_loop *loop, struct shared *shared,
                     void (*collect)(struct wake_batch *wake_batch));

/* Until it has seen a few thousand quick calls, the size is 0. */
void wake_batch_note_call(struct wake_batch *wake_batch, int64_t took_us);
void wake_batch_note_wakeup(struct wake_batch *wake_batch);

/* Before jobs are published. */
void wake_batch_publish(struct wake_batch *wake_batch);
/* When the host has no jobs left, or is gone. */
void wake_batch_idle(struct wake_batch *wake_batch);

#endif
