/* Takes in what a partition's reader hands over: a record becomes a task. */
#ifndef WEIR_LANE_READING_H
#define WEIR_LANE_READING_H

#include "lane/inspection.h"
#include "lane/round.h"

/* Set the first three, and zero the rest. */
struct reading {
    struct lane_context *context;
    struct round *round;
    struct inspections *inspections;
    struct strings foreign_topics; /* those that the log has said are passed over */
};

/* As lane_on_record and lane_on_log_end. */
bool reading_take_record(struct reading *reading, struct owned_partition *owned,
                         struct arrival *arrival, size_t size);
bool reading_take_end(struct reading *reading, struct owned_partition *owned, int64_t offset,
                      int32_t leader_epoch);

#endif
