/* Brings partitions to rest, for a revoke or for the whole lane: running calls get a while to
 * finish and are then cancelled, forwards get a while to be acknowledged, and what finished is
 * committed. Nothing that is cut short counts as finished. */
#ifndef WEIR_LANE_DRAIN_H
#define WEIR_LANE_DRAIN_H

#include "lane/membership.h"

enum drain_phase {
    PHASE_IDLE,
    PHASE_FINISHING,
    PHASE_CANCELLING,
    PHASE_COMMITTING,
    PHASE_DONE,
};

struct drain {
    enum cancel_reason reason; /* a shutdown covers every partition, the others those that leave */
    enum drain_phase phase;
    int64_t cancel_at_ms;
    int64_t stop_by_ms; /* calls are killed and forwards given up */
    int64_t commit_by_ms;
    int64_t commit_round;
};

/* The two may be under way at once. Set the first four members, and zero the rest. */
struct drains {
    struct lane_context *context;
    struct round *round;
    struct dispatcher *dispatcher;
    const struct membership *membership;
    struct drain of_lane, of_revoke;
    bool has_failed; /* the lane's */
};

void drain_lane(struct drains *drains, int64_t within_ms);
void drain_undo(struct drains *drains);
/* Of the partitions that have been stopped as revoked or lost. */
void drain_revoked(struct drains *drains, bool lost);
/* Returns whether it has just come to its end. */
bool drain_turn(struct drains *drains, struct drain *drain);
/* Once it is done: reports what will repeat or is lost, which fails the lane's drain. */
void drain_report(struct drains *drains, const struct drain *drain);

#endif
