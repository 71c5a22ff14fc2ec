#include "kafka/topics.h"

#include <string.h>

#include "config/kafka_presets.h"
#include "kafka/groups.h"

struct inputs {
    const struct topic_info *topics;
    size_t count;
};

static int count_among(const rd_kafka_topic_partition_list_t *share, struct inputs inputs) {
    int count = 0;
    for (int i = 0; i < share->cnt; i++) {
        for (size_t j = 0; j < inputs.count; j++) {
            count += share->elems[i].partition < inputs.topics[j].partitions &&
                     strcmp(share->elems[i].topic, inputs.topics[j].name) == 0;
        }
    }
    return count;
}

static bool is_stale(const struct group_info *group, const struct group_member *members,
                     const char *instance_id, struct inputs inputs) {
    int64_t unassigned = 0;
    for (size_t i = 0; i < inputs.count; i++) {
        unassigned += inputs.topics[i].partitions;
    }
    bool has_place = false;
    bool has_strays = false;
    for (size_t i = 0; i < group->members; i++) {
        const rd_kafka_topic_partition_list_t *share = members[i].assignment;
        int wanted = count_among(share, inputs);
        unassigned -= wanted;
        if (strcmp(members[i].instance_id, instance_id) == 0) {
            has_place = true;
            has_strays = wanted < share->cnt;
        }
    }
    /* A rebalance that is under way makes new shares anyway. */
    return strcmp(group->state, "Stable") == 0 && has_place && (has_strays || unassigned > 0);
}

bool assignment_is_stale(rd_kafka_t *client, const struct config *config, enum lane_id lane,
                         const struct topics *topics, int timeout_ms) {
    const char *instance_id = kafka_given(config, "group.instance.id");
    struct inputs inputs = lane == LANE_MAIN
                               ? (struct inputs){topics->sources, topics->source_count}
                               : (struct inputs){&topics->retry, topics->retry.name != NULL};
    struct group_info info;
    struct group_member *members;
    struct error unused;
    if (instance_id == NULL || kafka_uses_consumer_protocol(config) || inputs.count == 0 ||
        group_describe_lane(client, config, lane, &info, &members, timeout_ms, &unused) != 0) {
        return false;
    }

    bool stale = is_stale(&info, members, instance_id, inputs);
    group_members_free(members, info.members);
    return stale;
}
