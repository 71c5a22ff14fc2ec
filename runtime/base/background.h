/* A background job: work that must wait for the network, done on another thread so that the loop
 * never waits.
 *
 * The data that `work` uses is owned by the job from background_start until `done` is called on the
 * loop. A job cannot be interrupted: a process that ends while one is under way must not free its
 * data. */
#ifndef WEIR_BASE_BACKGROUND_H
#define WEIR_BASE_BACKGROUND_H

#include <ev.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef void background_fn(void *context);

struct background {
    bool is_busy;
    bool has_worked; /* under background.c's lock */
    struct ev_loop *loop;
    ev_async back;
    background_fn *work, *done;
    void *context;
};

/* `done` may be NULL. */
void background_start(struct background *background, struct ev_loop *loop, background_fn *work,
                      background_fn *done, void *context);
/* For a loop that has ended. Blocks until the work is over, and never calls `done`. Returns false
 * if it is still under way after that long. */
bool background_await(struct background *background, int64_t within_ms);

#endif
