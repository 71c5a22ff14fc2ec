/* Brokers that are away, move the coordinator, or refuse. */
#include "config/kafka_catalog.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

enum {
    API_FETCH = 1,
    API_OFFSET_COMMIT = 8,
    API_JOIN_GROUP = 11,
};

static void handle_more(int count) {
    produce_many(count, "fail*1");
    WAIT_LONG_UNTIL(120, all_is_committed());
    ck_assert_int_eq(count_succeeded(), written_to(the.topic));
}

static void wait_for_complaint(struct instance *weir, int times) {
    WAIT_FOR_VALUE(times_logged(weir, formatted("cannot reach a broker at %s", the.bootstrap)),
                   times);
    ck_assert(status_mentions(weir, "cannot reach a broker"));
}

START_TEST(a_broker_that_is_down_at_start_or_goes_away_is_waited_out) {
    use_private_broker();
    create_topic(the.topic, 2);
    configure("retry", "attempts = 100000");
    kill_broker();
    struct instance *weir = start_weir();
    wait_for_complaint(weir, 1);
    restart_broker();
    handle_more(20);

    /* These end, and must be forwarded or committed, while the broker is away. */
    PRODUCE(.key = "a", .value = "wait-for=away fail*1");
    PRODUCE(.key = "a", .value = "");
    PRODUCE(.key = "b", .value = "wait-for=away");
    flush_produced();
    WAIT_UNTIL(calls_on(0, 10).count > 0 && calls_on(0, 12).count > 0);
    kill_broker();
    raise_flag("away");
    wait_for_complaint(weir, 2);
    restart_broker();
    handle_more(20);
    assert_key_order(100000);
    WAIT_FOR_VALUE(times_logged(weir, "the brokers are reachable again"), 2);
    stop_weir(weir);
}

START_TEST(a_frozen_broker_is_reported_and_waited_out) {
    use_private_broker();
    create_topic(the.topic, 2);
    struct instance *weir = start_weir();
    handle_more(20);
    freeze_broker();
    wait_for_complaint(weir, 1);
    WAIT_FOR_VALUE(metric_of(weir, "main", "assignments_lost_total"), 1);
    thaw_broker();
    close_admin();
    handle_more(20);
    stop_weir(weir);
}

/* A broker that has lost its place in the cluster still answers, but with no brokers. The library
 * then starts afresh only if it wins a race with itself, and with this strategy never. */
START_TEST(a_cluster_that_names_no_broker_for_a_while_is_found_again) {
    if (!test_needs(kafka_catalog_find("metadata.recovery.strategy") != NULL, "librdkafka 2.10")) {
        return;
    }
    use_private_broker();
    create_topic(the.topic, 2);
    configure("kafka", "metadata.recovery.strategy = none");
    configure("kafka", "topic.metadata.refresh.interval.ms = 500");
    struct instance *weir = start_weir();
    handle_more(20);
    close_producer();
    close_admin();
    kafka_tool(WORDS("cluster", "unregister", "--id", "1"), NULL);
    WAIT_UNTIL(times_logged(weir, "goes back to bootstrap.servers") >= 3);
    kill_broker();
    restart_broker();
    handle_more(20);
    stop_weir(weir);
}

static void create_topics(void) {
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    create_topic(the.dlq_topic, 1);
}

START_TEST(refused_commits_are_sent_again) {
    use_mock_cluster();
    create_topics();
    rd_kafka_mock_push_request_errors(
        mock_cluster(), API_OFFSET_COMMIT, 3, RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS,
        RD_KAFKA_RESP_ERR_NOT_COORDINATOR, RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS);
    PRODUCE(.value = "");
    struct instance *weir = START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    WAIT_UNTIL(has_logged(weir, "commits are getting through again"));
    ck_assert(has_logged(weir, "a commit failed"));
    ck_assert_int_eq(count_calls(), 1);
}

