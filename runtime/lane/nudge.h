/* librdkafka resumes a partition without waking its broker's thread, which sleeps for up to a
 * second when it has nothing to fetch. Any request does wake it, so a lane asks for end offsets,
 * and ignores them. */
#ifndef WEIR_LANE_NUDGE_H
#define WEIR_LANE_NUDGE_H

#include <librdkafka/rdkafka.h>

#include "base/background.h"

struct lane;

struct nudge {
    bool wanted; /* set it after a resume */
    struct background background;
    rd_kafka_topic_partition_list_t *partitions;
};

void nudge_turn(struct lane *lane);

#endif
