/* Topics that come, go, grow and expire under a running group. */
#include "kafka/compat.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

static const char *topic(const char *suffix) {
    return formatted("%s-%s", the.topic, suffix);
}

static int count_labelled(const char *label) {
    struct logged_calls calls = all_calls();
    int count = 0;
    for (size_t i = 0; i < calls.count; i++) {
        count += calls.items[i].verdict == WEIR_OK && strcmp(calls.items[i].label, label) == 0;
    }
    return count;
}

static bool begin(enum protocol protocol) {
    configure("kafka", "topic.metadata.refresh.interval.ms = 500");
    return use_protocol(protocol);
}

START_TEST(names_and_patterns_mix_and_each_topic_has_keys_of_its_own) {
    if (!begin(_i)) {
        return;
    }
    configure("main", "topics = %s, ^%s-[a-c]$", the.topic, the.topic);
    const char *names[] = {the.topic, topic("a"), topic("b"), topic("unwanted")};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        create_topic(names[i], 1);
        PRODUCE(.topic = names[i], .key = "k", .value = i == 0 ? "fail*1 wait-for=end" : "fail*1");
        PRODUCE(.topic = names[i], .key = "k", .value = "");
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 4);
    ck_assert_uint_eq(calls_on(0, 1).count, 0);
    raise_flag("end");
    WAIT_FOR_VALUE(count_succeeded(), 6);
    assert_key_order(3);
    ck_assert(has_logged(weir, formatted("%s[0] %s[0]", names[1], names[2])));
    stop_weir(weir);
    ck_assert_int_eq(committed_offset(the.group, topic("unwanted"), 0), -1);
}

START_TEST(a_pattern_follows_topics_as_they_come_and_go) {
    if (!begin(_i)) {
        return;
    }
    configure("main", "topics = ^%s-.*", the.topic);
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, "no topic matches"));
    create_topic(topic("a"), 1);
    PRODUCE(.topic = topic("a"), .value = "fail*1");
    create_topic(topic("b"), 1);
    PRODUCE(.topic = topic("b"), .value = "fail*1");
    flush_produced();
    WAIT_FOR_VALUE(count_succeeded(), 2);

    delete_topic(topic("a"));
    create_topic(topic("c"), 1);
    PRODUCE(.topic = topic("b"), .value = "");
    PRODUCE(.topic = topic("c"), .value = "");
    WAIT_UNTIL(lag_of(the.group, topic("b")) + lag_of(the.group, topic("c")) == 0);
    ck_assert_int_eq(count_succeeded(), 4);
    wait_for_shares("main", 2, MEMBERS(weir));
    stop_weir(weir);
}

START_TEST(only_a_pattern_lists_every_topic_of_the_cluster) {
    bool pattern = _i == 1;
    configure("kafka", "debug = metadata");
    configure("log", "level = debug");
    configure("main", pattern ? "topics = ^%s$" : "topics = %s", the.topic);
    create_topic(the.topic, 3);
    PRODUCE(.key = "k", .value = "fail*1");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 1);
    WAIT_FOR_VALUE(running_partitions(weir, "retry"), 3);
    stop_weir(weir);
    ck_assert_int_eq(has_logged(weir, "metadata for all topics"),
                     pattern || !compat_has_topic_ids());
}

START_TEST(a_subscription_to_its_own_output_is_refused) {
    const char *subscriptions[] = {formatted("^%s", the.group), "^.*\\.dlq$", the.dlq_topic,
                                   the.retry_topic};
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++) {
        configure("main", "topics = %s, %s", the.topic, subscriptions[i]);
        struct instance *weir = start_weir();
        ck_assert_int_eq(exit_status_of(weir), 2);
        ck_assert_int_eq(times_matched(weir, "own \\[(retry|dlq)\\] topic"), 1);
    }
}

