/* Gives each task its key, its route and its identity.
 *
 * Most records tell all that at once. A large or framed one goes to the inspector, and meanwhile
 * holds up only what may have to keep its order: its key, or its partition if the key is among what
 * is not known yet. */
#ifndef WEIR_LANE_INSPECTION_H
#define WEIR_LANE_INSPECTION_H

#include "lane/context.h"

/* Notices when `[dedup] id` finds nothing in nearly any record, as with a misspelt name. Such
 * records are told apart by position, so a producer's copies all run. The two counts race each
 * other, and the first to reach its limit gives the verdict. */
struct id_counts {
    int found, missed;
    bool has_verdict;
    bool at_risk;
};

/* Set the first, and zero the rest. */
struct inspections {
    struct lane_context *context;
    char *problem; /* why records wait for a schema, or NULL */
    struct id_counts ids;
};

/* For a task that has just been admitted. It may free it. */
void inspection_begin(struct inspections *inspections, struct task *task);
void inspection_turn(struct inspections *inspections);
void inspection_take_answer(struct inspections *inspections, struct task *task,
                            const struct inspection_answer *answer);
/* A reload has changed what decides routes. */
void inspection_start_over(struct inspections *inspections);
/* Ends the inspection of a task that is to be skipped. False if one before it is in the way. */
bool inspection_give_up(struct inspections *inspections, struct task *task);
/* Takes back what was asked about the partition's tasks. */
void inspection_withdraw(struct lane_context *context, struct partition *partition);

#endif
