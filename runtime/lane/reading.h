/* Which claims a lane reads in a turn, and how much. A turn can be as short as one call, so it
 * visits only the claims that may have records waiting, however many the lane holds. */
#ifndef WEIR_LANE_READING_H
#define WEIR_LANE_READING_H

#include <jansson.h>
#include <stdint.h>

#include "base/list.h"

struct lane;
struct claim;

struct reading {
    struct list line;       /* of claims; the first gets the next free room */
    uint64_t stirs;         /* the doorbell's, when the line last held every stirred claim */
    json_t *foreign_topics; /* a set of those that the log has said are passed over */
};

/* For a new claim. */
void reading_enter(struct claim *claim);
void reading_close(struct lane *lane);
void reading_turn(struct lane *lane);

#endif