START_TEST(added_partitions_are_read_from_their_start_with_a_warning) {
    if (!begin(_i)) {
        return;
    }
    create_topic(the.topic, 2);
    struct instance *weir = start_weir();
    produce_many(10, "");
    WAIT_UNTIL(all_is_committed());

    signal_weir(weir, SIGSTOP); /* so that the records are there before the group looks */
    grow_topic(the.topic, 5);
    produce_many(50, "fail*1");
    signal_weir(weir, SIGCONT);
    WAIT_UNTIL(all_is_committed());
    assert_nothing_lost();
    WAIT_FOR_VALUE(times_logged(weir, "grew from 2 to 5 partitions; keys may move"), 1);
}

/* The producer has used the topic before, and would not look at it again by itself. */
START_TEST(a_partition_added_to_the_retry_topic_is_written_at_the_first_try) {
    configure("kafka", "topic.metadata.refresh.interval.ms = 3600000");
    create_topic(the.topic, 2);
    create_topic(the.retry_topic, 1);
    struct instance *weir = START_WEIR(.lane = "main");
    PRODUCE(.partition = 1, .key = "a", .value = "fail*1");
    WAIT_FOR_VALUE(written_to(the.retry_topic), 1);
    grow_topic(the.retry_topic, 2);
    grow_topic(the.topic, 3);
    WAIT_UNTIL(has_logged(weir, "grew from 2 to 3 partitions"));
    PRODUCE(.partition = 1, .key = "b", .value = "fail*1");
    WAIT_FOR_VALUE(end_offset(the.retry_topic, 1), 1);
    ck_assert_int_eq(metric_of(weir, "main", "forward_failures_total"), 0);
}

static void create_again(int new_records) {
    delete_topic(the.topic);
    create_topic(the.topic, 1);
    produce_many(new_records, "as=new");
}

/* The new log may be shorter than the old position, or longer. */
START_TEST(a_topic_that_is_created_again_is_read_from_its_start) {
    int new_records = _i % 2 == 0 ? 50 : 150;
    if (!begin(_i / 2) || (new_records > 100 && !use_topic_ids())) {
        return;
    }
    create_topic(the.topic, 1);
    produce_many(100, "as=old");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    signal_weir(weir, SIGSTOP); /* so that it never sees the topic missing */
    create_again(new_records);
    signal_weir(weir, SIGCONT);
    WAIT_UNTIL(count_labelled("new") >= new_records && calls_on(0, 0).count > 1);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), new_records);
    for (int offset = 0; offset < new_records; offset++) {
        struct logged_calls calls = calls_on(0, offset);
        ck_assert_str_eq(calls.items[calls.count - 1].label, "new");
    }
    stop_weir(weir);
}

START_TEST(a_topic_that_is_missing_for_a_while_is_reported_and_read_afresh) {
    if (!begin(_i)) {
        return;
    }
    create_topic(the.topic, 1);
    produce_many(100, "as=old");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    delete_topic(the.topic);
    WAIT_UNTIL(status_mentions(weir, "is missing"));
    create_topic(the.topic, 1);
    produce_many(50, "as=new");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_labelled("new"), 50);
}

/* A broker drops a deleted topic's commits, but a late one from an old owner can bring one back. */
START_TEST(a_commit_for_the_old_topic_suppresses_nothing_in_the_new_one) {
    if (!use_topic_ids()) {
        return;
    }
    create_topic(the.topic, 1);
    for (int i = 0; i < 100; i++) {
        PRODUCE(.value = i == 10 ? "hang" : "");
    }
    configure("main", "drain = 100ms");
    struct instance *weir = start_weir();
    WAIT_UNTIL(strstr(committed_metadata(the.group, the.topic, 0), ":B5C:") != NULL);
    const char *metadata = committed_metadata(the.group, the.topic, 0);
    stop_weir(weir);
    create_again(50);
    set_committed(the.group, the.topic, 0, 10, metadata);
    weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_labelled("new"), 50);
    ck_assert(has_logged(weir, "deleted and created again"));
}

