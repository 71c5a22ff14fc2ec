/* What reaches the retry and dead-letter topics, and what happens when it cannot. */
#include "base/alloc.h"
#include "tests/support/e2e.h"

static void assert_same_bytes(const char *copy, size_t copy_size, const char *original,
                              size_t size) {
    ck_assert_int_eq(copy == NULL, original == NULL);
    ck_assert_uint_eq(copy_size, size);
    ck_assert(copy == NULL || original == NULL || memcmp(copy, original, size) == 0);
}

static const struct message_header *skip_weirs(const struct message_header *header) {
    while (header->name != NULL && strncmp(header->name, "weir.", strlen("weir.")) == 0) {
        header++;
    }
    return header;
}

static void assert_same_record(const struct message *copy, const struct message *original) {
    assert_same_bytes(copy->key, copy->key_size, original->key, original->key_size);
    assert_same_bytes(copy->value, copy->value_size, original->value, original->value_size);
    const struct message_header *a = skip_weirs(copy->headers), *b = skip_weirs(original->headers);
    for (; a->name != NULL && b->name != NULL; a = skip_weirs(a + 1), b = skip_weirs(b + 1)) {
        ck_assert_str_eq(a->name, b->name);
        assert_same_bytes(a->value, a->size, b->value, b->size);
    }
    ck_assert(a->name == NULL && b->name == NULL);
}

/* Reading a header also asserts that there is exactly one. */
static void assert_forwarded(struct messages topic, const struct message *original, int attempts) {
    const struct message *copy = copy_of(topic, original->partition, original->offset);
    ck_assert_str_eq(header_text(copy, "weir.group"), the.group);
    ck_assert_str_eq(header_text(copy, "weir.topic"), the.topic);
    ck_assert_int_eq(header_number(copy, "weir.timestamp"), original->timestamp_ms);
    ck_assert_int_eq(header_number(copy, "weir.version"), 1);
    ck_assert_int_eq(header_number(copy, "weir.attempts"), attempts);
    ck_assert_str_eq(header_text(copy, "weir.reason"), "failed");
    ck_assert_uint_le(strlen(header_text(copy, "weir.error")), 1024);
    ck_assert_ptr_nonnull(strstr(header_text(copy, "weir.error"), "the script said so"));
    ck_assert_int_eq(count_headers(copy, "weir.due"), strcmp(copy->topic, the.retry_topic) == 0);
    assert_same_record(copy, original);
}

static void produce_awkward_records(void) {
    const size_t size = 300000;
    char *binary = keep(xmalloc(size));
    for (size_t i = 0; i < size; i++) {
        binary[i] = (char)i;
    }
    PRODUCE(.key = NULL, .value = NULL);
    PRODUCE(.key = "", .value = "");
    PRODUCE(.key = NULL, .value = "");
    PRODUCE(.partition = 1, .key = "", .value = NULL);
    PRODUCE(.partition = 1, .key = binary, .key_size = 256, .value = binary, .value_size = size);
    PRODUCE(.key = "headers", .value = "text",
            .headers = HEADERS({"null", NULL, 0}, {"empty", "", 0}, {"twice", "1", 0},
                               {"binary", binary, 256}, {"twice", "2", 0}, {"twice", "2", 0},
                               {"", "nameless", 0}, {"Weir.case", "the user's", 0}));
    PRODUCE(.key = "forged", .value = "text",
            .headers = HEADERS({"weir.attempts", "99", 0}, {"kept", "yes", 0},
                               {"weir.offset", "7", 0}, {"weir.due", "1", 0}));
}

START_TEST(bytes_survive_retry_and_dead_lettering) {
    create_topic(the.topic, 2);
    produce_awkward_records();
    configure("handler", "script = error=5000 fail");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);

    struct messages originals = read_topic(the.topic);
    struct messages retries = read_topic(the.retry_topic), dead = read_topic(the.dlq_topic);
    ck_assert_uint_eq(originals.count, 7);
    ck_assert_uint_eq(retries.count, 7);
    ck_assert_uint_eq(dead.count, 7);
    for (size_t i = 0; i < originals.count; i++) {
        const struct message *original = &originals.items[i];
        assert_forwarded(retries, original, 1);
        assert_forwarded(dead, original, 3);
        struct logged_calls calls = calls_on(original->partition, original->offset);
        ck_assert_uint_eq(calls.count, 3);
        for (int n = 0; n < 3; n++) {
            ck_assert_int_eq(calls.items[n].attempt, n + 1);
            ck_assert_uint_eq(calls.items[n].digest, calls.items[0].digest);
        }
    }
}
END_TEST

START_TEST(missing_topics_are_created_to_fit_the_sources) {
    const char *other = formatted("%s-other", the.topic);
    create_topic_with(the.topic, 2, WORDS("retention.ms=2592000000"));
    create_topic_with(other, 5, WORDS("max.message.bytes=3000000"));
    PRODUCE(.value = "fail");
    configure("main", "topics = %s, %s", the.topic, other);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
    stop_weir(weir);

    ck_assert_int_eq(partitions_in(the.retry_topic), 5);
    ck_assert_int_eq(partitions_in(the.dlq_topic), 5);
    ck_assert_int_gt(atol(topic_setting(the.retry_topic, "max.message.bytes")), 3000000);
    ck_assert_int_gt(atol(topic_setting(the.dlq_topic, "max.message.bytes")), 3000000);
    ck_assert_int_ge(atol(topic_setting(the.retry_topic, "retention.ms")), 2592000000);
    ck_assert_str_eq(topic_setting(the.dlq_topic, "retention.ms"), "-1");
}
END_TEST

