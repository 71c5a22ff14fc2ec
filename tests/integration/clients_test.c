/* Kafka clients, topic metadata and `weir check`, on the mock cluster. */
#include <fcntl.h>
#include <unistd.h>

#include "kafka/client.h"
#include "kafka/compat.h"
#include "kafka/topics_create.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"

#define TIMEOUT_MS 20000

static const struct config *mock_config(const char *topics, const char *kafka) {
    use_mock_cluster();
    return config_from(formatted("[main]\ntopics = %s\nhandler = unused.so\n[kafka]\n"
                                 "bootstrap.servers = %s\ngroup.id = shop\n%s\n",
                                 topics, the.bootstrap, kafka));
}

static rd_kafka_t *open_client(const struct config *config, enum client_role role) {
    struct error error;
    rd_kafka_t *client = client_open(config, role, &error);
    ck_assert_msg(client != NULL, "%s", error.text);
    return client;
}

static const char *property_of(rd_kafka_t *client, const char *name) {
    char value[256] = "";
    size_t size = sizeof value;
    rd_kafka_conf_get(rd_kafka_conf(client), name, value, &size);
    return formatted("%s", value);
}

static struct topics *read_topics(rd_kafka_t *client, const struct config *config) {
    struct error error;
    struct topics *topics = topics_read(client, config, TIMEOUT_MS, &error);
    ck_assert_msg(topics != NULL, "%s", error.text);
    return topics;
}

START_TEST(each_role_gets_its_own_properties_and_no_others) {
    const struct config *config =
        mock_config("a", "group.instance.id = one\nlinger.ms = 2\nfetch.max.bytes = 5000\n"
                         "message.max.bytes = 9000000\nfetch.message.max.bytes = 4000");
    int errors = dup(STDERR_FILENO);
    dup2(open(file_with("log", ""), O_WRONLY), STDERR_FILENO);
    rd_kafka_t *client = open_client(config, (enum client_role)_i);
    dup2(errors, STDERR_FILENO);
    /* The client's own threads may have logged something about the broker by now. */
    const char *log = keep(file_contents(in_folder("log"), 0));
    ck_assert_msg(strstr(log, "CONFWARN") == NULL, "%s", log);

    ck_assert_str_eq(property_of(client, "allow.auto.create.topics"), "false");
    if (_i == CLIENT_PRODUCER) {
        ck_assert_str_eq(property_of(client, "enable.idempotence"), "true");
        ck_assert_str_eq(property_of(client, "message.max.bytes"), "9000000");
        ck_assert_str_eq(property_of(client, "linger.ms"), "2");
    } else {
        ck_assert_str_eq(property_of(client, "group.id"),
                         _i == CLIENT_MAIN ? "shop" : "shop.retry");
        ck_assert_str_eq(property_of(client, "group.instance.id"),
                         _i == CLIENT_RETRY_READER ? "" : "one");
        ck_assert_str_eq(property_of(client, "enable.auto.commit"), "false");
        ck_assert_str_eq(property_of(client, "enable.auto.offset.store"), "false");
        ck_assert_str_eq(property_of(client, "enable.partition.eof"), "true");
        ck_assert_str_eq(property_of(client, "max.partition.fetch.bytes"), "4000");
    }
    rd_kafka_destroy(client);
}

START_TEST(the_readers_errors_do_not_pile_up) {
    const struct config *config = mock_config("a", "statistics.interval.ms = 1");
    rd_kafka_mock_broker_set_down(mock_cluster(), 1);
    rd_kafka_t *reader = open_client(config, CLIENT_RETRY_READER);
    struct error error;
    ck_assert_ptr_null(topics_read(reader, config, 300, &error));
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(reader);
    WAIT_FOR_VALUE(rd_kafka_queue_length(queue), 0);
    rd_kafka_queue_destroy(queue);
    rd_kafka_destroy(reader);
}

