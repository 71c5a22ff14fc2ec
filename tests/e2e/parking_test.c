/* Key order through the retry topic. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

enum {
    ENDLESS = 100000,
};

static void begin(int partitions) {
    create_topic(the.topic, partitions);
    configure("retry", "attempts = %d", ENDLESS);
    raise_flag("broken");
}

/* Offset 0 is left in the retry topic, and its forward is committed. */
static void park_a_key(int partition) {
    PRODUCE(.partition = partition, .key = "parked", .value = "fail-while=broken");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, partition), 1);
}

/* A free key's record, written after the parked key's, shows that the lane has read both. */
static void assert_key_is_parked(int partition) {
    int64_t offset = end_offset(the.topic, partition);
    PRODUCE(.partition = partition, .key = "parked", .value = "");
    PRODUCE(.partition = partition, .key = "free", .value = "");
    flush_produced();
    WAIT_UNTIL(has_succeeded(partition, offset + 1));
    ck_assert_uint_eq(calls_on(partition, offset).count, 0);
}

static void recover(void) {
    lower_flag("broken");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_succeeded(), written_to(the.topic));
    assert_key_order(ENDLESS);
}

START_TEST(a_key_waits_for_its_retry_while_others_go_on) {
    begin(1);
    struct instance *weir = start_weir();
    park_a_key(0);
    assert_key_is_parked(0);
    ck_assert_int_eq(metric_of(weir, "main", "parked_keys"), 1);
    recover();
    ck_assert_int_eq(metric_of(weir, "main", "parked_keys"), 0);
    ck_assert_int_eq(written_to(the.retry_topic), 1);
    stop_weir(weir);
}

START_TEST(a_dead_letter_releases_its_key_and_null_keys_never_wait) {
    create_topic(the.topic, 1);
    PRODUCE(.key = "a", .value = "fail*2 wait-for=end fail");
    PRODUCE(.value = "fail*2 wait-for=end");
    PRODUCE(.key = "a", .value = "");
    start_weir();
    WAIT_FOR_VALUE(count_calls(), 6);
    PRODUCE(.value = "");
    WAIT_UNTIL(written_to(the.topic) == 4 && has_succeeded(0, 3));
    ck_assert_uint_eq(calls_on(0, 2).count, 0);
    raise_flag("end");
    WAIT_UNTIL(has_succeeded(0, 2));
    ck_assert_int_eq(written_to(the.dlq_topic), 1);
}

/* Open, it would hide the forward after it. Committed, its marker is the last thing in the log. */
START_TEST(a_transaction_in_the_retry_topic_neither_cuts_nor_stalls_the_scan) {
    begin(1);
    create_topic(the.retry_topic, 1);
    rd_kafka_t *other =
        new_client(RD_KAFKA_PRODUCER, WORDS(formatted("transactional.id=%s", the.group)));
    ck_assert_ptr_null(rd_kafka_init_transactions(other, -1));
    ck_assert_ptr_null(rd_kafka_begin_transaction(other));
    rd_kafka_producev(other, RD_KAFKA_V_TOPIC(the.retry_topic),
                      RD_KAFKA_V_HEADER("weir.group", "another", -1), RD_KAFKA_V_END);
    rd_kafka_flush(other, -1);
    struct instance *first = START_WEIR(.lane = "main");
    park_a_key(0);
    stop_weir(first);
    if (_i == 1) {
        ck_assert_ptr_null(rd_kafka_commit_transaction(other, -1));
        WAIT_FOR_VALUE(end_offset(the.retry_topic, 0), 3);
    }
    START_WEIR(.lane = "main");
    assert_key_is_parked(0);
    rd_kafka_destroy(other);
}

START_TEST(a_key_stays_parked_across_kills_of_separate_lanes) {
    begin(1);
    struct instance *main_lane = start_static("main", "main");
    park_a_key(0);

    kill_weir(main_lane); /* before the retry group has any commit */
    main_lane = start_static("main", "main");
    assert_key_is_parked(0);

    struct instance *retry_lane = start_static("retry", "retry");
    WAIT_UNTIL(count_calls_in(retry_lane) > 1);
    kill_weir(retry_lane);
    kill_weir(main_lane);
    start_static("main", "main");
    retry_lane = start_static("retry", "retry");
    WAIT_UNTIL(count_calls_in(retry_lane) > 1);
    assert_key_is_parked(0);
    recover();
}

START_TEST(a_key_stays_parked_when_its_partitions_move) {
    begin(2);
    struct instance *first = start_weir();
    park_a_key(0);
    park_a_key(1);
    struct instance *second = start_weir();
    wait_for_shares("main", 2, MEMBERS(first, second));
    wait_for_shares("retry", 2, MEMBERS(first, second));
    assert_key_is_parked(0);
    assert_key_is_parked(1);

    stop_weir(first);
    wait_for_shares("main", 2, MEMBERS(second));
    assert_key_is_parked(0);
    assert_key_is_parked(1);
    recover();
}

/* The retry lane's watermark stays at the first key, so only its metadata can release the next. */
START_TEST(a_stuck_retry_does_not_keep_other_keys_parked) {
    begin(1);
    start_weir();
    park_a_key(0);
    PRODUCE(.key = "brief", .value = "fail*1");
    PRODUCE(.key = "brief", .value = "");
    flush_produced();
    WAIT_UNTIL(has_succeeded(0, 2));
    ck_assert_int_eq(committed_offset(the.retry_group, the.retry_topic, 0), 0);
    recover();
}

