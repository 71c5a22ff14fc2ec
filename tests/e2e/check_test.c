/* `weir check`, and the topics that weir creates, on a real broker. */
#include <stdlib.h>

#include "kafka/client.h"
#include "kafka/compat.h"
#include "kafka/topics_create.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

#define TIMEOUT_MS 30000

static struct printed check(int expected_status) {
    struct printed result = weir_command(NULL, WORDS("check", "--timeout", "30s"));
    ck_assert_msg(result.exit_status == expected_status, "exit status %d: %s", result.exit_status,
                  result.errors);
    return result;
}

static const struct config *config_with(const char *more) {
    return config_from(formatted("[kafka]\nbootstrap.servers = %s\ngroup.id = %s\n[main]\n"
                                 "handler = unused.so\ntopics = ^%s-[a-z]$\n%s",
                                 bootstrap_servers(), the.group, the.topic, more));
}

static const char *source(char letter) {
    return formatted("%s-%c", the.topic, letter);
}

static rd_kafka_t *open_client(const struct config *config, enum client_role role) {
    struct error error;
    rd_kafka_t *client = client_open(config, role, &error);
    ck_assert_msg(client != NULL, "%s", error.text);
    return client;
}

/* The second round works from the same metadata, as an instance that lost the race does. */
static void create_missing(const struct config *config, int expected) {
    rd_kafka_t *client = open_client(config, CLIENT_PRODUCER);
    struct error error = {""};
    struct topics *topics = topics_read(client, config, TIMEOUT_MS, &error);
    ck_assert_msg(topics != NULL, "%s", error.text);
    for (int round = 0; round < 2; round++) {
        int created = topics_create_missing(client, config, topics, TIMEOUT_MS, &error);
        ck_assert_msg(created == expected, "created %d: %s", created, error.text);
    }
    topics_free(topics);
    rd_kafka_destroy(client);
}

START_TEST(created_topics_can_hold_whatever_the_sources_do) {
    create_topic_with(source('a'), 2, WORDS("retention.ms=2592000000"));
    create_topic_with(source('b'), 5, WORDS("max.message.bytes=6000000", "retention.bytes=9999"));
    create_missing(config_with(""), 2);

    const char *outputs[] = {the.retry_topic, the.dlq_topic};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        WAIT_FOR_VALUE(partitions_in(outputs[i]), 5);
        ck_assert_str_eq(topic_setting(outputs[i], "max.message.bytes"), "12000000");
        ck_assert_str_eq(topic_setting(outputs[i], "cleanup.policy"), "delete");
        ck_assert_str_eq(topic_setting(outputs[i], "retention.bytes"), "-1");
    }
    ck_assert_str_eq(topic_setting(the.retry_topic, "retention.ms"), "2592000000");
    ck_assert_str_eq(topic_setting(the.dlq_topic, "retention.ms"), "-1");

    configure("main", "topics = %s, %s", source('a'), source('b'));
    const char *output = check(0).output;
    ASSERT_LACKS(output, "expire");
    ASSERT_LACKS(output, "no room");
}

START_TEST(a_compacted_source_gets_a_retry_topic_that_keeps_everything) {
    create_topic_with(source('a'), 1, WORDS("cleanup.policy=compact"));
    create_missing(config_with("[dlq]\ncreate = false"), 1);
    WAIT_FOR_VALUE(partitions_in(the.retry_topic), 1);
    ck_assert_str_eq(topic_setting(the.retry_topic, "cleanup.policy"), "delete");
    ck_assert_str_eq(topic_setting(the.retry_topic, "retention.ms"), "-1");
    ck_assert_int_eq(partitions_in(the.dlq_topic), 0);
}

START_TEST(a_topic_that_is_created_again_has_another_id) {
    rd_kafka_t *client = open_client(config_with(""), CLIENT_MAIN);
    char first[TOPIC_ID_SIZE];
    char second[TOPIC_ID_SIZE];
    struct error error;
    ck_assert_int_eq(topics_read_id(client, the.topic, first, TIMEOUT_MS, &error), 0);
    ck_assert_str_eq(first, "");
    ck_assert_int_eq(partitions_in(the.topic), 0);
    create_topic(the.topic, 1);
    ck_assert_int_eq(topics_read_id(client, the.topic, first, TIMEOUT_MS, &error), 0);
    delete_topic(the.topic);
    create_topic(the.topic, 1);
    ck_assert_int_eq(topics_read_id(client, the.topic, second, TIMEOUT_MS, &error), 0);
    ck_assert_int_eq(strcmp(first, second) != 0, compat_has_topic_ids());
    rd_kafka_destroy(client);
}

