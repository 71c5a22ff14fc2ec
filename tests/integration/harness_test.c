/* The end-to-end harness must outlast a broker that is still starting. */
#include "tests/support/e2e.h"

enum {
    OFFSET_FETCH_REQUEST = 9, /* its number in the protocol */
};

static const rd_kafka_resp_err_t refusals[] = {
    RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS,
    RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
    RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
};

START_TEST(a_refused_look_up_of_a_commit_is_repeated) {
    use_mock_cluster();
    create_topic(the.topic, 1);
    set_committed(the.group, the.topic, 0, 7, NULL);
    rd_kafka_mock_push_request_errors(mock_cluster(), OFFSET_FETCH_REQUEST, 1, refusals[_i]);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 7);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("harness");
    add_scenario_loop(suite, a_refused_look_up_of_a_commit_is_repeated, "", COUNT_OF(refusals));
    return suite;
}
