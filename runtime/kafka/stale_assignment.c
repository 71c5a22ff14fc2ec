#include "kafka/stale_assignment.h"

#include <string.h>

#include "config/kafka_presets.h"
#include "kafka/groups.h"
#include "kafka/request.h"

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

static bool is_stale(const rd_kafka_ConsumerGroupDescription_t *group, const char *instance_id,
                     struct inputs inputs) {
    int64_t unassigned = 0;
    for (size_t i = 0; i < inputs.count; i++) {
        unassigned += inputs.topics[i].partitions;
    }
    bool has_place = false;
    bool has_strays = false;
    for (size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(group); i++) {
        const rd_kafka_MemberDescription_t *member =
            rd_kafka_ConsumerGroupDescription_member(group, i);
        const rd_kafka_topic_partition_list_t *share =
            rd_kafka_MemberAssignment_partitions(rd_kafka_MemberDescription_assignment(member));
        const char *id = rd_kafka_MemberDescription_group_instance_id(member);
        int wanted = count_among(share, inputs);
        unassigned -= wanted;
        if (id != NULL && strcmp(id, instance_id) == 0) {
            has_place = true;
            has_strays = wanted < share->cnt;
        }
    }
    /* A rebalance that is under way makes new shares anyway. */
    return rd_kafka_ConsumerGroupDescription_state(group) == RD_KAFKA_CONSUMER_GROUP_STATE_STABLE &&
           has_place && (has_strays || unassigned > 0);
}

bool assignment_is_stale(rd_kafka_t *client, const struct config *config, enum lane_id lane,
                         const struct topics *topics, int timeout_ms) {
    const char *instance_id = kafka_given(config, "group.instance.id");
    const char *name = config->lanes[lane].group;
    struct inputs inputs = lane == LANE_MAIN
                               ? (struct inputs){topics->sources, topics->source_count}
                               : (struct inputs){&topics->retry, topics->retry.name != NULL};
    struct group_info info;
    struct error unused;
    if (instance_id == NULL || kafka_uses_consumer_protocol(config) || inputs.count == 0 ||
        group_describe(client, name, &info, timeout_ms, &unused) != 0 || info.members == 0) {
        return false;
    }

    struct request request =
        request_begin(client, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, timeout_ms);
    rd_kafka_DescribeConsumerGroups(client, &name, 1, request.options, request.queue);
    bool stale = false;
    if (request_wait(&request, &unused) == 0) {
        size_t count = 0;
        const rd_kafka_ConsumerGroupDescription_t **groups =
            rd_kafka_DescribeConsumerGroups_result_groups(request.answer, &count);
        stale = count == 1 && is_stale(groups[0], instance_id, inputs);
    }
    request_end(&request);
    return stale;
}
