/* `weir dlq` on the mock cluster, and so with every librdkafka that weir builds against. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/e2e/letters.h"

#define MARCH_1_MS INT64_C(1772323200000)
#define HOUR_MS 3600000

static void begin(void) {
    use_mock_cluster();
    create_all_topics(2);
    create_topic(formatted("%s.replays", the.dlq_topic), 1); /* a mock takes no CreateTopics */
}

static void write_letters(int count) {
    for (int i = 0; i < count; i++) {
        DEAD_LETTER(.partition = i % 2, .offset = i, .reason = i % 4 < 2 ? "rejected" : "timeout");
    }
}

START_TEST(summary_groups_like_errors_and_filters_narrow_it) {
    begin();
    for (int i = 0; i < 6; i++) {
        DEAD_LETTER(.offset = i, .key = formatted("k%d", i), .written_ms = MARCH_1_MS + i * HOUR_MS,
                    .error = formatted("order %d has no total", i * 100));
    }
    DEAD_LETTER(.partition = 1, .reason = "timeout", .error = "slow", .source = "refunds",
                .key = "\xff", .written_ms = MARCH_1_MS);
    DEAD_LETTER(.group = "another");

    const char *text = RUN(0, "dlq", "summary").output;
    ASSERT_MENTIONS(text, "7 open dead letters (6 rejected, 1 timeout)");
    ASSERT_MENTIONS(text,
                    "6  rejected  2026-03-01T00:00:00Z  2026-03-01T05:00:00Z  order # has no");
    ASSERT_MENTIONS(text, "1 of other groups, such as \"another\"");
    ck_assert_int_eq(OPEN_LETTERS("--reason", "crash, Timeout"), 1);
    ck_assert_int_eq(OPEN_LETTERS("--error", "ORDER 300"), 1);
    ck_assert_int_eq(OPEN_LETTERS("--error", "order # has no total"), 6);
    ck_assert_int_eq(OPEN_LETTERS("--key", "k2"), 1);
    ck_assert_int_eq(OPEN_LETTERS("--key", "\\xff", "--source", "refunds"), 1);
    ck_assert_int_eq(OPEN_LETTERS("--source", the.topic), 6);
    ck_assert_int_eq(OPEN_LETTERS("--since", "2026-03-01T01:00Z", "--until", "2026-03-01T04:00Z"),
                     3);
    ck_assert_int_eq(OPEN_LETTERS("--group", "another"), 1);
}
END_TEST

START_TEST(keys_and_sources_may_be_repeated_and_nothing_else_is_dropped) {
    begin();
    DEAD_LETTER(.offset = 0, .key = "a");
    DEAD_LETTER(.offset = 1, .key = "b", .source = "refunds");
    DEAD_LETTER(.offset = 2, .key = "c", .source = "returns");
    const char *rows = RUN(0, "dlq", "list", "--key", "a", "--key", "b").output;
    ASSERT_MENTIONS(rows, formatted("%s/0/0", the.topic));
    ASSERT_MENTIONS(rows, "refunds/0/1");
    ck_assert_ptr_null(strstr(rows, "returns"));
    ck_assert_int_eq(OPEN_LETTERS("--source", "refunds", "--source", "returns"), 2);
    ck_assert_int_eq(REPLAY("--key", "a", "--key", "c"), 2);

    ASSERT_MENTIONS(RUN(2, "dlq", "replay", "--error", "x", "--error", "y").errors,
                    "--error takes one value");
    ASSERT_MENTIONS(RUN(2, "group", "reset", "--topic", "x", "--topic", "y").errors,
                    "--topic takes one value");
    ASSERT_MENTIONS(RUN(2, "check", "-c", "other.conf").errors, "--config takes one value");
}
END_TEST