static void wait_until_held_at_ten(struct instance *weir, const char *cause) {
    WAIT_UNTIL(metric_of(weir, "main", "forward_failures_total") >= 2);
    WAIT_FOR_VALUE(number_in(partition_status(weir, the.topic, 0), "unfinished"), 1);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 10);
    HOLDS_FOR(500, committed_offset(the.group, the.topic, 0) == 10);
    WAIT_UNTIL(status_mentions(weir, cause));

    const json_t *oldest = json_object_get(partition_status(weir, the.topic, 0), "oldest");
    ck_assert_int_eq(number_in(oldest, "offset"), 10);
    ck_assert_ptr_nonnull(strstr(text_in(oldest, "error"), the.dlq_topic));
}

/* Returns the second of two instances that could not dead-letter offset 10 of 100. */
static struct instance *fail_to_dead_letter(const char *cause) {
    create_topic(the.topic, 1);
    produce_many(10, "");
    produce_many(1, "reject");
    produce_many(89, "");
    configure("kafka", "group.instance.id = only"); /* the second need not wait out a session */
    struct instance *weir = start_weir();
    wait_until_held_at_ten(weir, cause);
    kill_weir(weir);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), 10);

    weir = start_weir();
    wait_until_held_at_ten(weir, cause);
    ck_assert_int_eq(count_succeeded(), 99);
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
    return weir;
}

static void assert_recovers(struct instance *weir) {
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 100);
    struct messages dead = read_topic(the.dlq_topic);
    ck_assert_uint_eq(dead.count, 1);
    ck_assert_str_eq(header_text(copy_of(dead, 0, 10), "weir.reason"), "rejected");
    ck_assert_int_eq(header_number(copy_of(dead, 0, 10), "weir.attempts"), 1);
    stop_weir(weir);
}

START_TEST(a_refused_dead_letter_holds_the_commit) {
    create_topic_with(the.dlq_topic, 1, WORDS("max.message.bytes=64"));
    struct instance *weir = fail_to_dead_letter("max.message.bytes");
    alter_topic(the.dlq_topic, WORDS("max.message.bytes=1000000"));
    assert_recovers(weir);
}
END_TEST

START_TEST(a_missing_dead_letter_topic_holds_the_commit) {
    configure("dlq", "create = false");
    struct instance *weir = fail_to_dead_letter("missing");
    ck_assert_int_eq(partitions_in(the.dlq_topic), 0);
    create_topic(the.dlq_topic, 1);
    assert_recovers(weir);
}
END_TEST

START_TEST(lanes_run_in_separate_processes) {
    create_topic(the.topic, 1);
    PRODUCE(.key = "a", .value = "fail*2");
    PRODUCE(.key = "b", .value = "fail");
    PRODUCE(.key = "c", .value = "");
    struct instance *main_lane = START_WEIR(.lane = "main");
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 3);
    PRODUCE(.key = "a", .value = "");
    HOLDS_FOR(1000, count_calls() == 3);
    ck_assert_int_eq(lag_of(the.retry_group, the.retry_topic), 2);

    struct instance *retry_lane = START_WEIR(.lane = "retry");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(stable_members(the.group), 1);
    ck_assert_int_eq(stable_members(the.retry_group), 1);
    ck_assert_int_eq(count_succeeded(), 3);
    ck_assert_ptr_nonnull(copy_of(read_topic(the.dlq_topic), 0, 1));
    assert_key_order(3);
    struct logged_calls calls = calls_on(0, 0);
    ck_assert_uint_eq(calls.count, 3);
    ck_assert_int_eq(calls.items[0].instance, main_lane->process.pid);
    ck_assert_int_eq(calls.items[1].instance, retry_lane->process.pid);
    ck_assert_int_eq(calls.items[2].instance, retry_lane->process.pid);
    stop_weir(main_lane);
    stop_weir(retry_lane);
}
END_TEST

START_TEST(the_retry_lane_passes_over_another_groups_records) {
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    PRODUCE(.topic = the.retry_topic, .value = "as=foreign",
            .headers = HEADERS({"weir.group", "another", 0}));
    PRODUCE(.value = "fail*1");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), 2);
    ck_assert(has_succeeded(0, 0));
    ck_assert_int_eq(metric_of(weir, "retry", "records_foreign_total"), 1);
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("forwarding");
    add_scenario(suite, bytes_survive_retry_and_dead_lettering, "sanitize");
    add_scenario(suite, missing_topics_are_created_to_fit_the_sources, "sanitize");
    add_scenario(suite, a_refused_dead_letter_holds_the_commit, "sanitize");
    add_scenario(suite, a_missing_dead_letter_topic_holds_the_commit, "");
    add_scenario(suite, lanes_run_in_separate_processes, "sanitize");
    add_scenario(suite, the_retry_lane_passes_over_another_groups_records, "");
    return suite;
}
