/* The threads of a host that run the handler. A process has one set, for its whole life. */
#ifndef WEIR_HOST_WORKER_THREADS_H
#define WEIR_HOST_WORKER_THREADS_H

#include "host/call.h"
#include "host/transaction.h"
#include "ipc/protocol.h"
#include "ipc/shared.h"

/* Returns once every worker has opened, or the first has failed, with what plugin_open returned.
 * The arguments must last; `database` is NULL without Postgres. */
weir_verdict worker_threads_start(const weir_plugin *plugin, struct shared *shared,
                                  const struct host_setup *setup, struct database *database,
                                  const struct call_services *services, int64_t open_due_ms,
                                  struct error *error);
/* Returns once the running calls and the close hooks have. */
void worker_threads_stop(int64_t close_due_ms);

/* Starts the thread that makes cancel descriptors readable and cancels queries, if it is not
 * running yet. */
void worker_threads_relay_cancels(void);

#endif
