#include "pool/wake_batch.h"

/* A wake batch is as many calls as take this long. */
#define WAKE_BATCH_NS 100000
#define SLOW_NS (10 * WAKE_BATCH_NS)
/* What a worker spends on a job outside the call. */
#define OVERHEAD_NS 100
#define SILENCE_S 0.001
#define AVERAGE_OVER 1024
#define LONGEST_CALL_US 1000000

/* A worker reports and then reads the size; this does the reverse, so no result goes unseen. */
static void on_silence(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    struct wake_batch *wake_batch = CONTAINER_OF(watcher, struct wake_batch, silence);
    ev_timer_stop(loop, watcher);
    /* Calls that hang would never reach the average. */
    wake_batch->call_ns = MIN(2 * wake_batch->call_ns, SLOW_NS);
    wake_batch->shared->ring->wake_batch = 0;
    shared_wake_worker(wake_batch->shared);
    wake_batch->collect(wake_batch);
}

void wake_batch_init(struct wake_batch *wake_batch, struct ev_loop *loop, struct shared *shared,
                     void (*collect)(struct wake_batch *wake_batch)) {
    *wake_batch =
        (struct wake_batch){.loop = loop, .shared = shared, .call_ns = SLOW_NS, .collect = collect};
    ev_timer_init(&wake_batch->silence, on_silence, 0, SILENCE_S);
    ev_set_priority(&wake_batch->silence, EV_MINPRI); /* after any wake-up that is pending too */
}

void wake_batch_note_call(struct wake_batch *wake_batch, int64_t took_us) {
    double took_ns = (double)MIN(took_us, LONGEST_CALL_US) * 1000;
    wake_batch->call_ns += (took_ns + OVERHEAD_NS - wake_batch->call_ns) / AVERAGE_OVER;
}

void wake_batch_note_wakeup(struct wake_batch *wake_batch) {
    if (ev_is_active(&wake_batch->silence)) {
        ev_timer_again(wake_batch->loop, &wake_batch->silence);
    }
}

void wake_batch_publish(struct wake_batch *wake_batch) {
    uint32_t size = (uint32_t)(WAKE_BATCH_NS / wake_batch->call_ns);
    atomic_store_explicit(&wake_batch->shared->ring->wake_batch, size, memory_order_relaxed);
    if (size > 0 && !ev_is_active(&wake_batch->silence)) {
        ev_timer_again(wake_batch->loop, &wake_batch->silence);
    }
}

void wake_batch_idle(struct wake_batch *wake_batch) {
    ev_timer_stop(wake_batch->loop, &wake_batch->silence);
}
