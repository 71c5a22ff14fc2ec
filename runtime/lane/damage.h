/* Holds a claim at a batch that cannot be read. The batch is read again now and then, since another
 * replica or another transfer may be sound, until that works or an operator skips it. */
#ifndef WEIR_LANE_DAMAGE_H
#define WEIR_LANE_DAMAGE_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

#include "base/error.h"

struct claim;

enum damage_state {
    DAMAGE_NONE,
    DAMAGE_HOLDING, /* the partition is paused */
    DAMAGE_READING_AGAIN,
};

/* A claim's part. */
struct damage {
    enum damage_state state;
    int64_t offset; /* the first that cannot be read */
    int64_t end;    /* of the batch, once it has been looked for; otherwise 0 */
    char *cause;
    bool may_be_too_large; /* once decompressed */
    bool skipped;          /* by an operator */
    int64_t held_at_ms;
};

/* Takes every error of the claim, and every message while it has damage. Returns whether that was
 * the end of the message. */
bool damage_takes(struct claim *claim, const rd_kafka_message_t *message);
/* While it is holding. */
void damage_turn(struct claim *claim);
/* Has the claim go on after the batch, and write a pointer to it to the dead-letter topic. */
int damage_skip(struct claim *claim, struct error *error);

#endif