START_TEST(letters_are_grouped_and_picked_by_version) {
    begin();
    for (int i = 0; i < 6; i++) {
        DEAD_LETTER(.offset = i, .error = "no total",
                    .version = i < 3   ? "v10"
                               : i < 5 ? "v1"
                                       : NULL);
    }
    const char *table = RUN(0, "dlq", "summary").output;
    ASSERT_MENTIONS(table, "COUNT  VERSION  REASON");
    ASSERT_MENTIONS(table, "3  v10      rejected");
    ASSERT_MENTIONS(table, "1  -        rejected");
    json_t *second = json_array_get(json_object_get(RUN_JSON("dlq", "summary"), "errors"), 1);
    ck_assert_str_eq(text_in(second, "version"), "v1");
    ck_assert_int_eq(number_in(second, "count"), 2);
    ASSERT_MENTIONS(RUN(0, "dlq", "list", "--json").output, "\"version\":\"v10\"");
    ck_assert_int_eq(OPEN_LETTERS("--version", "v1", "--version", "-"), 3);
    ASSERT_MENTIONS(RUN(0, "dlq", "replay", "--version", "v").errors, "the whole of a version");
    ck_assert_int_eq(REPLAY("--version", "v1"), 2);
    ck_assert_int_eq(open_letters(), 4);
}
END_TEST

START_TEST(every_command_takes_several_keys_sources_and_positions) {
    static const char *const commands[][2] = {
        {"summary", "open"}, {"replay", "sent"}, {"discard", "discarded"}};
    begin();
    for (int i = 0; i < 4; i++) {
        DEAD_LETTER(.partition = i % 2, .offset = 80 + i / 2, .key = formatted("k%d", i),
                    .source = i < 3 ? "orders" : "refunds");
    }
    DEAD_LETTER(.partition = 1, .offset = 80, .key = "k0", .source = "other");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *command = commands[i][0], *count = commands[i][1];
        json_t *result = RUN_JSON("dlq", command, "--dry-run", "--key", "k0", "--key", "k3",
                                  "--source", "orders", "--source", "refunds");
        ck_assert_int_eq(number_in(result, count), 2);
        result =
            RUN_JSON("dlq", command, "--dry-run", "--at", "orders:1:80", "--at", "orders/0/81");
        ck_assert_int_eq(number_in(result, count), 2);
    }
    json_t *line =
        RUN_JSON("dlq", "list", "--at", "orders:1:80", "--source", "orders", "--source", "other");
    ck_assert_str_eq(text_in(line, "key"), "k1");
}
END_TEST

static const char *const mistyped[][2] = {
    {"--at", "orders:0"},
    {"--at", "orders:0:0-9"},
    {"--at", "orders:0:0,orders:0:1"},
    {"--at", "orders:-1:0"},
    {"--at", ":0:0"},
    {"--at", "orders:0:99999999999999999999"},
    {"--at", ""},
    {"--version", ""},
    {"--source", "orders,refunds"},
    {"--since", "2"},
    {"--since", ""},
    {"--until", "2026-02-30"},
};

START_TEST(a_mistyped_filter_is_refused_before_anything_is_sent) {
    begin();
    DEAD_LETTER(.source = "orders");
    for (size_t i = 0; i < COUNT_OF(mistyped); i++) {
        const char *errors = RUN(2, "dlq", "replay", mistyped[i][0], mistyped[i][1]).errors;
        ASSERT_MENTIONS(errors, mistyped[i][0]);
    }
    RUN(2, "dlq", "replay", "--since", "1h", "--until", "2h");
    ck_assert_int_eq(written_to(the.retry_topic), 0);
}
END_TEST

START_TEST(only_json_shows_values_and_text_stays_text) {
    begin();
    DEAD_LETTER(.key = "k\033[2J", .value = "the secret", .error = "red\033[31m\nline\xc2\x9b");
    const char *rows = RUN(0, "dlq", "list").output;
    ASSERT_MENTIONS(rows, "k\\x1b[2J");
    ASSERT_MENTIONS(rows, "red\\x1b[31m\\x0aline\\xc2\\x9b");
    const char *all = formatted("%s%s%s", rows, RUN(0, "dlq", "summary").output,
                                RUN(0, "dlq", "summary", "--json").output);
    ck_assert_ptr_null(strstr(all, "secret"));
    const char *lines = RUN(0, "dlq", "list", "--json").output;
    ASSERT_MENTIONS(lines, "the secret");
    ck_assert_ptr_null(strpbrk(formatted("%s%s", all, lines), "\033\x9b"));
}
END_TEST

