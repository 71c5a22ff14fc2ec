/* What the coordinator says about a consumer group, and changes to one that has no members. Waits
 * for the network: never call it on the poll thread. */
#ifndef WEIR_KAFKA_GROUPS_H
#define WEIR_KAFKA_GROUPS_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "config/config.h"

struct group_info {
    size_t members;    /* 0 if the group does not exist */
    char assignor[64]; /* may be empty, as during a rebalance */
    const char *state; /* as Kafka names it; "Dead" if the group does not exist */
    rd_kafka_resp_err_t error;
};

struct group_member {
    char *id, *client_id, *host;
    char *instance_id; /* empty unless it is a static member */
    rd_kafka_topic_partition_list_t *assignment;
};

int group_describe(rd_kafka_t *client, const char *name, struct group_info *group, int timeout_ms,
                   struct error *error);
/* The same, and on success an array of `group->members` for the caller to free. */
int group_describe_members(rd_kafka_t *client, const char *name, struct group_info *group,
                           struct group_member **members, int timeout_ms, struct error *error);
/* The same for a client that outlives a command. The library goes on asking a broker that is no
 * longer the coordinator, for as long as the client lasts, so a new client is opened after that. */
int group_describe_lane(rd_kafka_t *client, const struct config *config, enum lane_id lane,
                        struct group_info *group, struct group_member **members, int timeout_ms,
                        struct error *error);
void group_members_free(struct group_member *members, size_t count);

/* Adds every group's name and state, sorted by name. Fails unless every broker answers. */
int groups_list(rd_kafka_t *client, struct properties *states, int timeout_ms, struct error *error);

/* All that the group has committed, for the caller to destroy. */
rd_kafka_topic_partition_list_t *group_read_offsets(rd_kafka_t *client, const char *name,
                                                    int timeout_ms, struct error *error);
/* The broker refuses these two while the group has members. Commits get the list's metadata. */
int group_set_offsets(rd_kafka_t *client, const char *name,
                      const rd_kafka_topic_partition_list_t *offsets, int timeout_ms,
                      struct error *error);
/* A group that does not exist is as good as deleted. */
int group_delete(rd_kafka_t *client, const char *name, int timeout_ms, struct error *error);

#endif