START_TEST(records_that_expired_unread_are_logged_and_counted) {
    int kept = _i == 0 ? 50 : 0;
    create_topic(the.topic, 1);
    produce_many(100, "");
    set_committed(the.group, the.topic, 0, 10, NULL);
    delete_records_before(the.topic, 0, 100 - kept);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 100);
    ck_assert_int_eq(count_succeeded(), kept);
    ck_assert_int_eq(metric_of(weir, "main", "offset_resets_total"), 1);
    ck_assert_int_eq(metric_of(weir, "main", "records_expired_total"), 90 - kept);
    WAIT_UNTIL(has_logged(weir, formatted("%d records from offset 10 expired unread", 90 - kept)));
}

START_TEST(what_latest_skips_after_an_expiry_is_logged) {
    create_topic(the.topic, 1);
    produce_many(100, "");
    set_committed(the.group, the.topic, 0, 10, NULL);
    delete_records_before(the.topic, 0, 30);
    configure("kafka", "auto.offset.reset = latest");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "20 records from offset 10 expired unread"));
    WAIT_UNTIL(has_logged(weir, "skipped 70 records that still exist"));
}

/* The backlog is far more than the buffer and the library's prefetch hold. */
START_TEST(retention_that_overtakes_a_running_lane_is_accounted_for_exactly) {
    create_topic(the.topic, 1);
    configure("main", "buffer.records = 20");
    produce_many(1000, formatted("%-10000s", "wait-for=end"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 0);
    delete_records_before(the.topic, 0, 900);
    raise_flag("end");
    WAIT_UNTIL(all_is_committed());
    ck_assert(has_succeeded(0, 0) && has_succeeded(0, 900));
    ck_assert_int_eq(metric_of(weir, "main", "offset_resets_total"), 1);
    ck_assert_int_eq(metric_of(weir, "main", "records_expired_total"), 1000 - count_succeeded());
}

START_TEST(an_expired_retry_is_counted_and_releases_its_key) {
    create_topic(the.topic, 1);
    PRODUCE(.key = "a", .value = "fail");
    PRODUCE(.key = "a", .value = "");
    START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 1);
    set_committed(the.retry_group, the.retry_topic, 0, 0, NULL);
    delete_records_before(the.retry_topic, 0, 1);
    struct instance *retry_lane = START_WEIR(.lane = "retry");
    WAIT_UNTIL(has_succeeded(0, 1));
    ck_assert_int_eq(metric_of(retry_lane, "retry", "records_expired_total"), 1);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("subscription");
    int both = PROTOCOL_CONSUMER + 1;
    add_scenario_loop(suite, names_and_patterns_mix_and_each_topic_has_keys_of_its_own, "", both);
    add_scenario_loop(suite, a_pattern_follows_topics_as_they_come_and_go, "slow", both);
    add_scenario_loop(suite, only_a_pattern_lists_every_topic_of_the_cluster, "", 2);
    add_scenario(suite, a_subscription_to_its_own_output_is_refused, "");
    add_scenario_loop(suite, added_partitions_are_read_from_their_start_with_a_warning, "", both);
    add_scenario(suite, a_partition_added_to_the_retry_topic_is_written_at_the_first_try, "slow");
    add_scenario_loop(suite, a_topic_that_is_created_again_is_read_from_its_start, "", 2 * both);
    add_scenario_loop(suite, a_topic_that_is_missing_for_a_while_is_reported_and_read_afresh,
                      "slow", both);
    add_scenario(suite, a_commit_for_the_old_topic_suppresses_nothing_in_the_new_one, "sanitize");
    add_scenario_loop(suite, records_that_expired_unread_are_logged_and_counted, "", 2);
    add_scenario(suite, retention_that_overtakes_a_running_lane_is_accounted_for_exactly, "");
    add_scenario(suite, an_expired_retry_is_counted_and_releases_its_key, "");
    add_scenario(suite, what_latest_skips_after_an_expiry_is_logged, "");
    return suite;
}
