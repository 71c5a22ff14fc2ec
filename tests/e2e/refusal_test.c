/* The broker refuses a whole batch for one record. That record must hold up no other. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/letters.h"

enum {
    RECORDS = 200,
    KEYLESS = RECORDS / 10,
};

static const char *const compacted[] = {"cleanup.policy=compact", NULL};

/* Offsets 9, 19 and so on have no key. The linger makes sure that their writes share batches. */
static void produce_some_without_keys(const char *script) {
    configure("kafka", "linger.ms = 20");
    for (int i = 0; i < RECORDS; i++) {
        PRODUCE(.key = i % 10 == 9 ? NULL : formatted("e%d", i), .value = script);
    }
}

static void use_transactions(void) {
    configure("commit", "mode = transaction");
    configure("retry", "topic = none");
}

static struct printed skip(struct instance *weir, const char *offset) {
    return weir_command(weir, WORDS("skip", the.topic, "0", offset));
}

/* From the main lane, and from the retry lane. */
START_TEST(a_compacted_dead_letter_topic_holds_only_records_without_keys) {
    create_topic(the.topic, 1);
    create_topic_with(the.dlq_topic, 1, compacted);
    configure("main", "breaker = off");
    produce_some_without_keys(_i == 0 ? "reject" : "fail*1 reject");
    struct instance *weir = start_weir();
    const char *lane = _i == 0 ? "main" : "retry";
    WAIT_FOR_VALUE(metric_of(weir, lane, "records_dead_lettered_total"), RECORDS - KEYLESS);
    WAIT_UNTIL(status_mentions(weir, "compacted topic takes no record without a key"));
    ck_assert_int_eq(written_to(the.dlq_topic), RECORDS - KEYLESS);

    ck_assert_int_eq(skip(weir, "9").exit_status, 0);
    const struct message *pointer = copy_of(read_topic(the.dlq_topic), 0, 9);
    ck_assert_str_eq(header_text(pointer, "weir.pointer"), "1");
    ck_assert_str_eq(pointer->key, formatted("%s:0:9", the.topic));

    alter_topic(the.dlq_topic, WORDS("cleanup.policy=delete"));
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    ck_assert_int_eq(written_to(the.dlq_topic), RECORDS);
}
END_TEST

START_TEST(what_the_retry_topic_refuses_is_retried_in_place) {
    create_all_topics(1);
    configure("main", "breaker = off");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    alter_topic(the.retry_topic, compacted);
    produce_some_without_keys("fail*1");
    flush_produced();
    WAIT_FOR_VALUE(count_succeeded(), RECORDS);
    ck_assert_int_eq(written_to(the.retry_topic), RECORDS - KEYLESS);
}
END_TEST

START_TEST(an_emit_without_a_key_holds_up_no_other) {
    create_topic(the.topic, 1);
    const char *output = use_output_topic();
    alter_topic(output, compacted);
    produce_some_without_keys("");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, "main", "records_emitted_total"), RECORDS - KEYLESS);
    WAIT_UNTIL(status_mentions(weir, "compacted topic takes no record without a key"));
    ck_assert_int_eq(written_to(output), RECORDS - KEYLESS);

    ck_assert_int_eq(skip(weir, "9").exit_status, 0);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 19);
}
END_TEST

/* Outside a transaction, and in one. */
START_TEST(letters_that_fit_only_one_by_one_are_not_too_big) {
    create_topic(the.topic, 1);
    create_topic_with(the.dlq_topic, 1, WORDS("max.message.bytes=2000"));
    configure("kafka", "compression.type = none");
    configure("kafka", "linger.ms = 20");
    if (_i == 1) {
        use_transactions();
    }
    produce_many(40, "wait-for=go reject");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 0);
    raise_flag("go");
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    ck_assert_int_eq(metric_of(weir, "main", "forward_failures_total"), 0);
    ck_assert_uint_eq(read_topic(the.dlq_topic).count, 40);
}
END_TEST

