/* `weir run` from start to exit on the mock cluster, so that every build and library runs it. */
#include "tests/support/e2e.h"

enum {
    OFFSET_COMMIT_REQUEST = 8, /* its number in the protocol */
};

static void create_topics(void) {
    use_mock_cluster();
    create_topic(the.topic, 2);
    create_topic(the.retry_topic, 2);
    create_topic(the.dlq_topic, 2);
}

START_TEST(records_of_every_fate_are_finished) {
    create_topics();
    PRODUCE(.key = "flaky", .value = "fail*2");
    PRODUCE(.key = "hopeless", .value = "fail");
    PRODUCE(.key = "invalid", .value = "reject");
    PRODUCE(.key = "crashing", .value = "segv");
    PRODUCE(.key = "hanging", .value = "hang*1");
    PRODUCE(.key = "flaky", .value = "");
    PRODUCE(.key = "hopeless", .value = "");
    produce_many(500, "");
    configure("main", "deadline = 1s");
    configure("main", "grace = 500ms");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(running_partitions(weir, "main"), 2);
    stop_weir(weir);

    struct messages dead = read_topic(the.dlq_topic);
    ck_assert_uint_eq(dead.count, 3);
    ck_assert_str_eq(header_text(copy_of(dead, 0, 1), "weir.reason"), "failed");
    ck_assert_str_eq(header_text(copy_of(dead, 0, 2), "weir.reason"), "rejected");
    ck_assert_str_eq(header_text(copy_of(dead, 0, 3), "weir.reason"), "crash");
    ck_assert_int_eq(count_succeeded(), 504);
    assert_key_order(3);
}
END_TEST

START_TEST(a_stop_commits_the_watermark_and_no_more) {
    create_topics();
    PRODUCE(.value = "");
    PRODUCE(.value = "wait-for=never");
    PRODUCE(.value = "");
    configure("main", "drain = 1s");
    configure("commit", "interval = 1m");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() == 3 && count_succeeded() == 2);
    stop_weir(weir);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 1);
    ck_assert_int_eq(written_to(the.retry_topic), 0);
}
END_TEST

START_TEST(a_refused_final_commit_is_logged_and_fails_the_exit) {
    create_topics();
    PRODUCE(.value = "");
    configure("main", "drain = 1s");
    configure("commit", "interval = 1m");
    struct instance *weir = START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(count_succeeded(), 1);
    for (int i = 0; i < 1000; i++) {
        rd_kafka_mock_push_request_errors(mock_cluster(), OFFSET_COMMIT_REQUEST, 1,
                                          RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED);
    }
    signal_weir(weir, SIGTERM);
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert(has_logged(weir, "the final commit failed"));
    ck_assert_int_le(committed_offset(the.group, the.topic, 0), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("run");
    add_scenario(suite, records_of_every_fate_are_finished, "");
    add_scenario(suite, a_stop_commits_the_watermark_and_no_more, "");
    add_scenario(suite, a_refused_final_commit_is_logged_and_fails_the_exit, "");
    return suite;
}
