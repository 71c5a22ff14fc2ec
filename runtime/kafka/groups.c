/* Admin requests about groups. None of them joins one. */
#include "kafka/groups.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "kafka/client.h"
#include "kafka/convert.h"
#include "kafka/request.h"

#define ASK_AGAIN_MS 100

static const char *or_empty(const char *text) {
    return text != NULL ? text : "";
}

/* Asking a coordinator that lacks the request trips an assertion in the library. */
static int refuse_mock(rd_kafka_t *client, int timeout_ms, struct error *error) {
    return client_is_on_mock(client, timeout_ms) ? error_set(error, "a mock cluster does not tell")
                                                 : 0;
}

/* Describing. */

static struct group_member copy_member(const rd_kafka_MemberDescription_t *member) {
    const rd_kafka_topic_partition_list_t *assignment =
        rd_kafka_MemberAssignment_partitions(rd_kafka_MemberDescription_assignment(member));
    return (struct group_member){
        .id = xstrdup(or_empty(rd_kafka_MemberDescription_consumer_id(member))),
        .client_id = xstrdup(or_empty(rd_kafka_MemberDescription_client_id(member))),
        .host = xstrdup(or_empty(rd_kafka_MemberDescription_host(member))),
        .instance_id = xstrdup(or_empty(rd_kafka_MemberDescription_group_instance_id(member))),
        .assignment = assignment != NULL ? rd_kafka_topic_partition_list_copy(assignment)
                                         : rd_kafka_topic_partition_list_new(0),
    };
}

void group_members_free(struct group_member *members, size_t count) {
    for (size_t i = 0; members != NULL && i < count; i++) {
        free(members[i].id);
        free(members[i].client_id);
        free(members[i].host);
        free(members[i].instance_id);
        rd_kafka_topic_partition_list_destroy(members[i].assignment);
    }
    free(members);
}

static int take_description(struct group_info *group, struct group_member **members,
                            rd_kafka_event_t *answer, struct error *error) {
    size_t count = 0;
    const rd_kafka_ConsumerGroupDescription_t **descriptions =
        rd_kafka_DescribeConsumerGroups_result_groups(
            rd_kafka_event_DescribeConsumerGroups_result(answer), &count);
    if (count != 1) {
        return error_set(error, "the broker's answer names %zu groups", count);
    }
    const rd_kafka_ConsumerGroupDescription_t *description = descriptions[0];
    const rd_kafka_error_t *problem = rd_kafka_ConsumerGroupDescription_error(description);
    group->error = rd_kafka_error_code(problem);
    if (group->error == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) {
        return 0;
    }
    if (group->error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error_set(error, "%s", rd_kafka_err2str(group->error));
    }
    snprintf(group->assignor, sizeof group->assignor, "%s",
             or_empty(rd_kafka_ConsumerGroupDescription_partition_assignor(description)));
    group->state =
        rd_kafka_consumer_group_state_name(rd_kafka_ConsumerGroupDescription_state(description));
    group->members = rd_kafka_ConsumerGroupDescription_member_count(description);
    *members = xcalloc(group->members + 1, sizeof **members);
    for (size_t i = 0; i < group->members; i++) {
        (*members)[i] = copy_member(rd_kafka_ConsumerGroupDescription_member(description, i));
    }
    return 0;
}

/* As on a new cluster, or after a broker has restarted. */
static bool coordinator_is_not_ready(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS ||
           code == RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE ||
           code == RD_KAFKA_RESP_ERR_NOT_COORDINATOR;
}

static int describe_once(rd_kafka_t *client, const char *name, struct group_info *group,
                         struct group_member **members, int timeout_ms, struct error *error) {
    *group = (struct group_info){.state = "Dead"};
    *members = NULL;
    if (refuse_mock(client, timeout_ms, error) != 0) {
        return -1;
    }
    struct request request =
        request_begin(client, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, timeout_ms);
    rd_kafka_DescribeConsumerGroups(client, &name, 1, request.options, request.queue);
    int result = request_wait(&request, error);
    if (result == 0) {
        result = take_description(group, members, request.answer, error);
    }
    request_end(&request);
    return result;
}

int group_describe_members(rd_kafka_t *client, const char *name, struct group_info *group,
                           struct group_member **members, int timeout_ms, struct error *error) {
    int64_t until_ms = clock_now_ms() + timeout_ms;
    while (describe_once(client, name, group, members, timeout_ms, error) != 0) {
        timeout_ms = (int)(until_ms - clock_now_ms()) - ASK_AGAIN_MS;
        if (!coordinator_is_not_ready(group->error) || timeout_ms < ASK_AGAIN_MS) {
            return -1;
        }
        usleep(ASK_AGAIN_MS * 1000);
    }
    return 0;
}

int group_describe_lane(rd_kafka_t *client, const struct config *config, enum lane_id lane,
                        struct group_info *group, struct group_member **members, int timeout_ms,
                        struct error *error) {
    const char *name = config->lanes[lane].group;
    int result = describe_once(client, name, group, members, timeout_ms, error);
    if (result == 0 || !coordinator_is_not_ready(group->error)) {
        return result;
    }
    rd_kafka_t *fresh = client_open(config, CLIENT_BROWSER, error);
    if (fresh != NULL) {
        result = group_describe_members(fresh, name, group, members, timeout_ms, error);
        rd_kafka_destroy(fresh);
    }
    return result;
}

int group_describe(rd_kafka_t *client, const char *name, struct group_info *group, int timeout_ms,
                   struct error *error) {
    struct group_member *members;
    int result = group_describe_members(client, name, group, &members, timeout_ms, error);
    group_members_free(members, group->members);
    return result;
}

