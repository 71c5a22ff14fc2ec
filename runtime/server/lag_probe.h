/* Asks the cluster for what an instance cannot see by itself: where the logs end that it has
 * stopped fetching, whether any process runs the retry lane, and whether other instances idle while
 * it is behind. An instance that keeps up and runs both lanes asks only for every end, now and
 * then. */
#ifndef WEIR_SERVER_LAG_PROBE_H
#define WEIR_SERVER_LAG_PROBE_H

#include "admin/snapshot.h"
#include "base/background.h"
#include "core/position.h"
#include "kafka/cluster.h"
#include "server/balance.h"

/* Set `cluster`, set `retry_members` to -1, and zero the rest. */
struct lag_probe {
    const struct cluster *cluster;
    int64_t group_due_at_ms;
    int64_t all_asked_at_ms; /* of uptime */
    struct positions ends;   /* sorted */
    int64_t retry_members;   /* -1 when unknown */
    int64_t balance_due_at_ms;
    struct imbalance imbalance;

    /* Owned by the background job while it runs. */
    struct background background;
    struct positions asked_ends; /* each has the last answer, which is nearer the truth than none */
    bool asks_group;
    int64_t found_members;
    bool asks_balance;
    struct busy_topic busy;
    struct imbalance found_imbalance;
};

/* Starts on the questions that the snapshot leaves open, unless it is still busy. */
void lag_probe_ask(struct lag_probe *probe, const struct snapshot *snapshot);
/* Adds the latest answers to a new snapshot. */
void lag_probe_tell(const struct lag_probe *probe, struct snapshot *snapshot);
/* False if the background job still runs: then neither the probe nor the producer may be freed. */
bool lag_probe_close(struct lag_probe *probe);

#endif
