/* `weir group`, beside Kafka's own kafka-consumer-groups. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/support/e2e/letters.h"
#include "tests/support/e2e/postgres.h"

#define MARCH_1_MS INT64_C(1772323200000)
#define HOUR_MS 3600000

/* Partition 0 gets a record each hour from midnight to 9:00, and partition 1 one until 2:00. */
static void write_hourly(void) {
    create_topic_with(the.topic, 2, WORDS("retention.ms=-1"));
    for (int hour = 0; hour < 13; hour++) {
        PRODUCE(.partition = hour / 10, .value = "ok",
                .timestamp_ms = MARCH_1_MS + hour % 10 * HOUR_MS);
    }
    flush_produced();
}

static json_t *item(const json_t *object, const char *name, size_t index) {
    json_t *found = json_array_get(json_object_get(object, name), index);
    ck_assert_msg(found != NULL, "no %s[%zu]", name, index);
    return found;
}

/* With one space between words, since the tool pads its columns. */
static const char *ask_kafka(const char *const *arguments) {
    char *text = keep(strdup(kafka_tool(arguments, NULL))), *end = text;
    for (const char *next = text; *next != '\0'; next++) {
        if (*next != ' ' || end == text || end[-1] != ' ') {
            *end++ = *next;
        }
    }
    *end = '\0';
    return text;
}

static void assert_committed(int64_t first, int64_t second) {
    ck_assert_int_eq(committed_offset(the.group, the.topic, 0), first);
    ck_assert_int_eq(committed_offset(the.group, the.topic, 1), second);
}

START_TEST(describe_and_list_agree_with_kafka_and_live_members_forbid_changes) {
    write_hourly();
    PRODUCE(.value = "wait-for=never");
    PRODUCE(.value = "ok");
    configure("kafka", "session.timeout.ms = 45000");
    start_weir();
    WAIT_FOR_VALUE(lag_of(the.group, the.topic), 2);
    WAIT_FOR_VALUE(stable_members(the.retry_group), 1);

    const char *theirs = ask_kafka(WORDS("consumer-groups", "--describe", "--group", the.group));
    json_t *described = RUN_JSON("group", "describe");
    json_t *group = item(described, "groups", 0), *member = item(group, "members", 0);
    ck_assert_str_eq(text_in(item(described, "groups", 1), "group"), the.retry_group);
    ck_assert_int_eq(number_in(group, "lag"), 2);
    for (size_t i = 0; i < 2; i++) {
        json_t *row = item(group, "partitions", i);
        ASSERT_MENTIONS(theirs, formatted("%s %zu %" PRId64 " %" PRId64 " %" PRId64 " %s %s %s",
                                          text_in(row, "topic"), i, number_in(row, "offset"),
                                          number_in(row, "end"), number_in(row, "lag"),
                                          text_in(row, "member"), text_in(member, "host"),
                                          text_in(member, "client_id")));
    }
    ASSERT_MENTIONS(RUN(0, "group", "describe").output,
                    "Stable, 1 member, assignor cooperative-sticky, lag 2");

    theirs = ask_kafka(WORDS("consumer-groups", "--list", "--state"));
    const char *ours = RUN(0, "group", "list", "--json").output;
    for (const char *const *name = WORDS(the.group, the.retry_group); *name != NULL; name++) {
        ASSERT_MENTIONS(theirs, formatted("%s Stable", *name));
        ASSERT_MENTIONS(ours, formatted("{\"group\":\"%s\",\"state\":\"Stable\"}", *name));
    }

    ASSERT_MENTIONS(RUN(1, "group", "reset", "--to", "earliest", "--execute").errors,
                    "live member");
    ASSERT_MENTIONS(RUN(1, "group", "reset", "--to", "earliest").errors, "live member");
    ASSERT_MENTIONS(RUN(1, "group", "delete", "--execute").errors, "live member");
    assert_committed(10, 3);
}
END_TEST

START_TEST(a_reset_to_a_time_agrees_with_kafka) {
    write_hourly();
    set_committed(the.group, the.topic, 0, 9, "finished ranges");
    setenv("TZ", "CET-1", 1);
    const char *plan = RUN(0, "group", "reset", "--to", "2026-03-01 05:30").output;
    ASSERT_MENTIONS(plan, "2026-03-01T04:30:00Z, that is 2026-03-01 05:30:00 CET (+0100)");
    ASSERT_MENTIONS(plan, "read again: 4. To be skipped: 3.");
    ASSERT_MENTIONS(plan, "dry run");
    assert_committed(9, -1);

    RUN(0, "group", "reset", "--to", "2026-03-01 05:30", "--execute");
    assert_committed(5, 3);
    ck_assert_str_eq(committed_metadata(the.group, the.topic, 0), "");
    const char *theirs =
        ask_kafka(WORDS("consumer-groups", "--reset-offsets", "--dry-run", "--group", the.group,
                        "--topic", the.topic, "--to-datetime", "2026-03-01T05:30:00.000+01:00"));
    ASSERT_MENTIONS(theirs, formatted("%s 0 5", the.topic));
    ASSERT_MENTIONS(theirs, formatted("%s 1 3", the.topic));
}
END_TEST

