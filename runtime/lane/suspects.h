/* Finds the record that aborts a transaction, so that it holds up only its own partition.
 *
 * Every task of a refused batch is a suspect. An ordinary round stops before each partition's first
 * suspect. Between two of those, a trial writes the first few suspects of one partition and nothing
 * else: one after a failure, and twice as many after each success. A task that fails a trial on its
 * own is the cause. */
#ifndef WEIR_LANE_SUSPECTS_H
#define WEIR_LANE_SUSPECTS_H

#include "lane/round.h"

/* Before the round's positions are chosen. It leaves tasks out by putting off their due time. */
void suspects_plan_round(struct round *round);
/* After its tasks have been settled. `accused` is whether any was refused. */
void suspects_note_round(struct round *round, bool committed, bool accused);

#endif
