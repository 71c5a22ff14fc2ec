/* Writes forwards and emitted records outside any transaction, and tells the router how each went.
 *
 * The broker refuses a whole batch for one record. So the records of a refused batch are written
 * again through the single writer, where each gets its own answer and disturbs no other. */
#ifndef WEIR_LANE_FORWARD_H
#define WEIR_LANE_FORWARD_H

#include "lane/delivery.h"

struct forwarder {
    struct lane_context *context;
    struct list deliveries;
    /* By destination: a record without a key was refused, and none has been taken since. */
    bool demands_keys[TO_OUTPUT + 1];
};

void forward_turn(struct forwarder *forwarder);
void forward_note_written(struct forwarder *forwarder, struct delivery *delivery);

#endif