START_TEST(offsets_are_brought_within_their_partitions) {
    write_hourly();
    delete_records_before(the.topic, 0, 2);
    RUN(0, "group", "reset", "--to", "Latest", "--execute");
    assert_committed(10, 3);
    RUN(0, "group", "reset", "--to", "earliest", "--execute");
    assert_committed(2, 0);
    ASSERT_MENTIONS(RUN(0, "group", "reset", "--to", "7", "--execute").output, "no offset 7");
    ASSERT_MENTIONS(RUN(1, "group", "reset", "--to", "1772373900", "--execute").errors, "epoch");
    assert_committed(7, 3);
    RUN(0, "group", "reset", "--to", "1", "--topic", the.topic, "--partition", "1", "--execute");
    assert_committed(7, 1);

    begin_transaction();
    PRODUCE(.value = "still open");
    ck_assert_int_eq(number_in(item(RUN_JSON("group", "describe"), "groups", 0), "lag"), 4 + 2);
    abort_transaction();

    RUN(1, "group", "reset", "--to", "0", "--partition", "2", "--execute");
    RUN(1, "group", "reset", "--to", "0", "--topic", "misspelt", "--execute");
    ASSERT_MENTIONS(RUN(2, "group", "reset", "--execute").errors, "say where");
    ASSERT_MENTIONS(RUN(2, "group", "reset", "--to", "03/01/2026").errors, "year first");
    ASSERT_MENTIONS(RUN(2, "group", "reset", "--to", "2026-03-01", "05:30").errors, "quotes");
    ASSERT_MENTIONS(RUN(2, "group", "delete", "--topic", the.topic).errors, "only for");
    assert_committed(7, 1);
}
END_TEST

START_TEST(waiting_retries_are_kept_unless_they_are_dropped) {
    create_all_topics(1);
    for (int i = 0; i < 3; i++) {
        PRODUCE(.topic = the.retry_topic, .value = "ok");
    }
    set_committed(the.retry_group, the.retry_topic, 0, 1, NULL);
    configure("dedup", "store = redis");
    configure("dedup", "id = key");
    const char *output = RUN(0, "group", "reset", "--to", "earliest", "--execute").output;
    ASSERT_MENTIONS(output, "retry topic: 2. They will still run");
    ASSERT_MENTIONS(output, "still suppress records that succeeded in the last 1d");
    ck_assert_int_eq(committed_offset(the.retry_group, the.retry_topic, 0), 1);
    RUN(0, "group", "reset", "--to", "latest", "--drop-retries", "--execute");
    ck_assert_int_eq(committed_offset(the.retry_group, the.retry_topic, 0), 3);
}
END_TEST

START_TEST(delete_takes_the_retry_group_along) {
    create_all_topics(1);
    const char *other = formatted("other-%s", the.topic);
    set_committed(the.group, the.topic, 0, 0, NULL);
    set_committed(the.retry_group, the.retry_topic, 0, 0, NULL);
    set_committed(other, the.topic, 0, 0, NULL);
    ASSERT_MENTIONS(RUN(0, "group", "delete").output, "dry run");
    RUN(0, "group", "describe", the.retry_group);
    RUN(0, "group", "delete", "--execute");
    const char *theirs = ask_kafka(WORDS("consumer-groups", "--list"));
    ck_assert_ptr_null(strstr(theirs, the.group));
    ASSERT_MENTIONS(theirs, other);
    ASSERT_MENTIONS(RUN(1, "group", "describe").errors, "does not exist");
    RUN(0, "group", "delete", other, "--execute");
    ASSERT_MENTIONS(RUN(1, "group", "delete", other, "--execute").errors, "does not exist");
}
END_TEST

START_TEST(positions_in_postgres_are_shown_reset_and_deleted) {
    write_hourly();
    use_postgres();
    configure("commit", "mode = postgres");
    configure("dedup", "store = postgres");
    configure("dedup", "id = position");
    sql("INSERT INTO weir.positions (group_name, topic, partition, next_offset, metadata) "
        "VALUES ('%s', '%s', 0, 8, 'finished ranges')",
        the.group, the.topic);
    ASSERT_MENTIONS(RUN(0, "group", "describe").output, "lag 2, positions in Postgres");

    ASSERT_MENTIONS(RUN(0, "group", "reset", "--to", "2", "--execute").output, "weir.handled");
    ck_assert_str_eq(sql_text("SELECT string_agg(next_offset::text, ' ') FROM weir.positions"
                              " WHERE metadata NOT LIKE '%%finished%%'"),
                     "2 2");
    stop_postgres();
    RUN(1, "group", "reset", "--to", "latest", "--execute");
    assert_committed(2, 2);

    restart_postgres();
    RUN(0, "group", "delete", "--execute");
    ck_assert_int_eq(sql_number("SELECT count(*) FROM weir.positions"), 0);
    assert_committed(-1, -1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("group command");
    add_scenario(suite, describe_and_list_agree_with_kafka_and_live_members_forbid_changes, "");
    add_scenario(suite, a_reset_to_a_time_agrees_with_kafka, "");
    add_scenario(suite, offsets_are_brought_within_their_partitions, "sanitize");
    add_scenario(suite, waiting_retries_are_kept_unless_they_are_dropped, "");
    add_scenario(suite, delete_takes_the_retry_group_along, "");
    add_scenario(suite, positions_in_postgres_are_shown_reset_and_deleted, "");
    return suite;
}
