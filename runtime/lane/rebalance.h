/* Answers the group's rebalance events, one at a time. Heartbeats go on while the group waits, so
 * both kinds are answered late: an assignment once its starts are known, and a revoke once its
 * partitions have come to rest. */
#ifndef WEIR_LANE_REBALANCE_H
#define WEIR_LANE_REBALANCE_H

#include "lane/drain.h"
#include "lane/startup.h"

/* Set the first five, initialize the list, and zero the rest. */
struct rebalances {
    struct lane_context *context;
    struct owned_set *partitions;
    struct membership *membership;
    struct startup *startup;
    struct drains *drains;
    struct list events;  /* unanswered, oldest first */
    bool share_is_stale; /* the first assignment is to be given back */

    /* For status and metrics. */
    bool is_counted; /* the next assignment belongs to a rebalance that began with a revoke */
    int64_t began_at_ms;
    int64_t count_by_cause[CAUSE_COUNT];
    struct past_rebalance past[REBALANCES_REMEMBERED]; /* a ring */
    size_t past_count;                                 /* ever */
};

void rebalance_note_event(struct rebalances *rebalances, enum rebalance_kind kind,
                          struct positions partitions);
void rebalance_note_loaded(struct rebalances *rebalances, enum lookup_result result,
                           const char *problem);
void rebalance_turn(struct rebalances *rebalances);
void rebalance_free(struct rebalances *rebalances);

#endif
