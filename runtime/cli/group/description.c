/* Reads a group from wherever its positions count: Kafka, or the database. */
#include <string.h>

#include "cli/group/group.h"
#include "kafka/postgres_positions.h"

/* In the other modes the database seldom matters, and the command works without it. */
static struct position_table *database_of(const struct group_context *context, const char *name) {
    const struct lane_config *lanes = context->config->lanes;
    bool is_configured =
        strcmp(name, lanes[LANE_MAIN].group) == 0 || strcmp(name, lanes[LANE_RETRY].group) == 0;
    if (context->database == NULL || !is_configured) {
        return NULL;
    }
    if (context->config->commit_mode != COMMIT_POSTGRES) {
        rd_kafka_topic_partition_list_t *rows = NULL;
        struct error error;
        if (position_table_list(context->database, name, &rows, &error) != POSITIONS_OK) {
            log_warn(NULL, "any positions that group %s has in Postgres are left out: %s", name,
                     error.text);
            return NULL;
        }
        rd_kafka_topic_partition_list_destroy(rows);
    }
    return context->database;
}

static int read_description(struct group_context *context, const char *name, struct error *error) {
    struct group_description *group = &context->groups[context->group_count++];
    group->name = name;
    group->stored = (struct group_positions){.group = name,
                                             .mode = context->config->commit_mode,
                                             .database = database_of(context, name)};
    group->in_database = group->stored.database != NULL && group->stored.mode == COMMIT_POSTGRES;
    if (group_describe_members(context->client, name, &group->info, &group->members,
                               context->timeout_ms, error) != 0) {
        return error_wrap(error, "cannot describe group %s", name);
    }
    if (group_positions_read(&group->stored, context->client, context->timeout_ms, error) != 0) {
        return -1;
    }
    group->positions = rd_kafka_topic_partition_list_copy(group->stored.chosen);
    for (size_t i = 0; i < group->info.members; i++) {
        partitions_add_missing(group->positions, group->members[i].assignment);
    }
    return 0;
}

int read_descriptions(struct group_context *context, struct error *error) {
    const struct lane_config *lanes = context->config->lanes;
    const char *name = context->invocation->operand_count > 1 ? context->invocation->operands[1]
                                                              : lanes[LANE_MAIN].group;
    if (read_description(context, name, error) != 0) {
        return -1;
    }
    bool has_retry_group =
        strcmp(name, lanes[LANE_MAIN].group) == 0 && context->config->retry.topic != NULL;
    return has_retry_group ? read_description(context, lanes[LANE_RETRY].group, error) : 0;
}

void description_free(struct group_description *group) {
    group_members_free(group->members, group->info.members);
    group_positions_free(&group->stored);
    if (group->positions != NULL) {
        rd_kafka_topic_partition_list_destroy(group->positions);
    }
}

bool description_has_rows(const struct group_description *group) {
    for (int i = 0; i < group->stored.rows->cnt; i++) {
        if (group->stored.rows->elems[i].offset >= 0) {
            return true;
        }
    }
    return group->in_database;
}

bool description_exists(const struct group_description *group) {
    return strcmp(group->info.state, "Dead") != 0 || group->positions->cnt > 0;
}

int description_check_idle(const struct group_description *group, struct error *error) {
    size_t count = group->info.members;
    if (count == 0) {
        return 0;
    }
    return error_set(error,
                     "refused: group %s has %zu live member%s, such as %s on %s; stop them first "
                     "(one that was killed, or is static, counts until session.timeout.ms is over)",
                     group->name, count, count == 1 ? "" : "s", group->members[0].client_id,
                     group->members[0].host);
}