/* The library tries such a fetch again and again, and says nothing. */
START_TEST(a_partition_that_kafka_does_not_deliver_is_named) {
    use_mock_cluster();
    create_topics();
    struct instance *weir = START_WEIR(.lane = "main");
    PRODUCE(.value = "");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    for (int i = 0; i < 1000; i++) {
        rd_kafka_mock_push_request_errors(mock_cluster(), API_FETCH, 1,
                                          RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH);
    }
    HOLDS_FOR(500, count_calls() == 1);
    PRODUCE(.value = "");
    flush_produced();
    WAIT_UNTIL(status_mentions(weir, "Kafka is delivering nothing"));
    ck_assert(!status_mentions(weir, "CPU"));
    rd_kafka_mock_clear_request_errors(mock_cluster(), API_FETCH);
    WAIT_FOR_VALUE(count_succeeded(), 2);
}

static void set_coordinator(rd_kafka_mock_cluster_t *cluster, int32_t broker) {
    rd_kafka_mock_coordinator_set(cluster, "group", the.group, broker);
    rd_kafka_mock_coordinator_set(cluster, "group", the.retry_group, broker);
}

/* Broker 1 has the data. Broker 2 is the coordinator until it goes down, and broker 3 after. */
START_TEST(a_coordinator_that_moves_is_waited_for_and_followed) {
    the.bootstrap = "";
    rd_kafka_t *owner = new_client(RD_KAFKA_PRODUCER, NULL);
    rd_kafka_mock_cluster_t *cluster = rd_kafka_mock_cluster_new(owner, 3);
    the.bootstrap = keep(strdup(rd_kafka_mock_cluster_bootstraps(cluster)));
    const char *topics[] = {the.topic, the.retry_topic, the.dlq_topic};
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        rd_kafka_mock_topic_create(cluster, topics[i], 1, 1);
        rd_kafka_mock_partition_set_leader(cluster, topics[i], 0, 1);
    }
    set_coordinator(cluster, 2);
    configure("kafka", "session.timeout.ms = 120000");
    produce_many(5, "fail*1");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(number_in(partition_status(weir, the.retry_topic, 0), "committed"), 5);

    /* The mock can leave a connection to a downed broker open and silent, so the test's own clients
     * rest meanwhile. */
    produce_many(5, "wait-for=away fail*1");
    close_producer();
    close_admin();
    rd_kafka_mock_broker_set_down(cluster, 2);
    raise_flag("away");
    WAIT_UNTIL(has_logged(weir, "a commit is waiting for the coordinator"));
    ck_assert(status_mentions(weir, "coordinator"));
    set_coordinator(cluster, 3);
    WAIT_UNTIL(has_logged(weir, "commits are getting through again"));
    WAIT_FOR_VALUE(number_in(partition_status(weir, the.retry_topic, 0), "committed"), 10);
    rd_kafka_mock_broker_set_up(cluster, 2);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), 10);
    ck_assert_int_eq(count_calls(), 2 * 10);
    stop_weir(weir);
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(owner);
}

START_TEST(a_group_that_is_forbidden_ends_the_run_with_the_remedy) {
    use_mock_cluster();
    create_topics();
    rd_kafka_mock_push_request_errors(mock_cluster(), API_JOIN_GROUP, 1,
                                      RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED);
    struct instance *weir = start_weir();
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert_int_eq(times_matched(weir, "cannot go on: .*authorization failed.*ACLs"), 1);
}

START_TEST(a_session_timeout_that_the_broker_refuses_ends_the_run_with_the_remedy) {
    create_topic(the.topic, 1);
    configure("kafka", "session.timeout.ms = 900");
    struct instance *weir = start_weir();
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert(has_logged(weir, "group.min.session.timeout.ms"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("broker trouble");
    add_scenario(suite, a_broker_that_is_down_at_start_or_goes_away_is_waited_out, "slow");
    add_scenario(suite, a_frozen_broker_is_reported_and_waited_out, "slow");
    add_scenario(suite, a_cluster_that_names_no_broker_for_a_while_is_found_again, "slow sanitize");
    add_scenario(suite, refused_commits_are_sent_again, "");
    add_scenario(suite, a_coordinator_that_moves_is_waited_for_and_followed, "slow");
    add_scenario(suite, a_group_that_is_forbidden_ends_the_run_with_the_remedy, "");
    add_scenario(suite, a_session_timeout_that_the_broker_refuses_ends_the_run_with_the_remedy,
                 "sanitize");
    add_scenario(suite, a_partition_that_kafka_does_not_deliver_is_named, "slow");
    return suite;
}
