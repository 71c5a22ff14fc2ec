/* Takes in what a partition's reader hands over: a record becomes a task. */
#ifndef WEIR_LANE_READING_H
#define WEIR_LANE_READING_H

#include "lane/round.h"

/* Notices when `[dedup] id` finds nothing in nearly any record, as with a misspelt name. Such
 * records are told apart by position, so a producer's copies all run. The two counts race each
 * other, and the first to reach its limit gives the verdict. */
struct id_counts {
    int found, missed;
    bool has_verdict;
    bool at_risk;
};

/* Set the first two, and zero the rest. */
struct reading {
    struct lane_context *context;
    struct round *round;
    struct id_counts ids;
    struct strings foreign_topics; /* those that the log has said are passed over */
};

/* As lane_on_record and lane_on_log_end. */
bool reading_take_record(struct reading *reading, struct owned_partition *owned,
                         struct arrival *arrival, size_t size);
bool reading_take_end(struct reading *reading, struct owned_partition *owned, int64_t offset,
                      int32_t leader_epoch);

#endif