START_TEST(reading_topics_finds_names_and_patterns_and_creates_nothing) {
    const struct config *config = mock_config("^pay, payments, absent", "");
    create_topic("payments", 3);
    create_topic("payouts", 2);
    create_topic("repay", 1);
    create_topic("shop.dlq", 5);
    rd_kafka_t *client = open_client(config, CLIENT_PRODUCER);
    topics_free(read_topics(client, config));

    struct topics *topics = read_topics(client, config);
    ck_assert_uint_eq(topics->source_count, 3);
    ck_assert_int_eq(topics_find(topics, "payments")->partitions, 3);
    ck_assert_int_eq(topics_find(topics, "payouts")->replication, 1);
    ck_assert_int_eq(topics_find(topics, "absent")->partitions, 0);
    ck_assert_int_eq(topics->retry.error, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
    ck_assert_int_eq(topics_find(topics, "shop.dlq")->partitions, 5);
    ck_assert_ptr_null(topics_find(topics, "repay"));

    struct error error;
    ck_assert_int_eq(topics_create_missing(client, config, topics, TIMEOUT_MS, &error), -1);
    ASSERT_HAS(error.text, "cannot create topic shop.retry");
    ASSERT_HAS(error.text, "not supported");

    rd_kafka_t *consumer = open_client(config, CLIENT_MAIN);
    char id[TOPIC_ID_SIZE] = "unset";
    ck_assert_msg(topics_read_id(consumer, "payments", id, TIMEOUT_MS, &error) == 0, "%s",
                  error.text);
    ck_assert_str_eq(id, topics_find(topics, "payments")->id);
    rd_kafka_destroy(consumer);
    topics_free(topics);
    rd_kafka_destroy(client);
}

/* Like a broker as it comes, the mock cluster creates any topic that a request allows it to. */
START_TEST(asking_about_a_topic_by_name_does_not_create_it) {
    const struct config *config = mock_config("payments, absent", "");
    create_topic("payments", 3);
    rd_kafka_t *client = open_client(config, (enum client_role)_i);
    for (int round = 0; round < 2; round++) {
        struct topics *topics = read_topics(client, config);
        ck_assert_int_eq(topics_find(topics, "payments")->partitions, 3);
        ck_assert_int_eq(topics_find(topics, "payments")->replication, 1);
        ck_assert_int_eq(topics_find(topics, "absent")->partitions, 0);
        ck_assert_int_eq(topics->dlq.error, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
        topics_free(topics);

        int32_t count = -1;
        struct error error;
        ck_assert_int_eq(topics_count_partitions(client, "other", &count, TIMEOUT_MS, &error), 0);
        ck_assert_int_eq(count, 0);
    }
    rd_kafka_destroy(client);
}

START_TEST(nothing_is_created_without_a_source) {
    const struct config *config = mock_config("absent", "");
    rd_kafka_t *client = open_client(config, CLIENT_PRODUCER);
    struct topics *topics = read_topics(client, config);
    struct error error;
    ck_assert_int_eq(topics_create_missing(client, config, topics, TIMEOUT_MS, &error), 0);
    topics_free(topics);
    rd_kafka_destroy(client);
}

START_TEST(check_warns_offline_and_lists_the_acls) {
    use_mock_cluster();
    rd_kafka_mock_broker_set_down(mock_cluster(), 1);
    struct printed calm = weir_command(NULL, WORDS("check", "--offline"));
    ck_assert_int_eq(calm.exit_status, 0);
    ASSERT_HAS(calm.output, "\nworkers = 8\n");
    ASSERT_HAS(calm.output, formatted("group %s: Read", the.retry_group));
    ASSERT_HAS(calm.output, compat_warning() != NULL ? " 1 warning" : " 0 warnings");

    configure("kafka", "heartbeat.interval.ms = 2001");
    configure("kafka", "max.poll.interval.ms = 10000");
    configure("kafka", "auto.offset.reset = latest");
    configure("handler", "colour = red # or blue");
    struct printed worried = weir_command(NULL, WORDS("check", "--offline"));
    ck_assert_int_eq(worried.exit_status, 0);
    ASSERT_HAS(worried.output, "warning: heartbeat.interval.ms (2001)");
    ASSERT_HAS(worried.output, "warning: [main] drain (25s) does not fit");
    ASSERT_HAS(worried.output, "warning: auto.offset.reset = latest");
    ASSERT_HAS(worried.output, "part of the value of [handler] colour");
}

START_TEST(check_tells_a_bad_config_from_a_failed_test) {
    use_mock_cluster();
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    create_topic(the.dlq_topic, 1);
    struct printed good = weir_command(NULL, WORDS("check"));
    ck_assert_msg(good.exit_status == 0, "%s", good.errors);
    ASSERT_HAS(good.output, "scripted.so loads and opens");

    configure("handler", "open = fail");
    rd_kafka_mock_broker_set_down(mock_cluster(), 1);
    struct printed failed = weir_command(NULL, WORDS("check", "--timeout", "1s"));
    ck_assert_int_eq(failed.exit_status, 1);
    ASSERT_HAS(failed.errors, formatted("error: cannot reach the cluster at %s", the.bootstrap));
    ASSERT_HAS(failed.output, "failed: 2 errors");

    configure("kafka", "security.protocol = ssl");
    configure("kafka", "ssl.ca.location = absent.pem");
    struct printed refused = weir_command(NULL, WORDS("check"));
    ck_assert_int_eq(refused.exit_status, 2);
    ASSERT_HAS(refused.errors, "ssl.ca.location");

    configure("main", "wokers = 1");
    ck_assert_int_eq(weir_command(NULL, WORDS("check", "--offline")).exit_status, 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("clients");
    add_scenario_loop(suite, each_role_gets_its_own_properties_and_no_others, "sanitize",
                      CLIENT_PRODUCER + 1);
    add_scenario(suite, the_readers_errors_do_not_pile_up, "sanitize");
    add_scenario(suite, reading_topics_finds_names_and_patterns_and_creates_nothing, "sanitize");
    add_scenario_loop(suite, asking_about_a_topic_by_name_does_not_create_it, "sanitize",
                      CLIENT_PRODUCER + 1);
    add_scenario(suite, nothing_is_created_without_a_source, "sanitize");
    add_scenario(suite, check_warns_offline_and_lists_the_acls, "sanitize");
    add_scenario(suite, check_tells_a_bad_config_from_a_failed_test, "sanitize");
    return suite;
}
