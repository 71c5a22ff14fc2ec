/* The pruner's work on the keys of weir.first_time. It logs its own failures. */
#ifndef WEIR_SERVER_KEY_SWEEP_H
#define WEIR_SERVER_KEY_SWEEP_H

#include "server/unread_offsets.h"

/* What one pass leaves for the next. It starts zeroed. */
struct key_sweep {
    struct cutoff cutoff;
    struct unread_offsets *at_cutoff;   /* NULL while no keys wait */
    struct unread_offsets *at_catch_up; /* NULL until the main lane has finished those sources */
    int64_t begun_ms;
    const char *reported_lane; /* which a warning about a long wait has named */
};

/* Waits for Postgres and Kafka. */
void key_sweep_pass(struct key_sweep *sweep, const struct config *config,
                    const _Atomic bool *is_stopped);
void key_sweep_clear(struct key_sweep *sweep);

#endif
