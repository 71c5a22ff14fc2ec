#include "pool/wake_batch.h"

/* A handful is as many calls as take this long. */
#define HANDFUL_NS 100000
#define SLOW_NS (10 * HANDFUL_NS)
/* What a worker spends on a job outside the call. */
#define TURN_NS 100
#define LULL_S 0.001
#define AVERAGE_OVER 1024
#define LONGEST_CALL_US 1000000

/* A worker reports and then reads the size; this does the reverse, so no result goes unseen. */
static void on_lull(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    struct handful *handful = CONTAINER_OF(watcher, struct handful, lull);
    ev_timer_stop(loop, watcher);
    /* Calls that hang would never reach the average. */
    handful->call_ns = MIN(2 * handful->call_ns, SLOW_NS);
    handful->shared->ring->handful = 0;
    shared_wake_worker(handful->shared);
    handful->collect(handful);
}

void handful_init(struct handful *handful, struct ev_loop *loop, struct shared *shared,
                  void (*collect)(struct handful *handful)) {
    *handful =
        (struct handful){.loop = loop, .shared = shared, .call_ns = SLOW_NS, .collect = collect};
    ev_timer_init(&handful->lull, on_lull, 0, LULL_S);
    ev_set_priority(&handful->lull, EV_MINPRI); /* after a bell that this thread was slow to hear */
}

void handful_note_call(struct handful *handful, int64_t took_us) {
    double took_ns = (double)MIN(took_us, LONGEST_CALL_US) * 1000;
    handful->call_ns += (took_ns + TURN_NS - handful->call_ns) / AVERAGE_OVER;
}

void handful_note_bell(struct handful *handful) {
    if (ev_is_active(&handful->lull)) {
        ev_timer_again(handful->loop, &handful->lull);
    }
}

void handful_offer(struct handful *handful) {
    uint32_t size = (uint32_t)(HANDFUL_NS / handful->call_ns);
    atomic_store_explicit(&handful->shared->ring->handful, size, memory_order_relaxed);
    if (size > 0 && !ev_is_active(&handful->lull)) {
        ev_timer_again(handful->loop, &handful->lull);
    }
}

void handful_rest(struct handful *handful) {
    ev_timer_stop(handful->loop, &handful->lull);
}
