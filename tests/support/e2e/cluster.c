#include "tests/support/e2e/cluster.h"

#include <string.h>

#include "base/alloc.h"
#include "kafka/rebootstrap.h"
#include "tests/support/e2e/broker.h"
#include "tests/support/e2e/messages.h"
#include "tests/support/e2e/scenario.h"
#include "tests/support/e2e/waiting.h"

enum {
    TIMEOUT_MS = WAIT_LIMIT_S * 1000,
    /* For a request that is repeated. One sent to a broker that is away is never answered. */
    ONE_TRY_MS = 5000,
};

static rd_kafka_t *admin;
static bool will_close_admin;
static rd_kafka_queue_t *replies;
static rd_kafka_event_t *reply;

/* Clients. */

const char *bootstrap_servers(void) {
    ck_assert_msg(the.bootstrap != NULL, "no broker: run this suite with scripts/with-broker");
    return the.bootstrap;
}

static const char *name_of(const char *setting) {
    return keep(strndup(setting, strcspn(setting, "=")));
}

static const char *value_of(const char *setting) {
    return strchr(setting, '=') + 1;
}

static void apply(rd_kafka_conf_t *conf, const char *const *settings) {
    char error[512];
    for (; settings != NULL && *settings != NULL; settings++) {
        rd_kafka_conf_res_t result =
            rd_kafka_conf_set(conf, name_of(*settings), value_of(*settings), error, sizeof error);
        ck_assert_msg(result == RD_KAFKA_CONF_OK, "%s", error);
    }
}

rd_kafka_t *new_client(rd_kafka_type_t type, const char *const *settings) {
    char error[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    apply(conf, WORDS(formatted("bootstrap.servers=%s", bootstrap_servers()), "log_level=0",
                      "allow.auto.create.topics=false", "reconnect.backoff.max.ms=500",
                      "socket.nagle.disable=true"));
    apply(conf, settings);
    rebootstrap_when_needed(conf);
    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof error);
    ck_assert_msg(client != NULL, "%s", error);
    return client;
}

