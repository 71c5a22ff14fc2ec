/* Prunes the group's dedup rows, and its keys of weir.first_time, once they are older than `[dedup]
 * keep` and their records cannot be read again. It drives itself from the poll thread's loop, and
 * talks to Postgres and Kafka from a background job. Any number of instances may run one. */
#ifndef WEIR_SERVER_PRUNER_H
#define WEIR_SERVER_PRUNER_H

#include <ev.h>

#include "config/config.h"

struct pruner;

/* The config must outlast it. NULL unless `[postgres] url` is set. */
struct pruner *pruner_start(struct ev_loop *loop, const struct config *config);
/* Whether its background job is running. */
bool pruner_is_busy(const struct pruner *pruner);

/* Takes NULL too, and never blocks. The pruner frees itself, so forget the pointer: at once if it
 * is idle, or else when its background job ends. The result says whether that has
 * already happened. If not, the process may still exit, but must not destroy the loop. */
bool pruner_stop(struct pruner *pruner);

#endif
