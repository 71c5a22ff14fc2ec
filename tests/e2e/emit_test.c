/* weir_emit outside transactions. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/postgres.h"

enum {
    PRODUCE_REQUEST = 0
};

START_TEST(only_a_successful_call_emits) {
    create_topic(the.topic, 1);
    const char *output = use_output_topic();
    PRODUCE(.key = "a", .value = "fail*2", .headers = HEADERS({.name = "h", .value = "v"}));
    PRODUCE(.key = "b", .value = "reject");
    PRODUCE(.key = "a", .value = NULL);
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);

    struct messages emitted = read_topic(output);
    ck_assert_uint_eq(emitted.count, 2);
    ck_assert_str_eq(header_text(&emitted.items[0], "h"), "v");
    ck_assert_int_eq(count_headers(&emitted.items[0], "weir.group"), 0);
    ck_assert_ptr_null(emitted.items[1].value);
}
END_TEST

/* The record goes to two topics, of which the second takes nothing so large. */
static struct instance *start_with_a_refused_emit(const char *output, const char *narrow) {
    create_topic(the.topic, 1);
    create_topic_with(narrow, 1, WORDS("max.message.bytes=20"));
    configure("handler", "emit = %s %s", output, narrow);
    PRODUCE(.key = "a", .value = "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "main", "forward_failures_total") >= 3);
    WAIT_UNTIL(status_mentions(weir, narrow));
    ck_assert_int_lt(committed_offset(the.group, the.topic, 0), 1);
    return weir;
}

START_TEST(a_refused_emit_holds_the_watermark_and_repeats_nothing) {
    const char *output = use_output_topic();
    const char *narrow = formatted("%s-narrow", the.topic);
    struct instance *weir = start_with_a_refused_emit(output, narrow);
    alter_topic(narrow, WORDS("max.message.bytes=1000000"));
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 1);
    ck_assert_int_eq(written_to(output), 1);
    ck_assert_int_eq(written_to(narrow), 1);
}
END_TEST

START_TEST(an_emit_to_a_missing_topic_is_named_while_it_waits) {
    const char *output = use_output_topic();
    const char *missing = formatted("%s-missing", the.topic);
    create_topic(the.topic, 1);
    configure("handler", "emit = %s %s", output, missing);
    PRODUCE(.key = "a", .value = "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, "write_waiting"));
    ck_assert(status_mentions(weir, "what the handler emitted"));
    create_topic(missing, 1);
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
}
END_TEST

START_TEST(an_emit_outlives_a_crash_after_the_database_commit) {
    const char *output = use_output_topic();
    const char *narrow = formatted("%s-narrow", the.topic);
    use_effects_table("key");
    kill_weir(start_with_a_refused_emit(output, narrow));
    alter_topic(narrow, WORDS("max.message.bytes=1000000"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 1);
    ck_assert_int_eq(written_to(narrow), 1);
    assert_each_event_once_in_table(1);
}
END_TEST

START_TEST(a_record_whose_emit_is_refused_can_be_skipped) {
    const char *narrow = formatted("%s-narrow", the.topic);
    struct instance *weir = start_with_a_refused_emit(use_output_topic(), narrow);
    ck_assert_int_eq(weir_command(weir, WORDS("skip", the.topic, "0", "0")).exit_status, 0);
    WAIT_UNTIL(all_is_committed());
    const struct message *dead = copy_of(read_topic(the.dlq_topic), 0, 0);
    ck_assert_ptr_nonnull(strstr(header_text(dead, "weir.error"), narrow));
    stop_weir(weir);
}
END_TEST

/* A fatal error fails the first request, and purges the records that were queued behind it. */
START_TEST(an_emit_that_a_dying_producer_purges_is_not_committed) {
    use_mock_cluster();
    create_topic(the.topic, 1);
    const char *output = use_output_topic();
    configure("kafka", "batch.num.messages = 1");
    configure("kafka", "max.in.flight = 1");
    configure("main", "ordering = none");
    produce_many(50, "wait-for=go");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 0);
    rd_kafka_mock_broker_push_request_error_rtts(
        mock_cluster(), 1, PRODUCE_REQUEST, 1, RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER, 500);
    raise_flag("go");
    ck_assert_int_eq(exit_status_of(weir), 1);

    start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_ge(written_to(output), 50);
}
END_TEST

/* The first write gets that answer, late. Returns once weir counts the record's emits as done. */
static struct instance *emit_after_an_answer(rd_kafka_resp_err_t answer) {
    PRODUCE(.key = "a", .value = "");
    flush_produced();
    rd_kafka_mock_broker_push_request_error_rtts(mock_cluster(), 1, PRODUCE_REQUEST, 1, answer,
                                                 500);
    struct instance *weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "main", "records_emitted_total") > 0);
    ck_assert_int_eq(count_calls(), 1);
    return weir;
}

/* The broker turns down a new producer's first batch, and takes its second. */
START_TEST(an_emit_that_the_next_overtakes_is_written_again) {
    use_mock_cluster();
    create_topic(the.topic, 1);
    const char *output = use_output_topic();
    configure("handler", "emit = %s %s", output, output);
    configure("kafka", "batch.num.messages = 1");
    struct instance *weir = emit_after_an_answer(RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION);
    ck_assert_int_eq(written_to(output), 3); /* the second, and then both in their order */
    stop_weir(weir);
}
END_TEST

/* The mock broker lets nothing overtake in a transaction, but this answer gives the same report. */
START_TEST(no_transaction_is_committed_with_an_emit_that_has_no_offset) {
    use_mock_cluster();
    create_topic(the.topic, 1);
    const char *output = use_output_topic();
    configure("commit", "mode = transaction");
    configure("retry", "topic = none");
    struct instance *weir = emit_after_an_answer(RD_KAFKA_RESP_ERR_DUPLICATE_SEQUENCE_NUMBER);
    ck_assert_int_eq(written_to(output), 1);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("emit");
    add_scenario(suite, only_a_successful_call_emits, "");
    add_scenario(suite, a_refused_emit_holds_the_watermark_and_repeats_nothing, "sanitize");
    add_scenario(suite, an_emit_outlives_a_crash_after_the_database_commit, "");
    add_scenario(suite, an_emit_to_a_missing_topic_is_named_while_it_waits, "slow");
    add_scenario(suite, a_record_whose_emit_is_refused_can_be_skipped, "");
    add_scenario(suite, an_emit_that_a_dying_producer_purges_is_not_committed, "");
    add_scenario(suite, an_emit_that_the_next_overtakes_is_written_again, "");
    add_scenario(suite, no_transaction_is_committed_with_an_emit_that_has_no_offset, "");
    return suite;
}
