/* Describes a group without joining it. */
#include "kafka/groups.h"

#include "config/words.h"
#include "kafka/request.h"

static bool is_mock_cluster(rd_kafka_t *client, int timeout_ms) {
    char *id = rd_kafka_clusterid(client, timeout_ms);
    bool mock = id != NULL && starts_with(id, "mockCluster");
    rd_kafka_mem_free(client, id);
    return mock;
}

static int take_description(struct group_info *group, rd_kafka_event_t *answer,
                            struct error *error) {
    size_t count = 0;
    const rd_kafka_ConsumerGroupDescription_t **descriptions =
        rd_kafka_DescribeConsumerGroups_result_groups(
            rd_kafka_event_DescribeConsumerGroups_result(answer), &count);
    if (count != 1) {
        return error_set(error, "the broker's answer names %zu groups", count);
    }
    const rd_kafka_error_t *problem = rd_kafka_ConsumerGroupDescription_error(descriptions[0]);
    group->error = rd_kafka_error_code(problem);
    if (group->error == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) {
        return 0;
    }
    if (group->error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error_set(error, "%s", rd_kafka_error_string(problem));
    }
    const char *assignor = rd_kafka_ConsumerGroupDescription_partition_assignor(descriptions[0]);
    snprintf(group->assignor, sizeof group->assignor, "%s", assignor != NULL ? assignor : "");
    group->members = rd_kafka_ConsumerGroupDescription_member_count(descriptions[0]);
    return 0;
}

int group_describe(rd_kafka_t *client, const char *name, struct group_info *group, int timeout_ms,
                   struct error *error) {
    *group = (struct group_info){0};
    /* Asking a coordinator that lacks the request trips an assertion in the library. */
    if (is_mock_cluster(client, timeout_ms)) {
        return error_set(error, "a mock cluster does not tell");
    }
    struct request request =
        request_begin(client, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, timeout_ms);
    rd_kafka_DescribeConsumerGroups(client, &name, 1, request.options, request.queue);
    int result = request_wait(&request, error);
    if (result == 0) {
        result = take_description(group, request.answer, error);
    }
    request_end(&request);
    return result;
}
