/* Keeps a claim true to its log. That may not be the log that its commit, or its last record, spoke
 * of: it may have been truncated, have expired, belong to a new topic of the same name, or be a
 * mirror in another cluster. core/checkpoint.h and core/progress.h decide, and this acts. */
#ifndef WEIR_LANE_CONTINUITY_H
#define WEIR_LANE_CONTINUITY_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

struct claim;

/* Fixes where the claim starts, from the group's commit and the log's present ids, and turns
 * `position` into what the consumer is to be assigned. It may be fixed again until it is read. */
void continuity_fix_start(struct claim *claim, rd_kafka_topic_partition_t *position,
                          int64_t cluster, const char *topic_id);
/* Starts over if the topic has been deleted and created again. */
void continuity_check_topic_id(struct claim *claim, const char *topic_id, int64_t asked_at_ms);
/* Takes each record and each end of the log. False means that the claim is reading again, and that
 * this message and all that were fetched with it are void. */
bool continuity_accepts(struct claim *claim, const rd_kafka_message_t *message);

#endif
