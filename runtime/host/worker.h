/* The threads of a host that run the handler. */
#ifndef WEIR_HOST_WORKER_H
#define WEIR_HOST_WORKER_H

#include "host/transaction.h"
#include "ipc/protocol.h"

/* What all the threads of a host share. It lasts until the process ends. */
struct host_context {
    struct host_setup setup;
    struct shared shared;
    weir_plugin plugin;
    struct call_services services;
    struct database database; /* its table is NULL without Postgres */
};

struct worker {
    pthread_t thread;
    const struct host_context *host;
    struct shared *shared;
    weir_call call;
    void *state;

    uint32_t *taken;             /* up to a batch of slots, from the ring */
    struct item_source *sources; /* where each item of the batch came from */
    struct batch batch;
    struct call_transaction transaction; /* unused without a database */
    int64_t started_us, ended_us;
};

/* worker.c: only on the worker's own thread, once that has started. */

/* What it allocates lasts until the process ends. */
void worker_init(struct worker *worker, struct host_context *host);
/* Runs the first `count` slots of `taken`, except those that were withdrawn. With a database, the
 * transaction has been acquired. */
void worker_run(struct worker *worker, size_t count);
/* Has the parent collect the results that have been written. */
void worker_wake_parent(const struct worker *worker);

/* worker_threads.c: a process has one set of workers, for its whole life. */

/* Returns once every worker has opened, or the first has failed, with its verdict. */
weir_verdict worker_threads_start(struct host_context *host, int64_t open_due_ms,
                                  struct error *error);
/* Returns once the running calls and the close hooks have. */
void worker_threads_stop(int64_t close_due_ms);

/* Starts the thread that makes cancel descriptors readable and cancels queries, if it is not
 * running yet. */
void worker_threads_relay_cancels(void);

#endif
