/* A cluster whose answers are behind or in error, staged on the mock cluster. */
#include "tests/support/e2e/letters.h"

enum {
    LEADER = 1,
    FOLLOWER = 2,
};

static rd_kafka_t *owner;
static rd_kafka_mock_cluster_t *pair;

static void end_pair(void) {
    rd_kafka_mock_cluster_destroy(pair);
    rd_kafka_destroy(owner);
}

static void use_two_brokers(void) {
    the.bootstrap = "";
    owner = new_client(RD_KAFKA_PRODUCER, NULL);
    pair = rd_kafka_mock_cluster_new(owner, 2);
    when_done(end_pair);
    the.bootstrap = rd_kafka_mock_cluster_bootstraps(pair);
    const char *journal = formatted("%s.replays", the.dlq_topic);
    for (const char *const *topic = WORDS(the.topic, the.retry_topic, the.dlq_topic, journal);
         *topic != NULL; topic++) {
        ck_assert_int_eq(rd_kafka_mock_topic_create(pair, *topic, 1, 2), 0);
        ck_assert_int_eq(rd_kafka_mock_partition_set_leader(pair, *topic, 0, LEADER), 0);
    }
    configure("kafka", "client.rack = near");
    /* A mock follower reports its own high watermark, but the leader's stable offset. */
    configure("kafka", "isolation.level = read_uncommitted");
}

/* The mock cluster sends every consumer there, whatever its rack. */
static void let_follower_lag(const char *topic, int64_t end) {
    flush_produced();
    rd_kafka_mock_partition_set_follower(pair, topic, 0, FOLLOWER);
    rd_kafka_mock_partition_set_follower_wmarks(pair, topic, 0, 0, end);
}

static void catch_up(const char *topic) {
    rd_kafka_mock_partition_set_follower_wmarks(pair, topic, 0, -1, -1);
}

static void write_retry(const char *key, const char *offset) {
    PRODUCE(.topic = the.retry_topic, .key = key, .value = "",
            .headers = HEADERS({.name = "weir.topic", .value = the.topic},
                               {.name = "weir.partition", .value = "0"},
                               {.name = "weir.offset", .value = offset}));
    flush_produced();
}

START_TEST(a_lagging_follower_does_not_end_the_scan_for_parked_keys) {
    use_two_brokers();
    write_retry("early", "0");
    write_retry("middle", "1");
    write_retry("late", "2");
    PRODUCE(.key = "late", .value = "");
    PRODUCE(.key = "free", .value = "");
    let_follower_lag(the.retry_topic, 1);
    struct instance *weir = START_WEIR(.lane = "main");
    WAIT_UNTIL(has_logged(weir, "assigned"));
    HOLDS_FOR(1000, count_calls() == 0);
    catch_up(the.retry_topic);
    WAIT_UNTIL(has_succeeded(0, 1));
    ck_assert_int_eq(metric_of(weir, "main", "parked_keys"), 3);
    ck_assert_int_eq(count_calls(), 1);
}

START_TEST(a_lagging_follower_does_not_end_a_scan_of_dead_letters) {
    use_two_brokers();
    for (int i = 0; i < 3; i++) {
        DEAD_LETTER(.offset = i);
        flush_produced();
    }
    ck_assert_int_eq(open_letters(), 3);
    let_follower_lag(the.dlq_topic, 1);
    struct child replay = start_replay("0", in_folder("replay.log"));
    WAIT_UNTIL(written_to(the.retry_topic) > 0);
    catch_up(the.dlq_topic);
    ck_assert_int_eq(child_wait(&replay), 0);
    assert_each_replayed_once(3);
}

static const rd_kafka_resp_err_t errors[] = {RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
                                             RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED};

START_TEST(a_journal_that_cannot_be_described_is_not_taken_for_empty) {
    use_mock_cluster();
    create_all_topics(1);
    DEAD_LETTER(.offset = 0);
    const char *journal = formatted("%s.replays", the.dlq_topic);
    create_topic(journal, 1);
    ck_assert_int_eq(replay_all(), 1);
    rd_kafka_mock_topic_set_error(mock_cluster(), journal, errors[_i]);
    const char *expected = formatted("topic %s (%s)", journal, rd_kafka_err2str(errors[_i]));
    WAIT_UNTIL(strstr(RUN(1, "dlq", "summary", "--timeout", "500ms").errors, expected) != NULL);
    rd_kafka_mock_topic_set_error(mock_cluster(), journal, RD_KAFKA_RESP_ERR_NO_ERROR);
    ck_assert_int_eq(replay_all(), 0);
}

START_TEST(an_error_about_a_source_is_not_called_its_absence) {
    use_mock_cluster();
    create_all_topics(1);
    rd_kafka_mock_topic_set_error(mock_cluster(), the.topic, errors[0]);
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, rd_kafka_err2str(errors[0])));
    ck_assert(!has_logged(weir, "is missing"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("unsure cluster");
    add_scenario(suite, a_lagging_follower_does_not_end_the_scan_for_parked_keys, "slow");
    add_scenario(suite, a_lagging_follower_does_not_end_a_scan_of_dead_letters, "slow");
    add_scenario_loop(suite, a_journal_that_cannot_be_described_is_not_taken_for_empty, "", 2);
    add_scenario(suite, an_error_about_a_source_is_not_called_its_absence, "");
    return suite;
}
