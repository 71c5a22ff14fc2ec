/* Brings claims to rest, for a revoke or a drain: running calls get a while to finish and are then
 * cancelled, forwards get a while to be acknowledged, and what finished is committed. Nothing that
 * is cut short counts as finished. */
#ifndef WEIR_LANE_WINDDOWN_H
#define WEIR_LANE_WINDDOWN_H

#include "pool/pool.h"

struct lane;

enum winddown_phase {
    WINDDOWN_IDLE,
    WINDDOWN_FINISHING,
    WINDDOWN_CANCELLING,
    WINDDOWN_COMMITTING,
    WINDDOWN_DONE,
};

struct winddown {
    enum cancel_reason reason; /* a shutdown covers every claim, the others those being revoked */
    int64_t cancel_at_ms;
    int64_t stop_by_ms; /* calls are killed and forwards given up */
    int64_t commit_by_ms;

    enum winddown_phase phase;
    int64_t commit_round;
};

/* The reason and the times must be set, and the claims it covers marked. */
void winddown_begin(struct lane *lane, struct winddown *winddown);
void winddown_turn(struct lane *lane, struct winddown *winddown);
/* Once it is done: reports what will repeat or is lost, which fails a drain. */
void winddown_report(struct lane *lane, const struct winddown *winddown);

#endif
