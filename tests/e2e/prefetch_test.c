/* Prefetched records that are dropped to save memory are fetched again, once and in order. */
#include <signal.h>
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

/* A key that waits is to fill its partition, which weir would otherwise read past. */
static void let_partitions_fill(void) {
    configure("log", "level = debug");
    configure("main", "backlog.records = 0");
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
    let_partitions_fill();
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
    let_partitions_fill();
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

enum place {
    IN_A_HEADER,
    IN_THE_KEY,
    IN_MANY_HEADERS,
    PLACES
};

static void produce_bulk(const char *topic, int count, enum place place) {
    enum {
        SMALL_HEADERS = 1000
    };
    const char *bulk = padded("");
    struct message_header *headers = keep(calloc(SMALL_HEADERS + 1, sizeof *headers));
    if (place == IN_A_HEADER) {
        headers[0] = (struct message_header){"bulk", bulk, RECORD_BYTES};
    }
    for (int i = 0; place == IN_MANY_HEADERS && i < SMALL_HEADERS; i++) {
        headers[i] = (struct message_header){"bulk", bulk, RECORD_BYTES / SMALL_HEADERS};
    }
    for (int i = 0; i < count; i++) {
        PRODUCE(.topic = topic, .key = place == IN_THE_KEY ? bulk : "k", .value = "wait-for=go",
                .headers = headers);
    }
}

static void use_small_buffers(void) {
    create_topic(the.topic, 1);
    let_partitions_fill();
    configure("main", "buffer.bytes = 2MB");
    configure("retry", "buffer.bytes = 2MB");
}

START_TEST(bytes_that_the_library_does_not_count_are_bounded_too) {
    use_small_buffers();
    produce_bulk(the.topic, 200, (enum place)_i);
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "large keys or headers"));
    finish(weir, 200);
}
END_TEST

START_TEST(the_retry_lane_bounds_them_as_well) {
    use_small_buffers();
    create_topic(the.retry_topic, 1);
    produce_bulk(the.retry_topic, 200, IN_A_HEADER);
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "large keys or headers"));
    finish(weir, 200);
}
END_TEST

/* What has been read says nothing of what follows, in a full partition and in a paused one. weir
 * stands still while they are written, so that they come as fast as they can. */
START_TEST(large_headers_behind_small_records_are_bounded) {
    use_small_buffers();
    configure("main", "buffer.records = 8");
    int small = _i == 0 ? 20 : 1;
    for (int i = 0; i < small; i++) {
        PRODUCE(.key = "k", .value = _i == 0 ? "wait-for=go" : "");
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 0);
    if (_i == 1) {
        ck_assert_int_eq(weir_command(weir, WORDS("pause")).exit_status, 0);
    }
    signal_weir(weir, SIGSTOP);
    produce_bulk(the.topic, 500, IN_A_HEADER);
    flush_produced();
    signal_weir(weir, SIGCONT);
    WAIT_UNTIL(has_logged(weir, "dropping prefetched records"));
    ck_assert_int_eq(weir_command(weir, WORDS("resume")).exit_status, 0);
    finish(weir, small + 500);
}
END_TEST

START_TEST(an_ordinary_backlog_is_never_dropped) {
    use_small_buffers();
    configure("main", "buffer.records = 100");
    char *value = (char *)padded("wait-for=go");
    value[1000] = '\0';
    for (int i = 0; i < 3000; i++) {
        PRODUCE(.value = value, .headers = HEADERS({"trace", value, 200}));
    }
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() > 0);
    HOLDS_FOR(300, !has_logged(weir, "dropping prefetched records"));
    finish(weir, 3000);
    ck_assert(!has_logged(weir, "dropping prefetched records"));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("prefetch");
    add_scenario(suite, queues_that_decompress_to_too_much_take_turns, "sanitize");
    add_scenario(suite, a_stuck_queue_does_not_pin_what_passes_it, "");
    add_scenario_loop(suite, bytes_that_the_library_does_not_count_are_bounded_too, "slow", PLACES);
    add_scenario(suite, the_retry_lane_bounds_them_as_well, "");
    add_scenario_loop(suite, large_headers_behind_small_records_are_bounded, "slow", 2);
    add_scenario(suite, an_ordinary_backlog_is_never_dropped, "slow");
    return suite;
}
