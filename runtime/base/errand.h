/* Work that must wait for the network, done on another thread so that the loop never does.
 *
 * Whatever `work` touches is its alone from errand_start until `done` is called on the loop. An
 * errand cannot be interrupted: a process that ends while one is out must not free its data. */
#ifndef WEIR_BASE_ERRAND_H
#define WEIR_BASE_ERRAND_H

#include <ev.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef void errand_fn(void *context);

struct errand {
    bool is_out;
    bool has_worked; /* under errand.c's lock */
    struct ev_loop *loop;
    ev_async back;
    errand_fn *work, *done;
    void *context;
};

void errand_start(struct errand *errand, struct ev_loop *loop, errand_fn *work, errand_fn *done,
                  void *context);
/* For a loop that has ended. Blocks until the work is over, and never calls `done`. Returns false
 * if the errand is still out after that long. */
bool errand_await(struct errand *errand, int64_t within_ms);

#endif