START_TEST(check_names_what_is_missing_and_creates_nothing) {
    configure("main", "topics = %s, ^%s-none", the.topic, the.topic);
    configure("dlq", "create = false");
    struct printed result = check(1);
    ASSERT_HAS(result.errors, formatted("topic %s does not exist", the.topic));
    ASSERT_HAS(result.errors, "set [dlq] create = true");
    ASSERT_HAS(result.output, "-none matches no topic");
    ck_assert_int_eq(partitions_in(the.topic), 0);

    create_topic(the.topic, 3);
    unconfigure("dlq", "create");
    result = check(0);
    ASSERT_HAS(result.output, formatted("%s will be created with 3 partitions", the.dlq_topic));
    ASSERT_HAS(result.output, "replication 1 and min.insync.replicas 1");
    ASSERT_HAS(result.output, formatted("group %s has 0 members", the.retry_group));
    ck_assert_int_eq(partitions_in(the.retry_topic) + partitions_in(the.dlq_topic), 0);
}

START_TEST(check_warns_about_topics_that_lose_records) {
    create_topic(the.topic, 1);
    create_topic_with(the.retry_topic, 1, WORDS("retention.bytes=1048576"));
    create_topic_with(the.dlq_topic, 1,
                      WORDS("cleanup.policy=compact,delete", "retention.ms=86400000"));
    const char *output = check(0).output;
    ASSERT_HAS(output, "drops a backlog above 1MB");
    ASSERT_HAS(output, formatted("warning: topic %s is compacted", the.dlq_topic));
    ASSERT_LACKS(output, formatted("warning: topic %s is compacted", the.retry_topic));
    ASSERT_HAS(output, "expire after 1d");
    ASSERT_HAS(output, "raise its max.message.bytes");
    ASSERT_HAS(output, "has replication 1");
}

static rd_kafka_t *join_with_range(void) {
    rd_kafka_t *member =
        new_client(RD_KAFKA_CONSUMER, WORDS(formatted("group.id=%s", the.group),
                                            "partition.assignment.strategy=range"));
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, the.topic, RD_KAFKA_PARTITION_UA);
    ck_assert_int_eq(rd_kafka_subscribe(member, topics), RD_KAFKA_RESP_ERR_NO_ERROR);
    rd_kafka_topic_partition_list_destroy(topics);
    return member;
}

START_TEST(check_warns_about_idle_members_and_another_assignor) {
    create_topic(the.topic, 1);
    rd_kafka_t *members[] = {join_with_range(), join_with_range()};
    WAIT_FOR_VALUE(stable_members(the.group), 2);
    const char *output = check(0).output;
    ASSERT_HAS(output, "more members (2) than partitions (1)");
    ASSERT_HAS(output, "set [kafka] partition.assignment.strategy = range");

    configure("kafka", "partition.assignment.strategy = roundrobin, RangeAssignor");
    ASSERT_LACKS(check(0).output, "use the assignor");
    rd_kafka_destroy(members[0]);
    rd_kafka_destroy(members[1]);
}

START_TEST(check_lists_the_acl_for_transactions_only_in_that_mode) {
    const char *line = formatted("transactional ids that start with %s: Write", the.group);
    ASSERT_LACKS(weir_command(NULL, WORDS("check", "--offline")).output, line);
    configure("commit", "mode = transaction");
    configure("retry", "topic = none");
    ASSERT_HAS(weir_command(NULL, WORDS("check", "--offline")).output, line);
}

START_TEST(check_does_not_wait_for_the_handlers_dependency) {
    create_topic(the.topic, 1);
    configure("handler", "open = unavailable");
    ASSERT_HAS(check(1).errors, "the script said so");
}

START_TEST(check_tests_postgres_and_its_schema) {
    create_topic(the.topic, 1);
    use_empty_postgres(NULL);
    configure("dedup", "store = postgres");
    configure("dedup", "id = key");
    ASSERT_HAS(check(1).errors, "weir migrate");
    migrate_postgres();
    struct printed result = check(0);
    ASSERT_HAS(result.output, "ok: the Postgres database");
    ASSERT_LACKS(result.output, POSTGRES_PASSWORD);
    stop_postgres();
    ASSERT_LACKS(check(1).errors, POSTGRES_PASSWORD);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("check");
    add_scenario(suite, created_topics_can_hold_whatever_the_sources_do, "sanitize");
    add_scenario(suite, a_compacted_source_gets_a_retry_topic_that_keeps_everything, "");
    add_scenario(suite, a_topic_that_is_created_again_has_another_id, "");
    add_scenario(suite, check_names_what_is_missing_and_creates_nothing, "");
    add_scenario(suite, check_warns_about_topics_that_lose_records, "");
    add_scenario(suite, check_warns_about_idle_members_and_another_assignor, "sanitize");
    add_scenario(suite, check_lists_the_acl_for_transactions_only_in_that_mode, "");
    add_scenario(suite, check_does_not_wait_for_the_handlers_dependency, "");
    add_scenario(suite, check_tests_postgres_and_its_schema, "");
    return suite;
}
