/* A live group moves from Kafka's Java consumer to weir and back, as docs/migrating.md says. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

#define ASSIGNOR(name) "org.apache.kafka.clients.consumer." name "Assignor"
#define JAVA_DEFAULT ASSIGNOR("Range") "," ASSIGNOR("CooperativeSticky")

enum {
    PARTITIONS = 4,
    BATCH = 40,
};

static const struct pairing {
    const char *java_option, *java_value;
    enum protocol protocol;
} pairings[] = {
    {"--assignment-strategy", ASSIGNOR("Range"), PROTOCOL_RANGE},
    {"--assignment-strategy", JAVA_DEFAULT, PROTOCOL_RANGE},
    {"--assignment-strategy", JAVA_DEFAULT, PROTOCOL_COOPERATIVE},
    {"--assignment-strategy", ASSIGNOR("RoundRobin"), PROTOCOL_ROUNDROBIN},
    {"--assignment-strategy", ASSIGNOR("CooperativeSticky"), PROTOCOL_COOPERATIVE},
    {"--group-protocol", "consumer", PROTOCOL_CONSUMER},
};

static struct child start_java(const struct pairing *pairing) {
    return start_kafka_tool(WORDS("verifiable-consumer", "--topic", the.topic, "--group-id",
                                  the.group, "--verbose", pairing->java_option,
                                  pairing->java_value));
}

static void stop_java(struct child *java) {
    child_signal(java, SIGTERM);
    child_wait(java);
}

/* Since it last started. */
static int times_java_printed(const char *text) {
    const struct instance java = {.log_path = in_folder("verifiable-consumer.log")};
    return times_logged(&java, text);
}

static int consumed_by_java(void) {
    return times_java_printed("\"record_data\"");
}

static void send_batch(void) {
    produce_many(BATCH, "");
    WAIT_UNTIL(all_is_committed());
}

/* Each client leads the group in turn, and so reads the other's subscription. */
static void move_to_weir_and_back(const struct pairing *pairing, struct child *java) {
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), PARTITIONS / 2);
    send_batch();
    stop_java(java);
    ck_assert_int_eq(consumed_by_java(), BATCH + BATCH / 2);
    send_batch();
    ck_assert_int_eq(count_calls(), BATCH / 2 + BATCH);

    *java = start_java(pairing);
    WAIT_FOR_VALUE(running_partitions(weir, "main"), PARTITIONS / 2);
    send_batch();
    /* The Java tool does not repeat a commit that the rebalance has made stale. */
    int assignments = times_java_printed("partitions_assigned");
    stop_weir(weir);
    WAIT_UNTIL(times_java_printed("partitions_assigned") > assignments);
    send_batch();
    stop_java(java);
    ck_assert_int_eq(consumed_by_java(), BATCH / 2 + BATCH);
    ck_assert_int_eq(count_calls(), 2 * BATCH);
    ck_assert_int_eq(count_succeeded(), 2 * BATCH);
}

static struct child let_java_hold_the_group(const struct pairing *pairing) {
    create_topic(the.topic, PARTITIONS);
    struct child java = start_java(pairing);
    send_batch();
    return java;
}

START_TEST(a_mismatch_names_the_setting_and_with_range_the_group_moves_both_ways) {
    struct child java = let_java_hold_the_group(&pairings[0]);
    struct instance *mismatched = start_weir();
    ck_assert_int_eq(exit_status_of(mismatched), 1);
    ck_assert(has_logged(mismatched, "set [kafka] partition.assignment.strategy"));
    ck_assert_int_eq(times_java_printed("partitions_revoked"), 0);
    ck_assert_ptr_nonnull(strstr(weir_command(NULL, WORDS("check")).output,
                                 "set [kafka] partition.assignment.strategy = range"));

    configure("kafka", "partition.assignment.strategy = " ASSIGNOR("Range"));
    move_to_weir_and_back(&pairings[0], &java);
}

START_TEST(every_documented_pairing_moves_both_ways) {
    const struct pairing *pairing = &pairings[_i + 1];
    if (use_protocol(pairing->protocol)) {
        struct child java = let_java_hold_the_group(pairing);
        move_to_weir_and_back(pairing, &java);
    }
}

START_TEST(java_starts_at_the_watermark_and_repeats_what_was_finished_above_it) {
    create_topic(the.topic, 1);
    for (int i = 0; i < BATCH; i++) {
        PRODUCE(.value = i == 10 ? "wait-for=never" : "");
    }
    configure("main", "drain = 100ms");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), BATCH - 1);
    stop_weir(weir);
    struct child java = start_java(&pairings[0]);
    WAIT_UNTIL(all_is_committed());
    stop_java(&java);
    ck_assert_int_eq(consumed_by_java(), BATCH - 10);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("java group");
    add_scenario(suite, a_mismatch_names_the_setting_and_with_range_the_group_moves_both_ways, "");
    add_scenario_loop(suite, every_documented_pairing_moves_both_ways, "slow",
                      COUNT_OF(pairings) - 1);
    add_scenario(suite, java_starts_at_the_watermark_and_repeats_what_was_finished_above_it,
                 "slow");
    return suite;
}
