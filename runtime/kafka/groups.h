/* What the coordinator says about a consumer group. Waits for the network: never call it on the
 * poll thread. */
#ifndef WEIR_KAFKA_GROUPS_H
#define WEIR_KAFKA_GROUPS_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"

struct group_info {
    size_t members;    /* 0 if the group does not exist */
    char assignor[64]; /* may be empty, as during a rebalance */
    rd_kafka_resp_err_t error;
};

int group_describe(rd_kafka_t *client, const char *name, struct group_info *group, int timeout_ms,
                   struct error *error);

#endif
