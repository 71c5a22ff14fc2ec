/* Prefetched records that are dropped to save memory are fetched again, once and in order. */
#include <stdlib.h>

#include "tests/support/e2e.h"

enum {
    RECORD_BYTES = 50000
};

static const char *padded(const char *script) {
    char *value = memset(keep(malloc(RECORD_BYTES + 1)), ' ', RECORD_BYTES);
    value[RECORD_BYTES] = '\0';
    return memcpy(value, script, strlen(script));
}

static void finish(struct instance *weir, int records) {
    raise_flag("go");
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    ck_assert_int_eq(count_succeeded(), records);
    ck_assert_int_eq(count_calls(), records);
    assert_key_order(1);
}

START_TEST(queues_that_decompress_to_too_much_take_turns) {
    create_topic(the.topic, 4);
    use_producer(WORDS("compression.type=lz4"));
    const char *value = padded("wait-for=go");
    for (int i = 0; i < 400; i++) {
        PRODUCE(.partition = i % 4, .key = "k", .value = value);
    }
    configure("log", "level = debug");
    configure("kafka", "queued.max.messages.kbytes = 64");
    configure("main", "buffer.bytes = 1MB");
    struct instance *weir = start_weir();
    WAIT_UNTIL(times_logged(weir, "very large once decompressed") >= 2);
    WAIT_FOR_VALUE(count_calls(), 4);
    finish(weir, 400);
}
END_TEST

START_TEST(a_stuck_queue_does_not_pin_what_passes_it) {
    create_topic(the.topic, 2);
    use_producer(WORDS("compression.type=lz4"));
    configure("log", "level = debug");
    configure("main", "buffer.records = 8");
    int records = 0;
    for (; records < 20; records++) {
        PRODUCE(.partition = 0, .key = "k", .value = "wait-for=go");
    }
    struct instance *weir = start_weir();
    const char *value = padded("");
    while (!has_logged(weir, "pin other partitions")) {
        ck_assert_int_lt(records, 5000);
        for (int i = 0; i < 50; i++, records++) {
            PRODUCE(.partition = 1, .key = "k", .value = value);
        }
        flush_produced();
        WAIT_FOR_VALUE(count_succeeded(), records - 20);
    }
    finish(weir, records);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("prefetch");
    add_scenario(suite, queues_that_decompress_to_too_much_take_turns, "sanitize");
    add_scenario(suite, a_stuck_queue_does_not_pin_what_passes_it, "");
    return suite;
}