void close_admin(void) {
    if (admin != NULL) {
        rd_kafka_event_destroy(reply);
        rd_kafka_queue_destroy(replies);
        rd_kafka_destroy_flags(admin, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    }
    admin = NULL;
    reply = NULL;
}

/* Every request starts here, so that it sees what the test has produced. */
static void prepare_request(void) {
    flush_produced();
    if (admin == NULL) {
        /* A client with no group of its own crashes in librdkafka when a look-up of commits is
         * answered with "not coordinator". This one never joins its group. */
        admin = new_client(RD_KAFKA_CONSUMER, WORDS("group.id=test-admin"));
        replies = rd_kafka_queue_new(admin);
    }
    if (!will_close_admin) {
        will_close_admin = true;
        when_done(close_admin);
    }
}

/* The reply lasts until the next one. */
static bool succeeded(void) {
    rd_kafka_event_destroy(reply);
    reply = rd_kafka_queue_poll(replies, -1);
    return rd_kafka_event_error(reply) == RD_KAFKA_RESP_ERR_NO_ERROR;
}

static void expect_success(void) {
    ck_assert_msg(succeeded(), "%s", rd_kafka_event_error_string(reply));
}

static void expect_no_error(rd_kafka_resp_err_t error) {
    ck_assert_msg(error == RD_KAFKA_RESP_ERR_NO_ERROR, "%s", rd_kafka_err2str(error));
}

/* Topics. */

int partitions_in(const char *topic) {
    const struct rd_kafka_metadata *metadata = NULL;
    prepare_request();
    WAIT_UNTIL(rd_kafka_metadata(admin, 1, NULL, &metadata, ONE_TRY_MS) == 0);
    int count = 0;
    for (int i = 0; i < metadata->topic_cnt; i++) {
        if (strcmp(metadata->topics[i].topic, topic) == 0) {
            count = metadata->topics[i].partition_cnt;
        }
    }
    rd_kafka_metadata_destroy(metadata);
    return count;
}

/* The library answers from the leaders that it has cached, and a broker that has just thawed has
 * none for a moment. So a failure replaces the client. */
static bool read_end(const char *topic, int partition, int64_t *end) {
    int64_t start;
    prepare_request();
    if (rd_kafka_query_watermark_offsets(admin, topic, partition, &start, end, ONE_TRY_MS) == 0) {
        return true;
    }
    close_admin();
    return false;
}

int64_t end_offset(const char *topic, int partition) {
    int64_t end;
    WAIT_UNTIL(read_end(topic, partition, &end));
    return end;
}

int64_t written_to(const char *topic) {
    int64_t sum = 0;
    for (int partition = partitions_in(topic) - 1; partition >= 0; partition--) {
        sum += end_offset(topic, partition);
    }
    return sum;
}

/* A partition is listed a moment before its leader serves it. */
static void wait_for_leaders(const char *topic, int partitions) {
    WAIT_FOR_VALUE(partitions_in(topic), partitions);
    written_to(topic);
}

void create_topic_with(const char *topic, int partitions, const char *const *settings) {
    if (mock_cluster() != NULL) {
        expect_no_error(rd_kafka_mock_topic_create(mock_cluster(), topic, partitions, 1));
        return;
    }
    prepare_request();
    rd_kafka_NewTopic_t *request = rd_kafka_NewTopic_new(topic, partitions, 1, NULL, 0);
    for (; settings != NULL && *settings != NULL; settings++) {
        rd_kafka_NewTopic_set_config(request, name_of(*settings), value_of(*settings));
    }
    rd_kafka_CreateTopics(admin, &request, 1, NULL, replies);
    rd_kafka_NewTopic_destroy(request);
    expect_success();
    size_t count;
    expect_no_error(
        rd_kafka_topic_result_error(rd_kafka_CreateTopics_result_topics(reply, &count)[0]));
    wait_for_leaders(topic, partitions);
}

void create_topic(const char *topic, int partitions) {
    create_topic_with(topic, partitions, NULL);
}

void grow_topic(const char *topic, int partitions) {
    prepare_request();
    rd_kafka_NewPartitions_t *request =
        rd_kafka_NewPartitions_new(topic, (size_t)partitions, NULL, 0);
    rd_kafka_CreatePartitions(admin, &request, 1, NULL, replies);
    rd_kafka_NewPartitions_destroy(request);
    expect_success();
    wait_for_leaders(topic, partitions);
    close_producer(); /* it remembers the old partitions */
}

void delete_topic(const char *topic) {
    prepare_request();
    rd_kafka_DeleteTopic_t *request = rd_kafka_DeleteTopic_new(topic);
    rd_kafka_DeleteTopics(admin, &request, 1, NULL, replies);
    rd_kafka_DeleteTopic_destroy(request);
    expect_success();
    WAIT_FOR_VALUE(partitions_in(topic), 0);
    close_producer(); /* it remembers the old topic */
}

static rd_kafka_topic_partition_list_t *list_of(const char *topic, int partition, int64_t offset) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, partition)->offset = offset;
    return list;
}

void delete_records_before(const char *topic, int partition, int64_t offset) {
    prepare_request();
    rd_kafka_topic_partition_list_t *list = list_of(topic, partition, offset);
    rd_kafka_DeleteRecords_t *request = rd_kafka_DeleteRecords_new(list);
    rd_kafka_DeleteRecords(admin, &request, 1, NULL, replies);
    rd_kafka_DeleteRecords_destroy(request);
    rd_kafka_topic_partition_list_destroy(list);
    expect_success();
    expect_no_error(rd_kafka_DeleteRecords_result_offsets(reply)->elems[0].err);
}

const char *topic_setting(const char *topic, const char *name) {
    prepare_request();
    rd_kafka_ConfigResource_t *request =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(admin, &request, 1, NULL, replies);
    rd_kafka_ConfigResource_destroy(request);
    expect_success();
    size_t count;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(
        rd_kafka_DescribeConfigs_result_resources(reply, &count)[0], &count);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0) {
            return keep(xstrdup(rd_kafka_ConfigEntry_value(entries[i])));
        }
    }
    return "";
}

void alter_topic(const char *topic, const char *const *settings) {
    prepare_request();
    rd_kafka_ConfigResource_t *request =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    for (const char *const *setting = settings; *setting != NULL; setting++) {
        rd_kafka_ConfigResource_set_config(request, name_of(*setting), value_of(*setting));
    }
    rd_kafka_AlterConfigs(admin, &request, 1, NULL, replies);
    rd_kafka_ConfigResource_destroy(request);
    expect_success();
    size_t count;
    expect_no_error(
        rd_kafka_ConfigResource_error(rd_kafka_AlterConfigs_result_resources(reply, &count)[0]));
    for (; *settings != NULL; settings++) {
        WAIT_UNTIL(strcmp(topic_setting(topic, name_of(*settings)), value_of(*settings)) == 0);
    }
}

/* Groups. Requests are repeated, since a new coordinator refuses them for a while. */