static void send_hot(int count) {
    for (int i = 0; i < count; i++) {
        PRODUCE(.key = "parked", .value = "");
    }
    flush_produced();
}

static bool runs_under_traffic(const struct instance *lane, int calls_before) {
    send_hot(40);
    return count_calls_in(lane) > calls_before;
}

START_TEST(a_hot_key_stalls_nothing_and_returns_while_its_traffic_goes_on) {
    begin(1);
    configure("main", "buffer.records = 100\nbacklog.records = 0");
    struct instance *main_lane = START_WEIR(.lane = "main");
    START_WEIR(.lane = "retry");
    park_a_key(0);
    send_hot(300);
    produce_many(20, "");
    WAIT_FOR_VALUE(count_succeeded(), 20);

    struct messages copies = read_topic(the.retry_topic);
    ck_assert_uint_gt(copies.count, 200);
    for (size_t i = 1; i < copies.count; i++) {
        ck_assert_int_eq(header_number(&copies.items[i], "weir.offset"), (int64_t)i);
        ck_assert_str_eq(header_text(&copies.items[i], "weir.reason"), "follows");
        ck_assert_int_eq(header_number(&copies.items[i], "weir.attempts"), 0);
    }

    int calls_before = count_calls_in(main_lane);
    lower_flag("broken");
    WAIT_UNTIL(runs_under_traffic(main_lane, calls_before));
    raise_flag("broken");
    recover();
    ck_assert_int_eq(calls_on(0, 1).items[0].attempt, 1);
}

START_TEST(at_the_cap_on_parked_keys_failures_wait_in_their_partition) {
    begin(1);
    configure("retry", "parked.keys = 2");
    produce_many(5, "fail-while=broken");
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, "raise [retry] parked.keys"));
    WAIT_FOR_VALUE(written_to(the.retry_topic), 2);
    ck_assert_int_le(committed_offset(the.group, the.topic, 0), 2);
    recover();
}

/* The key's first record is in retry partition 0, and its followers would go to partition 1. */
START_TEST(a_key_does_not_follow_into_another_retry_partition) {
    begin(2);
    create_topic(the.retry_topic, 1);
    configure("main", "buffer.records = 40\nbacklog.records = 0");
    struct instance *weir = start_weir();
    park_a_key(1);
    stop_weir(weir);
    grow_topic(the.retry_topic, 2);
    for (int i = 0; i < 50; i++) {
        PRODUCE(.partition = 1, .key = "parked", .value = "");
    }
    weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "main", "buffered_records") >= 20);
    wait_for_fresh_commit(weir, "retry");
    ck_assert_int_eq(end_offset(the.retry_topic, 1), 0);
    recover();
}

/* The parked records went with the topic. That is a loss, and must not pass in silence. */
START_TEST(a_new_retry_topic_stops_weir_and_a_restart_releases_the_keys) {
    if (!use_topic_ids()) {
        return;
    }
    begin(1);
    struct instance *weir = START_WEIR(.lane = "main");
    park_a_key(0);
    assert_key_is_parked(0);
    delete_topic(the.retry_topic);
    WAIT_UNTIL(has_logged(weir, "the retry topic was deleted and created again"));
    ck_assert_int_eq(exit_status_of(weir), 1);
    start_weir();
    WAIT_UNTIL(has_succeeded(0, 1));
}

/* Such a commit outlives its topic in Postgres, or comes back late from an old owner. */
START_TEST(a_commit_for_an_old_retry_topic_releases_no_key) {
    if (!use_topic_ids()) {
        return;
    }
    begin(1);
    PRODUCE(.key = "early", .value = "fail*1");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.retry_group, the.retry_topic, 0), 1);
    const char *metadata = committed_metadata(the.retry_group, the.retry_topic, 0);
    stop_weir(weir);
    delete_topic(the.retry_topic);
    create_topic(the.retry_topic, 1);
    set_committed(the.retry_group, the.retry_topic, 0, 1, metadata);

    weir = START_WEIR(.lane = "main");
    PRODUCE(.key = "parked", .value = "fail-while=broken");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 2);
    stop_weir(weir);
    START_WEIR(.lane = "main");
    assert_key_is_parked(0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("parking");
    add_scenario(suite, a_key_waits_for_its_retry_while_others_go_on, "sanitize");
    add_scenario(suite, a_dead_letter_releases_its_key_and_null_keys_never_wait, "");
    add_scenario_loop(suite, a_transaction_in_the_retry_topic_neither_cuts_nor_stalls_the_scan,
                      "slow", 2);
    add_scenario(suite, a_key_stays_parked_across_kills_of_separate_lanes, "");
    add_scenario(suite, a_key_stays_parked_when_its_partitions_move, "sanitize");
    add_scenario(suite, a_stuck_retry_does_not_keep_other_keys_parked, "");
    add_scenario(suite, a_hot_key_stalls_nothing_and_returns_while_its_traffic_goes_on, "");
    add_scenario(suite, at_the_cap_on_parked_keys_failures_wait_in_their_partition, "");
    add_scenario(suite, a_key_does_not_follow_into_another_retry_partition, "");
    add_scenario(suite, a_new_retry_topic_stops_weir_and_a_restart_releases_the_keys, "slow");
    add_scenario(suite, a_commit_for_an_old_retry_topic_releases_no_key, "");
    return suite;
}
