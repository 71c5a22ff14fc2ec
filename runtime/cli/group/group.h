/* What the subcommands of `weir group` share. */
#ifndef WEIR_CLI_GROUP_GROUP_H
#define WEIR_CLI_GROUP_GROUP_H

#include "cli/output.h"
#include "kafka/group_positions.h"
#include "kafka/groups.h"

/* A group as it is now. */
struct group_description {
    const char *name;
    struct group_info info;
    struct group_member *members;
    struct group_positions stored;
    bool in_database; /* its commit mode keeps its positions there */
    /* Sorted: every partition that has a position or a member. The offset may be negative. */
    rd_kafka_topic_partition_list_t *positions;
};

struct group_context {
    const struct invocation *invocation;
    const struct config *config;
    int timeout_ms;
    bool json, execute;
    rd_kafka_t *client;
    struct position_table *database; /* with `[dedup] store = postgres` */
    /* The group that was named, or else the config's, followed by its retry group. */
    struct group_description groups[LANE_COUNT];
    size_t group_count;
    char *dedup_remark; /* what dedup will do to records that the config's group reads again */
};

enum exit_status run_group_describe(struct group_context *context);
enum exit_status run_group_reset(struct group_context *context);

/* Fills in `groups`. */
int read_descriptions(struct group_context *context, struct error *error);
void description_free(struct group_description *group);
/* Whether a change must reach the database too. In another mode, a row that is left as it was would
 * count again once Kafka's commit has gone. */
bool description_has_rows(const struct group_description *group);
bool description_exists(const struct group_description *group);
/* Fails, naming a member, unless the group has none. */
int description_check_idle(const struct group_description *group, struct error *error);

#endif
