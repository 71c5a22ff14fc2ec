/* Finds the record that aborts a transaction, so that it holds up only its own partition.
 *
 * Every task of a refused batch is a suspect. An ordinary round stops before each claim's first
 * suspect. Between two of those, a trial writes the first few suspects of one claim and nothing
 * else: one after a failure, and twice as many after each success. A task that fails a trial on its
 * own is the culprit. */
#ifndef WEIR_LANE_SUSPECTS_H
#define WEIR_LANE_SUSPECTS_H

#include <stdbool.h>
#include <stdint.h>

struct lane;

struct suspects {
    bool exist;    /* or may */
    bool on_trial; /* the round under way, or else the last */
    int doublings; /* of the next trial's size */
    int64_t retrial_at_ms;
};

/* Before the round's positions are chosen. It leaves tasks out by putting off their due time. */
void suspects_plan_round(struct lane *lane);
/* After its tasks have been settled. `accused` is whether any was refused. */
void suspects_note_round(struct lane *lane, bool committed, bool accused);

#endif
