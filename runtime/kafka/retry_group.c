#include "kafka/retry_group.h"

#include <string.h>

#include "kafka/convert.h"
#include "kafka/group_positions.h"
#include "kafka/postgres_positions.h"

static void read_rows(struct retry_group *group, const struct config *config) {
    if (config->dedup_store == STORE_POSTGRES) {
        struct position_table *database = position_table_open(config->postgres_url);
        struct error unused;
        group->lacks_postgres = position_table_list(database, group->name, &group->in_postgres,
                                                    &unused) != POSITIONS_OK;
        position_table_close(database);
    }
    if (group->in_postgres == NULL) {
        group->in_postgres = rd_kafka_topic_partition_list_new(0);
    }
}

int retry_group_read(struct retry_group *group, rd_kafka_t *client, const struct config *config,
                     int timeout_ms, struct error *error) {
    *group = (struct retry_group){.name = config->lanes[LANE_RETRY].group};
    bool described = group_describe_lane(client, config, LANE_RETRY, &group->info, &group->members,
                                         timeout_ms, error) == 0;
    group->is_forbidden = group->info.error == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    bool is_missing = described && strcmp(group->info.state, "Dead") == 0;
    group->in_kafka = group->is_forbidden || is_missing
                          ? rd_kafka_topic_partition_list_new(0)
                          : group_read_commits(config, LANE_RETRY, timeout_ms, error);
    if (group->in_kafka == NULL) {
        return error_wrap(error, "group %s", group->name);
    }
    read_rows(group, config);
    return 0;
}

void retry_group_free(struct retry_group *group) {
    group_members_free(group->members, group->info.members);
    if (group->in_kafka != NULL) {
        rd_kafka_topic_partition_list_destroy(group->in_kafka);
        rd_kafka_topic_partition_list_destroy(group->in_postgres);
    }
}

bool commits_include(const rd_kafka_topic_partition_list_t *commits, const char *topic,
                     const char *prefix) {
    size_t length = strlen(prefix);
    for (int i = 0; i < commits->cnt; i++) {
        const rd_kafka_topic_partition_t *commit = &commits->elems[i];
        if (strcmp(commit->topic, topic) == 0 && commit->offset >= 0 &&
            commit->metadata_size >= length &&
            (length == 0 || memcmp(commit->metadata, prefix, length) == 0)) {
            return true;
        }
    }
    return false;
}

struct checkpoint retry_group_commit(const struct retry_group *group,
                                     const struct topic_bounds *bounds, int32_t partition) {
    const rd_kafka_topic_partition_list_t *lists[] = {group->in_kafka, group->in_postgres};
    struct checkpoint best = NO_CHECKPOINT;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const rd_kafka_topic_partition_t *position =
            rd_kafka_topic_partition_list_find(lists[i], bounds->topic, partition);
        struct checkpoint commit =
            position != NULL ? checkpoint_from_position(position) : NO_CHECKPOINT;
        checkpoint_match_log(&commit, bounds->cluster, bounds->id, lists[i] == group->in_kafka);
        if (commit.offset >= best.offset && commit.offset <= bounds->spans[partition].end) {
            checkpoint_clear(&best);
            best = commit;
        } else {
            checkpoint_clear(&commit);
        }
    }
    return best;
}

/* A retry lane commits by itself, and while one is in the group the broker refuses this. So a
 * failure is only logged. */
void retry_group_note_topic(const struct retry_group *group, rd_kafka_t *client, const char *topic,
                            int timeout_ms) {
    if (group->info.members > 0 || group->lacks_postgres ||
        commits_include(group->in_kafka, topic, "") ||
        commits_include(group->in_postgres, topic, "")) {
        return;
    }
    rd_kafka_topic_partition_list_t *start = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(start, topic, 0);
    struct error error;
    if (offsets_look_up(client, start, RD_KAFKA_OFFSET_BEGINNING, timeout_ms, &error) != 0 ||
        group_set_offsets(client, group->name, start, timeout_ms, &error) != 0) {
        log_debug(NULL, "group %s gets no first commit on %s: %s", group->name, topic, error.text);
    }
    rd_kafka_topic_partition_list_destroy(start);
}
