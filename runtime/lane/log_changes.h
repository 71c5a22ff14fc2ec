/* Keeps a partition true to its log. That may not be the log that its commit, or its last record,
 * spoke of: it may have been truncated, have expired, belong to a new topic of the same name, or be
 * a mirror in another cluster. core/checkpoint.h and core/progress.h have the rules. */
#ifndef WEIR_LANE_LOG_CHANGES_H
#define WEIR_LANE_LOG_CHANGES_H

#include "lane/round.h"

/* Fixes where the partition starts, from the group's commit and the log's present ids, and turns
 * `commit` into what the consumer is to read from. It may be fixed again until it is read. */
void log_fix_start(struct round *round, struct owned_partition *owned, struct checkpoint *commit,
                   int64_t cluster, const char *topic_id);
/* Starts over if the topic has been deleted and created again. Returns false if the id is no news,
 * being older than what the partition knows. */
bool log_check_topic_id(struct round *round, struct owned_partition *owned, const char *topic_id,
                        int64_t asked_at_ms);
/* Takes each record and each end of the log. False means that the partition is reading again. */
bool log_accepts(struct round *round, struct owned_partition *owned, int64_t offset,
                 int32_t leader_epoch, bool at_end);

#endif
