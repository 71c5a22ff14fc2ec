/* Holds a partition at a batch that cannot be read. The batch is read again now and then, since
 * another replica or another transfer may be sound, until that works or an operator skips it. */
#ifndef WEIR_LANE_DAMAGE_H
#define WEIR_LANE_DAMAGE_H

#include "lane/owned.h"

void damage_hold(struct owned_partition *owned, int64_t offset, const char *cause,
                 bool may_be_too_large);
/* Something has been read while the partition has damage. Returns whether to take it. */
bool damage_note_read(struct owned_partition *owned);
void damage_note_end(struct owned_partition *owned, int64_t offset, int64_t end,
                     const char *problem);
/* Has the partition go on after the batch, and write a pointer to it to the dead-letter topic. */
int damage_skip(struct owned_partition *owned, struct error *error);
/* Returns whether any partition is still held. */
bool damage_turn(struct owned_set *set);

#endif