START_TEST(each_letter_is_sent_once_whatever_the_filters) {
    begin();
    write_letters(40);
    DEAD_LETTER(.offset = 99, .group = "another");
    ck_assert_int_eq(REPLAY("--dry-run"), 40);
    ck_assert_int_eq(written_to(the.retry_topic), 0);
    ck_assert_int_eq(REPLAY("--reason", "timeout"), 20);
    ck_assert_int_eq(REPLAY("--reason", "timeout"), 0);
    ck_assert_int_eq(open_letters(), 20);
    ck_assert_int_eq(number_in(RUN_JSON("dlq", "summary", "--all"), "replayed"), 20);
    ck_assert_ptr_null(strstr(RUN(0, "dlq", "list").output, "timeout"));
    ASSERT_MENTIONS(RUN(0, "dlq", "list", "--all").output, "(replayed)");
    ck_assert_int_eq(REPLAY("--limit", "5"), 5);
    ck_assert_int_eq(replay_all(), 15);
    assert_each_replayed_once(40);
}
END_TEST

START_TEST(an_interrupted_replay_goes_on_and_two_never_run_at_once) {
    begin();
    write_letters(2000);
    ck_assert_int_eq(open_letters(), 2000);
    struct child first = start_replay("5", in_folder("first.log"));
    WAIT_UNTIL(written_to(the.retry_topic) > 0);
    ASSERT_MENTIONS(RUN(1, "dlq", "replay").errors, "is running");
    child_signal(&first, SIGINT);
    ck_assert_int_eq(child_wait(&first), 1);
    int64_t left = 2000 - written_to(the.retry_topic);
    ck_assert_int_gt(left, 0);
    ck_assert_int_eq(replay_all(), left);
    assert_each_replayed_once(2000);
}
END_TEST

START_TEST(what_a_killed_replay_never_noted_is_found_in_the_retry_topic) {
    begin();
    write_letters(10);
    ck_assert_int_eq(REPLAY("--reason", "timeout"), 4);
    /* Another journal with only the first two entries, written long ago. */
    struct messages entries = read_topic(formatted("%s.replays", the.dlq_topic));
    create_topic("cut.replays", 1);
    for (size_t i = 0; i < 2; i++) {
        PRODUCE(.topic = "cut.replays", .key = the.group, .value = entries.items[i].value,
                .timestamp_ms = 1000);
    }
    PRODUCE(.topic = "cut.replays", .key = the.group, .value = "a stray record");
    configure("dlq", "topic = cut");
    ck_assert_int_eq(OPEN_LETTERS("--topic", the.dlq_topic), 6);

    /* A replay of another topic settles it too. */
    create_topic("cut", 1);
    ck_assert_int_eq(replay_all(), 0);
    ck_assert_int_eq(REPLAY("--topic", the.dlq_topic), 6);
    assert_each_replayed_once(10);
}
END_TEST

enum {
    PRODUCE_REQUEST = 0
};

