/* Finds out whether this instance is behind on a topic while others of its group have little to do.
 * The default assignors even out the partitions of all topics together, so that can happen. */
#ifndef WEIR_SERVER_BALANCE_H
#define WEIR_SERVER_BALANCE_H

#include <librdkafka/rdkafka.h>

#include "admin/snapshot.h"

struct busy_topic {
    struct imbalance suspected; /* its `topic` and `held` */
    int64_t backlog;
};

/* Of the topics that the lane is behind on, and has several partitions of, the one with most work
 * left. Returns false if there is none. */
bool balance_find_busy(const struct snapshot *snapshot, const struct lane_view *lane,
                       struct busy_topic *busy);
/* Waits for the network. What cannot be found out is no imbalance. */
struct imbalance balance_examine(rd_kafka_t *client, const struct config *config,
                                 const struct busy_topic *busy, int timeout_ms);

#endif
