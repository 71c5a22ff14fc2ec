/* Work that must wait for the network, done on a thread of its own so that the loop never does.
 *
 * Whatever `work` touches is its alone from errand_start until `done` is called on the loop. An
 * errand cannot be interrupted: a process that ends while one is out must not free its data. */
#ifndef WEIR_BASE_ERRAND_H
#define WEIR_BASE_ERRAND_H

#include <ev.h>
#include <pthread.h>
#include <stdbool.h>

typedef void errand_fn(void *context);

struct errand {
    bool is_out;
    struct ev_loop *loop;
    ev_async back;
    pthread_t thread;
    errand_fn *work, *done;
    void *context;
};

void errand_start(struct errand *errand, struct ev_loop *loop, errand_fn *work, errand_fn *done,
                  void *context);

/* Ends the process, with the remedy, if the system refuses. */
pthread_t thread_start(void *(*function)(void *), void *argument);

#endif
