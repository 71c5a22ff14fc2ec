/* Asks the cluster for what an instance cannot see by itself: where the logs end that it has
 * stopped fetching, and whether any process runs the retry lane. An instance that keeps up and runs
 * both lanes asks only for every end, now and then. */
#ifndef WEIR_SERVER_LAG_PROBE_H
#define WEIR_SERVER_LAG_PROBE_H

#include "admin/snapshot.h"
#include "base/background.h"
#include "kafka/cluster.h"

struct lag_probe {
    struct background background;
    int64_t group_due_at_ms;
    int64_t all_asked_at_ms;               /* of uptime */
    rd_kafka_topic_partition_list_t *ends; /* sorted, or NULL */
    int64_t retry_members;                 /* -1 when unknown */

    /* Owned by the background job while it runs. Either question may be NULL. */
    rd_kafka_t *client;
    rd_kafka_topic_partition_list_t *asked_ends;
    char *asked_group;
    int64_t found_members;
};

void lag_probe_init(struct lag_probe *probe);
/* Starts on the questions that the snapshot leaves open, unless it is still busy. */
void lag_probe_ask(struct lag_probe *probe, const struct cluster *cluster,
                   const struct snapshot *snapshot);
/* Adds the latest answers to a new snapshot. */
void lag_probe_tell(const struct lag_probe *probe, struct snapshot *snapshot);
/* False if the background job still runs: then neither the probe nor the producer may be freed. */
bool lag_probe_close(struct lag_probe *probe);

#endif
