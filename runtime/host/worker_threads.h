/* The threads of a host that run the handler. A process has one set, for its whole life. */
#ifndef WEIR_HOST_WORKER_THREADS_H
#define WEIR_HOST_WORKER_THREADS_H

#include "host/worker.h"

/* Returns once every worker has opened, or the first has failed, with its verdict. */
weir_verdict worker_threads_start(struct host_context *host, int64_t open_due_ms,
                                  struct error *error);
/* Returns once the running calls and the close hooks have. */
void worker_threads_stop(int64_t close_due_ms);

/* Starts the thread that makes cancel descriptors readable and cancels queries, if it is not
 * running yet. */
void worker_threads_relay_cancels(void);

#endif