START_TEST(letters_that_the_retry_topic_refuses_stay_open) {
    begin();
    write_letters(1);
    flush_produced();
    /* The claim and the start get through. */
    rd_kafka_mock_push_request_errors(mock_cluster(), PRODUCE_REQUEST, 3,
                                      RD_KAFKA_RESP_ERR_NO_ERROR, RD_KAFKA_RESP_ERR_NO_ERROR,
                                      RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
    ASSERT_MENTIONS(RUN(1, "dlq", "replay").errors,
                    formatted("cannot write to %s", the.retry_topic));
    ck_assert_int_eq(open_letters(), 1);
    ck_assert_int_eq(replay_all(), 1);
    assert_each_replayed_once(1);
}
END_TEST

/* After the claim and the start, the broker turns down the first letter and takes the second. */
START_TEST(a_letter_that_the_next_overtakes_stays_open) {
    begin();
    configure("kafka", "batch.num.messages = 1");
    DEAD_LETTER(.offset = 0);
    DEAD_LETTER(.offset = 1);
    flush_produced();
    rd_kafka_mock_broker_push_request_error_rtts(
        mock_cluster(), 1, PRODUCE_REQUEST, 3, RD_KAFKA_RESP_ERR_NO_ERROR, 0,
        RD_KAFKA_RESP_ERR_NO_ERROR, 0, RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION, 500);
    ASSERT_MENTIONS(RUN(1, "dlq", "replay").errors, "without an offset");
    ck_assert_int_eq(open_letters(), 1);
    ck_assert_int_eq(replay_all(), 1);
    assert_each_replayed_once(2);
}
END_TEST

START_TEST(a_terminal_gets_a_progress_bar) {
    begin();
    write_letters(4);
    ck_assert_int_eq(open_letters(), 4);
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    ck_assert(terminal >= 0 && unlockpt(terminal) == 0);
    struct child replay = start_replay("10", ptsname(terminal));
    static char shown[1 << 16];
    size_t size = 0;
    for (struct waiting waiting = waiting_begin(60000); strstr(shown, "Replayed 4") == NULL;) {
        ck_assert_msg(waiting_goes_on(&waiting), "it shows only: %.1500s", shown);
        ssize_t more = read(terminal, shown + size, sizeof shown - 1 - size);
        size += more > 0 ? (size_t)more : 0;
    }
    ASSERT_MENTIONS(shown, "#] 100%  4 sent");
    ck_assert_int_eq(child_wait(&replay), 0);
    close(terminal);
}
END_TEST

START_TEST(mistakes_get_their_remedy) {
    use_mock_cluster();
    ASSERT_MENTIONS(RUN(2, "dlq", "purge").errors, "summary, list, replay or discard");
    ASSERT_MENTIONS(RUN(2, "dlq", "list", "--reason", "timeuot").errors, "choose from");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay", "--reason", "").errors, "choose from");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay", "--error", "").errors, "every letter");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay", "--rate", "-1").errors, "whole number");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay", "--all").errors, "never sends a letter twice");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay", "--topic", the.retry_topic).errors, "no dead letters");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay", "--topic", the.topic).errors, "no dead letters");
    ASSERT_MENTIONS(RUN(2, "dlq", "list", "--since", "1h", "--until", "2h").errors, "earlier");
    ASSERT_MENTIONS(RUN(1, "dlq", "summary").errors, "does not exist");
    create_topic(the.dlq_topic, 1);
    ASSERT_MENTIONS(RUN(1, "dlq", "replay").errors, "start `weir run`");
    configure("retry", "topic = none");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay").errors, "name a topic there");
    ck_assert_int_eq(open_letters(), 0);
    configure("commit", "mode = transaction");
    ASSERT_MENTIONS(RUN(2, "dlq", "replay").errors, "to the source topic instead");
    rd_kafka_mock_broker_set_down(mock_cluster(), 1);
    ASSERT_MENTIONS(RUN(1, "dlq", "list", "--timeout", "200ms").errors, "no broker answered");
    ASSERT_MENTIONS(RUN(1, "group", "list", "--timeout", "200ms").errors, "no broker answered");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dlq command");
    add_scenario(suite, summary_groups_like_errors_and_filters_narrow_it, "");
    add_scenario(suite, letters_are_grouped_and_picked_by_version, "");
    add_scenario(suite, every_command_takes_several_keys_sources_and_positions, "");
    add_scenario(suite, a_mistyped_filter_is_refused_before_anything_is_sent, "");
    add_scenario(suite, only_json_shows_values_and_text_stays_text, "");
    add_scenario(suite, keys_and_sources_may_be_repeated_and_nothing_else_is_dropped, "");
    add_scenario(suite, each_letter_is_sent_once_whatever_the_filters, "");
    add_scenario(suite, an_interrupted_replay_goes_on_and_two_never_run_at_once, "");
    add_scenario(suite, what_a_killed_replay_never_noted_is_found_in_the_retry_topic, "");
    add_scenario(suite, letters_that_the_retry_topic_refuses_stay_open, "");
    add_scenario(suite, a_letter_that_the_next_overtakes_stays_open, "slow");
    add_scenario(suite, a_terminal_gets_a_progress_bar, "");
    add_scenario(suite, mistakes_get_their_remedy, "");
    return suite;
}
