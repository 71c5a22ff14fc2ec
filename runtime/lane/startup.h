/* Takes a newly assigned partition through its stages: loads its commit, has the assignment
 * confirmed, and tells the plugin. lane/scan.h has the stages between.
 *
 * Under KIP-848 an assignment can be void by the time it is accepted. The coordinator may have
 * given the partitions to another member, and still takes this one's commits. So a partition starts
 * only once the coordinator has been asked again, and lists it under this member. One that is not
 * listed waits for its revoke. */
#ifndef WEIR_LANE_STARTUP_H
#define WEIR_LANE_STARTUP_H

#include "lane/membership.h"

/* Set the first four, and zero the rest. */
struct startup {
    struct lane_context *context;
    struct owned_set *partitions;
    struct round *round;
    struct membership *membership;
    bool is_asking;
    struct positions positions; /* of the last request */
    int64_t load_at_ms, confirm_at_ms;
};

/* Asks for the partitions' commits, unless that must wait. */
void startup_load(struct startup *startup, const struct positions *assigned);
/* Returns whether `positions` now holds where they start, for the consumer to accept. */
bool startup_take_loaded(struct startup *startup, enum lookup_result result, const char *problem);
void startup_take_confirmed(struct startup *startup, enum lookup_result result,
                            const char *problem);
void startup_turn(struct startup *startup);
/* Fires the revoked hook for the leaving partitions that the plugin was told of. */
void startup_announce_revoke(struct startup *startup, const struct positions *revoked, bool lost);

#endif