/* Listing. */

static int compare_names(const void *left, const void *right) {
    return strcmp(((const struct property *)left)->name, ((const struct property *)right)->name);
}

static int take_listings(struct properties *states, rd_kafka_event_t *answer, struct error *error) {
    const rd_kafka_ListConsumerGroups_result_t *result =
        rd_kafka_event_ListConsumerGroups_result(answer);
    size_t count = 0;
    const rd_kafka_error_t **problems = rd_kafka_ListConsumerGroups_result_errors(result, &count);
    if (count > 0) {
        return error_set(error, "%s", rd_kafka_error_string(problems[0]));
    }
    const rd_kafka_ConsumerGroupListing_t **listings =
        rd_kafka_ListConsumerGroups_result_valid(result, &count);
    for (size_t i = 0; i < count; i++) {
        properties_add(
            states, rd_kafka_ConsumerGroupListing_group_id(listings[i]),
            rd_kafka_consumer_group_state_name(rd_kafka_ConsumerGroupListing_state(listings[i])));
    }
    if (count > 0) {
        qsort(states->items, states->count, sizeof *states->items, compare_names);
    }
    return 0;
}

int groups_list(rd_kafka_t *client, struct properties *states, int timeout_ms,
                struct error *error) {
    if (refuse_mock(client, timeout_ms, error) != 0) {
        return -1;
    }
    struct request request =
        request_begin(client, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS, timeout_ms);
    rd_kafka_ListConsumerGroups(client, request.options, request.queue);
    int result = request_wait(&request, error);
    if (result == 0) {
        result = take_listings(states, request.answer, error);
    }
    request_end(&request);
    return result;
}

/* Offsets, and deleting. */

static int check_result(const rd_kafka_group_result_t **results, size_t count,
                        struct error *error) {
    if (count != 1) {
        return error_set(error, "the broker's answer names %zu groups", count);
    }
    const rd_kafka_topic_partition_list_t *offsets = rd_kafka_group_result_partitions(results[0]);
    rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_group_result_error(results[0]));
    if (offsets != NULL) {
        code = positions_error(code, offsets);
    }
    switch (code) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        return 0;
    case RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID:
    case RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS:
    case RD_KAFKA_RESP_ERR_NON_EMPTY_GROUP:
        return error_set(error, "it has members; stop them first");
    default:
        return error_set(error, "%s", rd_kafka_err2str(code));
    }
}

rd_kafka_topic_partition_list_t *group_read_offsets(rd_kafka_t *client, const char *name,
                                                    int timeout_ms, struct error *error) {
    rd_kafka_ListConsumerGroupOffsets_t *question =
        rd_kafka_ListConsumerGroupOffsets_new(name, NULL);
    struct request request =
        request_begin(client, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, timeout_ms);
    rd_kafka_ListConsumerGroupOffsets(client, &question, 1, request.options, request.queue);
    rd_kafka_topic_partition_list_t *offsets = NULL;
    if (request_wait(&request, error) == 0) {
        size_t count = 0;
        const rd_kafka_group_result_t **results = rd_kafka_ListConsumerGroupOffsets_result_groups(
            rd_kafka_event_ListConsumerGroupOffsets_result(request.answer), &count);
        if (check_result(results, count, error) == 0) {
            const rd_kafka_topic_partition_list_t *found =
                rd_kafka_group_result_partitions(results[0]);
            offsets = found != NULL ? rd_kafka_topic_partition_list_copy(found)
                                    : rd_kafka_topic_partition_list_new(0);
        }
    }
    request_end(&request);
    rd_kafka_ListConsumerGroupOffsets_destroy(question);
    return offsets;
}

int group_set_offsets(rd_kafka_t *client, const char *name,
                      const rd_kafka_topic_partition_list_t *offsets, int timeout_ms,
                      struct error *error) {
    rd_kafka_AlterConsumerGroupOffsets_t *change =
        rd_kafka_AlterConsumerGroupOffsets_new(name, offsets);
    struct request request =
        request_begin(client, RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS, timeout_ms);
    rd_kafka_AlterConsumerGroupOffsets(client, &change, 1, request.options, request.queue);
    int result = request_wait(&request, error);
    if (result == 0) {
        size_t count = 0;
        const rd_kafka_group_result_t **results = rd_kafka_AlterConsumerGroupOffsets_result_groups(
            rd_kafka_event_AlterConsumerGroupOffsets_result(request.answer), &count);
        result = check_result(results, count, error);
    }
    request_end(&request);
    rd_kafka_AlterConsumerGroupOffsets_destroy(change);
    return result;
}

int group_delete(rd_kafka_t *client, const char *name, int timeout_ms, struct error *error) {
    rd_kafka_DeleteGroup_t *group = rd_kafka_DeleteGroup_new(name);
    struct request request = request_begin(client, RD_KAFKA_ADMIN_OP_DELETEGROUPS, timeout_ms);
    rd_kafka_DeleteGroups(client, &group, 1, request.options, request.queue);
    int result = request_wait(&request, error);
    if (result == 0) {
        size_t count = 0;
        const rd_kafka_group_result_t **results = rd_kafka_DeleteGroups_result_groups(
            rd_kafka_event_DeleteGroups_result(request.answer), &count);
        bool missing = count == 1 && rd_kafka_error_code(rd_kafka_group_result_error(results[0])) ==
                                         RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND;
        result = missing ? 0 : check_result(results, count, error);
    }
    request_end(&request);
    rd_kafka_DeleteGroup_destroy(group);
    return result;
}
