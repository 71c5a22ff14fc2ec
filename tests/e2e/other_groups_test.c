/* A pattern passes over what weir wrote for other groups, and over nothing else. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/letters.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/postgres.h"

static const char journal_entry[] =
    "{\"version\":1,\"step\":\"finish\",\"run\":\"00112233aabbccdd\"}";

static const char *beside(const char *suffix) {
    return formatted("%s%s", the.topic, suffix);
}

/* Its own topics lie outside the pattern. */
static void become_the_auditor(void) {
    name_group(formatted("audit-%s", the.topic));
    configure("kafka", "group.id = %s", the.group);
    configure("main", "topics = ^%s.*", the.topic);
    unconfigure("retry", "topic");
    unconfigure("dlq", "topic");
    configure("handler", "script = verdict=%d", WEIR_OK);
}

static int calls_from(const struct instance *weir, const char *topic) {
    struct logged_calls calls = all_calls();
    int count = 0;
    for (size_t i = 0; i < calls.count; i++) {
        count += calls.items[i].instance == weir->process.pid &&
                 strcmp(calls.items[i].topic, topic) == 0;
    }
    return count;
}

static void copy_to(const char *topic, struct message message) {
    message.topic = topic;
    produce_message(&message);
}

START_TEST(retries_letters_and_the_journal_are_known_under_any_name) {
    const char *const theirs[] = {beside("-again"), beside("-failed"), beside("-failed.replays")};
    create_topic(the.topic, 1);
    configure("retry", "topic = %s", theirs[0]);
    configure("dlq", "topic = %s", theirs[1]);
    PRODUCE(.key = "a", .value = "fail");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(theirs[1]), 1);
    stop_weir(weir);
    ck_assert_int_eq(replay_all(), 1);

    const char *const ours[] = {the.topic, beside(".retry"), beside(".replays")};
    create_topic(ours[1], 1);
    create_topic(ours[2], 1);
    struct message letter = read_topic(theirs[1]).items[0];
    copy_to(ours[0], letter);
    copy_to(ours[1], letter);
    PRODUCE(.topic = ours[1], .value = journal_entry, .key = "a");
    PRODUCE(.topic = ours[2], .value = "{\"version\":1,\"step\":\"start\",\"run\":\"7\"}",
            .key = "a");
    PRODUCE(.topic = ours[2], .value = NULL);

    become_the_auditor();
    weir = start_weir();
    int64_t foreign = 0;
    for (size_t i = 0; i < COUNT_OF(theirs); i++) {
        WAIT_FOR_VALUE(lag_of(the.group, theirs[i]) + lag_of(the.group, ours[i]), 0);
        ck_assert_int_eq(calls_from(weir, theirs[i]), 0);
        ck_assert_int_eq(calls_from(weir, ours[i]), 2);
        foreign += written_to(theirs[i]);
    }
    ck_assert_int_eq(metric_of(weir, "main", "records_foreign_total"), foreign);
    stop_weir(weir);
    ck_assert_int_eq(times_logged(weir, "passing over"), COUNT_OF(theirs));
}
END_TEST

/* Under its default name. */
static const char *write_letters_of_another_group(void) {
    create_topic(the.topic, 1);
    PRODUCE(.key = "a", .value = "");
    name_group(beside("-service"));
    create_topic(the.dlq_topic, 2);
    DEAD_LETTER(.partition = 0, .offset = 1);
    DEAD_LETTER(.partition = 1, .offset = 2);
    const char *letters = the.dlq_topic;
    become_the_auditor();
    return letters;
}

static const char *const modes[] = {"watermark", "at-most-once", "transaction", "postgres"};

/* The first runs under the other group protocol. */
START_TEST(what_is_passed_over_is_committed_in_every_mode) {
    const char *letters = write_letters_of_another_group();
    if (!use_protocol(_i == 0 ? PROTOCOL_CONSUMER : PROTOCOL_COOPERATIVE)) {
        return;
    }
    configure("commit", "mode = %s", modes[_i]);
    configure("retry", "topic = none");
    unconfigure("retry", "attempts");
    unconfigure("retry", "backoff");
    if (strcmp(modes[_i], "postgres") == 0) {
        use_postgres();
        configure("dedup", "store = postgres");
        configure("dedup", "id = position");
    }
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(lag_of(the.group, letters) + lag_of(the.group, the.topic), 0);
    WAIT_UNTIL(has_succeeded(0, 0));
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 1);
    ck_assert_int_eq(times_logged(weir, "passing over"), 1);
}
END_TEST

START_TEST(naming_the_topic_delivers_even_beside_a_pattern) {
    const char *letters = write_letters_of_another_group();
    configure("main", "topics = ^%s.*, %s", the.topic, letters);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 3);
    ck_assert_int_eq(calls_from(weir, letters), 2);
    ck_assert_int_eq(metric_of(weir, "main", "records_foreign_total"), 0);
}
END_TEST

START_TEST(a_pattern_may_match_the_groups_own_journal) {
    create_all_topics(1);
    configure("main", "topics = %s, ^%s.replays$", the.topic, the.dlq_topic);
    DEAD_LETTER(.offset = 0);
    ck_assert_int_eq(replay_all(), 1);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(lag_of(the.group, formatted("%s.replays", the.dlq_topic)), 0);
    WAIT_UNTIL(has_succeeded(0, 0));
    stop_weir(weir);
    ck_assert_int_eq(count_calls(), 1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("other groups");
    add_scenario(suite, retries_letters_and_the_journal_are_known_under_any_name, "sanitize");
    add_scenario_loop(suite, what_is_passed_over_is_committed_in_every_mode, "slow",
                      COUNT_OF(modes));
    add_scenario(suite, naming_the_topic_delivers_even_beside_a_pattern, "");
    add_scenario(suite, a_pattern_may_match_the_groups_own_journal, "slow");
    return suite;
}
