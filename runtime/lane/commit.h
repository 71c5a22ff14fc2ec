/* When a round of commits begins, and which partitions are in it. A checkpoint that has not changed
 * is renewed now and then, or the broker would let it expire. */
#ifndef WEIR_LANE_COMMIT_H
#define WEIR_LANE_COMMIT_H

#include "lane/round.h"

void commit_init(struct round *round, struct owned_set *partitions);
void commit_free(struct round *round);
void commit_turn(struct round *round);

#endif
