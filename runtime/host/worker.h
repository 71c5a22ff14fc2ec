/* A worker's turn: from taking slots off the ring to reporting on each. */
#ifndef WEIR_HOST_WORKER_H
#define WEIR_HOST_WORKER_H

#include "host/transaction.h"
#include "ipc/protocol.h"
#include "ipc/shared.h"

/* A worker keeps one for all its turns. */
struct turn {
    const weir_plugin *plugin;
    const struct host_setup *setup;
    struct shared *shared;
    weir_call call;
    void *state;

    uint32_t *taken;    /* for the worker to fill in, with up to a batch of slots */
    struct seat *seats; /* where each part of the batch came from */
    struct batch batch;
    struct transaction transaction; /* unused without a database */
    int64_t started_us, ended_us;
};

/* `database` is NULL without Postgres. */
void turn_init(struct turn *turn, const weir_plugin *plugin, const struct host_setup *setup,
               struct shared *shared, struct database *database,
               const struct call_services *services);
void turn_free(struct turn *turn);

/* Runs the first `count` slots of `taken`, except those that were withdrawn. With a database, the
 * transaction has been acquired. */
void turn_run(struct turn *turn, size_t count);
/* Rings the bell, so that the parent collects what has been reported. */
void turn_announce(const struct turn *turn);

#endif
