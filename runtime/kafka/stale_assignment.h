/* Under the classic protocol, a static member that returns is handed its old partitions with no
 * rebalance, even if its topics have changed meanwhile. Nobody would ever read the new ones. */
#ifndef WEIR_KAFKA_STALE_ASSIGNMENT_H
#define WEIR_KAFKA_STALE_ASSIGNMENT_H

#include "kafka/topics.h"

/* Whether the lane's group keeps a place for this member, and either leaves out a partition of the
 * lane's topics or has one in that place that is not among them. False if the coordinator does not
 * tell. Waits for the network: never call it on the poll thread. */
bool assignment_is_stale(rd_kafka_t *client, const struct config *config, enum lane_id lane,
                         const struct topics *topics, int timeout_ms);

#endif