static const rd_kafka_topic_partition_list_t *
offsets_in(const rd_kafka_group_result_t *const *results) {
    if (rd_kafka_group_result_error(results[0]) != NULL) {
        return NULL;
    }
    const rd_kafka_topic_partition_list_t *list = rd_kafka_group_result_partitions(results[0]);
    if (list == NULL || list->cnt == 0) {
        return NULL; /* how the library reports a refusal of the whole request */
    }
    for (int i = 0; i < list->cnt; i++) {
        if (list->elems[i].err != RD_KAFKA_RESP_ERR_NO_ERROR) {
            return NULL;
        }
    }
    return list;
}

static const rd_kafka_topic_partition_list_t *
try_fetching_commits(const char *group, const rd_kafka_topic_partition_list_t *list) {
    size_t count;
    rd_kafka_ListConsumerGroupOffsets_t *request =
        rd_kafka_ListConsumerGroupOffsets_new(group, list);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(admin, RD_KAFKA_ADMIN_OP_ANY);
    rd_kafka_AdminOptions_set_request_timeout(options, ONE_TRY_MS, NULL, 0);
    rd_kafka_ListConsumerGroupOffsets(admin, &request, 1, options, replies);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_ListConsumerGroupOffsets_destroy(request);
    return succeeded() ? offsets_in(rd_kafka_ListConsumerGroupOffsets_result_groups(reply, &count))
                       : NULL;
}

static const rd_kafka_topic_partition_t *commit_of(const char *group, const char *topic,
                                                   int partition) {
    prepare_request();
    const rd_kafka_topic_partition_list_t *commits;
    rd_kafka_topic_partition_list_t *list = list_of(topic, partition, RD_KAFKA_OFFSET_INVALID);
    WAIT_UNTIL((commits = try_fetching_commits(group, list)) != NULL);
    rd_kafka_topic_partition_list_destroy(list);
    return &commits->elems[0];
}

int64_t committed_offset(const char *group, const char *topic, int partition) {
    int64_t offset = commit_of(group, topic, partition)->offset;
    return MAX(offset, -1);
}

const char *committed_metadata(const char *group, const char *topic, int partition) {
    const rd_kafka_topic_partition_t *commit = commit_of(group, topic, partition);
    return commit->metadata != NULL ? keep(strndup(commit->metadata, commit->metadata_size)) : "";
}

int64_t lag_of(const char *group, const char *topic) {
    int64_t lag = 0;
    for (int partition = partitions_in(topic) - 1; partition >= 0; partition--) {
        int64_t committed = committed_offset(group, topic, partition);
        int64_t end = end_offset(topic, partition);
        ck_assert_msg(committed <= end, "%s committed past the end of %s", group, topic);
        lag += end - MAX(committed, 0);
    }
    return lag;
}

bool all_is_committed(void) {
    return lag_of(the.group, the.topic) == 0 && lag_of(the.retry_group, the.retry_topic) == 0;
}

static bool try_committing(const char *group, const rd_kafka_topic_partition_list_t *list) {
    size_t count;
    rd_kafka_AlterConsumerGroupOffsets_t *request =
        rd_kafka_AlterConsumerGroupOffsets_new(group, list);
    rd_kafka_AlterConsumerGroupOffsets(admin, &request, 1, NULL, replies);
    rd_kafka_AlterConsumerGroupOffsets_destroy(request);
    return succeeded() &&
           offsets_in(rd_kafka_AlterConsumerGroupOffsets_result_groups(reply, &count)) != NULL;
}

void set_committed(const char *group, const char *topic, int partition, int64_t offset,
                   const char *metadata) {
    prepare_request();
    rd_kafka_topic_partition_list_t *list = list_of(topic, partition, offset);
    if (metadata != NULL) {
        list->elems[0].metadata = xstrdup(metadata);
        list->elems[0].metadata_size = strlen(metadata);
    }
    WAIT_UNTIL(try_committing(group, list));
    rd_kafka_topic_partition_list_destroy(list);
}

int stable_members(const char *group) {
    prepare_request();
    rd_kafka_DescribeConsumerGroups(admin, &group, 1, NULL, replies);
    if (!succeeded()) {
        return -1;
    }
    size_t count;
    const rd_kafka_ConsumerGroupDescription_t *description =
        rd_kafka_DescribeConsumerGroups_result_groups(reply, &count)[0];
    if (rd_kafka_ConsumerGroupDescription_state(description) !=
        RD_KAFKA_CONSUMER_GROUP_STATE_STABLE) {
        return -1;
    }
    return (int)rd_kafka_ConsumerGroupDescription_member_count(description);
}