START_TEST(a_transaction_commits_all_that_lies_before_a_refused_record) {
    enum {
        PARTITIONS = 4
    };
    create_topic(the.topic, PARTITIONS);
    const char *output = use_output_topic();
    alter_topic(output, compacted);
    use_transactions();
    configure("kafka", "linger.ms = 20");
    for (int i = 0; i < 20 * PARTITIONS; i++) {
        bool keyless = i / PARTITIONS == 9 && i % PARTITIONS != PARTITIONS - 1;
        PRODUCE(.partition = i % PARTITIONS, .key = keyless ? NULL : formatted("e%d", i),
                .value = "");
    }
    struct instance *weir = start_weir();
    for (int i = 0; i < PARTITIONS; i++) {
        WAIT_FOR_VALUE(committed_offset(the.group, the.topic, i), i < PARTITIONS - 1 ? 9 : 20);
    }
    WAIT_UNTIL(status_mentions(weir, "compacted topic takes no record without a key"));

    WAIT_UNTIL(
        strstr(text_in(json_object_get(partition_status(weir, the.topic, 0), "oldest"), "error"),
               output) != NULL);
    struct printed behind = skip(weir, "15");
    ck_assert_int_eq(behind.exit_status, 1);
    ASSERT_MENTIONS(behind.errors, "offset 9");
    ck_assert_int_eq(skip(weir, "9").exit_status, 0);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 20);

    alter_topic(output, WORDS("cleanup.policy=delete"));
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 0);
    stop_weir(weir);
    ck_assert_uint_eq(read_topic(output).count, 20 * PARTITIONS - 2);
    ck_assert_uint_eq(read_topic(the.dlq_topic).count, 2);
}
END_TEST

/* With that deadline, a skip that waited out its patience would outlast the test. */
static void assert_skip_names(const char *remedy) {
    configure("retry", "deadline = 2m");
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, remedy));
    struct printed printed = skip(weir, "0");
    ck_assert_int_eq(printed.exit_status, 1);
    ASSERT_MENTIONS(printed.errors, remedy);
}

START_TEST(skip_says_why_not_even_a_pointer_is_taken) {
    create_topic(the.topic, 1);
    create_topic_with(the.dlq_topic, 1, WORDS("max.message.bytes=64"));
    PRODUCE(.key = "a", .value = "reject");
    assert_skip_names("max.message.bytes");

    alter_topic(the.dlq_topic, WORDS("max.message.bytes=1000000"));
    WAIT_UNTIL(all_is_committed());
    const struct message *letter = copy_of(read_topic(the.dlq_topic), 0, 0);
    ck_assert_str_eq(header_text(letter, "weir.reason"), "skipped");
}
END_TEST

START_TEST(a_refused_timestamp_is_put_down_to_the_clock_and_makes_no_pointer) {
    const int16_t produce = 0;
    use_mock_cluster();
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    create_topic(the.dlq_topic, 1);
    PRODUCE(.key = "a", .value = "reject");
    flush_produced();
    for (int i = 0; i < 100; i++) {
        rd_kafka_mock_push_request_errors(mock_cluster(), produce, 1,
                                          RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP);
    }
    assert_skip_names("clock");

    rd_kafka_mock_clear_request_errors(mock_cluster(), produce);
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
    ck_assert_pstr_eq(copy_of(read_topic(the.dlq_topic), 0, 0)->value, "reject");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("refusal");
    add_scenario_loop(suite, a_compacted_dead_letter_topic_holds_only_records_without_keys,
                      "sanitize", 2);
    add_scenario(suite, what_the_retry_topic_refuses_is_retried_in_place, "slow");
    add_scenario(suite, an_emit_without_a_key_holds_up_no_other, "slow");
    add_scenario_loop(suite, letters_that_fit_only_one_by_one_are_not_too_big, "slow", 2);
    add_scenario(suite, a_transaction_commits_all_that_lies_before_a_refused_record, "slow");
    add_scenario(suite, skip_says_why_not_even_a_pointer_is_taken, "");
    add_scenario(suite, a_refused_timestamp_is_put_down_to_the_clock_and_makes_no_pointer, "slow");
    return suite;
}
