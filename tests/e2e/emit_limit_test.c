/* Calls wait while too much of what they emitted is unwritten. */
#include "tests/support/e2e.h"

enum {
    RECORDS = 120,
    /* Half of the buffer takes five emits. The rest is for the calls in the pool at that moment. */
    MOST_CALLS = 30,
};

static const char script[] = "stall=1 emit=100000";

static const char *use_small_buffer(int partitions, const char *const *output_settings) {
    const char *output = formatted("%s-out", the.topic);
    create_topic(the.topic, partitions);
    create_topic_with(output, 1, output_settings);
    configure("handler", "output = %s", output);
    configure("main", "buffer.bytes = 1MB");
    configure("main", "workers = 4");
    return output;
}

START_TEST(refused_emits_stop_the_calls_of_their_partition_alone) {
    const char *output = use_small_buffer(2, WORDS("cleanup.policy=compact"));
    for (int i = 0; i < 2 * MOST_CALLS; i++) {
        PRODUCE(.value = script);
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "main", "forward_failures_total") >= 5);
    HOLDS_FOR(500, count_calls() <= MOST_CALLS);

    for (int i = 0; i < 20; i++) {
        PRODUCE(.partition = 1, .key = "k", .value = script);
    }
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 1), 20);
    alter_topic(output, WORDS("cleanup.policy=delete"));
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    ck_assert_int_eq(written_to(output), 2 * MOST_CALLS + 20);
}
END_TEST

START_TEST(a_transaction_waits_for_its_oldest_record_which_can_always_run) {
    const char *output = use_small_buffer(1, NULL);
    configure("commit", "mode = transaction");
    configure("retry", "topic = none");
    PRODUCE(.key = "slow", .value = "wait-for=go fail*1 emit=100000");
    for (int i = 1; i < RECORDS; i++) {
        PRODUCE(.key = i % 50 == 1 ? "slow" : NULL, .value = script);
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_succeeded() >= 5);
    HOLDS_FOR(500, count_calls() <= MOST_CALLS);

    raise_flag("go");
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    stop_weir(weir);
    ck_assert_uint_eq(read_topic(output).count, RECORDS);
    assert_key_order(3);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("emit limit");
    add_scenario(suite, refused_emits_stop_the_calls_of_their_partition_alone, "");
    add_scenario(suite, a_transaction_waits_for_its_oldest_record_which_can_always_run, "");
    return suite;
}
