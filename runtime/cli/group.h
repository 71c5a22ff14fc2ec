/* What the jobs of `weir group` share. */
#ifndef WEIR_CLI_GROUP_H
#define WEIR_CLI_GROUP_H

#include "cli/toolkit.h"
#include "kafka/group_positions.h"
#include "kafka/groups.h"

/* A group as it is now. */
struct standing {
    const char *name;
    struct group_info info;
    struct group_member *members;
    struct group_positions stored;
    bool in_database; /* its commit mode keeps its positions there */
    /* Sorted: every partition that has a position or a member. The offset may be negative. */
    rd_kafka_topic_partition_list_t *positions;
};

struct group_job {
    const struct invocation *invocation;
    const struct config *config;
    int timeout_ms;
    bool json, execute;
    rd_kafka_t *client;
    struct position_table *database; /* with `[dedup] store = postgres` */
    /* The group that was named, or else the config's, followed by its retry group. */
    struct standing groups[LANE_COUNT];
    size_t group_count;
};

enum exit_status group_describe_job(struct group_job *job);
enum exit_status group_reset_job(struct group_job *job);

/* Fills in `groups`. */
int read_standings(struct group_job *job, struct error *error);
void standing_free(struct standing *group);
/* Whether a change must reach the database too. In another mode, a row that is left as it was would
 * count again once Kafka's commit has gone. */
bool standing_has_rows(const struct standing *group);
bool standing_exists(const struct standing *group);
/* Fails, naming a member, unless the group has none. */
int standing_check_idle(const struct standing *group, struct error *error);
/* Negative if it has none. */
int64_t standing_position(const struct standing *group, const char *topic, int32_t partition);

/* What dedup will do to records that the config's group reads again. The caller frees it. */
char *dedup_remark(const struct config *config);

#endif
