/* One worker's handling of the slots that it has taken off the ring: it calls the handler and
 * writes each result. Only on that worker's thread, once it has started. */
#ifndef WEIR_HOST_WORKER_H
#define WEIR_HOST_WORKER_H

#include "host/transaction.h"
#include "ipc/protocol.h"
#include "ipc/shared.h"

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

void worker_init(struct worker *worker, struct host_context *host);
void worker_free(struct worker *worker);

/* Runs the first `count` slots of `taken`, except those that were withdrawn. With a database, the
 * transaction has been acquired. */
void worker_run(struct worker *worker, size_t count);
/* Has the parent collect the results that have been written. */
void worker_wake_parent(const struct worker *worker);

#endif
