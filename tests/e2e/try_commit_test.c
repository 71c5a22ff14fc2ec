/* `weir try` beside real stores and a real broker: what it leaves alone, and what --commit does. */
#include <stdio.h>
#include <string.h>

#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"
#include "tests/support/e2e/redis.h"

static const char *const modes[] = {NULL, "--in-process"};
static const char *mode;

#define EXPECT(text, part) ck_assert_msg(strstr(text, part) != NULL, "no \"%s\" in: %s", part, text)

static void use_script(int index) {
    mode = modes[index];
    configure("main", "handler = %s", test_plugin("pool_script"));
    configure("handler", "write = INSERT INTO effects VALUES ($1)");
}

static void use_database(void) {
    use_postgres();
    sql("CREATE TABLE effects (n bigint UNIQUE INITIALLY DEFERRED)");
    configure("dedup", "store = postgres");
    configure("dedup", "id = key");
}

static struct printed try(bool commit, int exit_status, const char *lines) {
    const char *path = in_folder("records.jsonl");
    FILE *file = fopen(path, "we");
    fputs(lines, file);
    fclose(file);
    struct printed printed = weir_command(NULL, commit ? WORDS("try", path, "--commit", mode)
                                                       : WORDS("try", path, mode));
    ck_assert_msg(printed.exit_status == exit_status, "%s%s", printed.output, printed.errors);
    return printed;
}

static const char *line_for(const char *key, const char *steps) {
    return formatted("{\"key\":\"%s\",\"value\":\"%s emit-to:%s\"}\n", key, steps, the.topic);
}

static int64_t effects(void) {
    return sql_number("SELECT count(*) FROM effects");
}

START_TEST(postgres_is_rolled_back_unless_asked_to_commit) {
    use_script(_i);
    use_database();
    create_topic(the.topic, 1);
    const char *twice = formatted("%s%s", line_for("a", "sql:write"), line_for("a", "sql:write"));

    struct printed printed = try(false, 0, twice);
    EXPECT(printed.errors, "other effects are real");
    EXPECT(printed.output, formatted("emit to %s: key 'a', value '0', header 'from'=", the.topic));
    EXPECT(printed.output, "2 records: 1 ok, 1 duplicate\n");
    EXPECT(try(false, 1, line_for("a", "sql:write sql:write")).output, "23505");
    ck_assert_int_eq(effects(), 0);
    ck_assert_int_eq(written_to(the.topic), 0);

    EXPECT(try(true, 0, twice).output, "2 records: 1 ok, 1 duplicate\n");
    ck_assert_int_eq(effects(), 1);
    struct messages emitted = read_topic(the.topic);
    ck_assert_uint_eq(emitted.count, 1);
    ck_assert_str_eq(emitted.items[0].key, "a");
    ck_assert_str_eq(emitted.items[0].value, "0");
    ck_assert_str_eq(header_text(emitted.items, "from"), the.topic);

    EXPECT(try(false, 0, line_for("a", "")).output, "1 record: 1 ok\n");
}

START_TEST(redis_is_bypassed_unless_asked_to_commit) {
    use_script(0);
    use_redis("key");
    create_topic(the.topic, 1);
    const char *lines =
        formatted("%s%s%s", line_for("a", "retry"), line_for("a", ""), line_for("a", ""));
    EXPECT(try(false, 1, lines).output, "3 records: 1 ok, 1 failed, 1 duplicate\n");
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), 0);
    EXPECT(try(true, 1, lines).output, "3 records: 1 ok, 1 failed, 1 duplicate\n");
    ck_assert_int_eq(written_to(the.topic), 1);
    kill_redis();
    EXPECT(try(true, 1, line_for("b", "")).output, "1 record: 1 outage\n");
}

START_TEST(each_line_of_a_batch_is_marked_by_its_own_verdict) {
    use_script(0);
    mode = "--batch=3";
    create_topic(the.topic, 1);
    if (_i == 0) {
        use_redis("key");
    } else {
        use_database();
    }
    const char *lines =
        formatted("%s%s%s", line_for("a", ""), line_for("b", "retry"), line_for("c", ""));
    EXPECT(try(false, 1, lines).output, "3 records: 2 ok, 1 failed\n");
    EXPECT(try(true, 1, lines).output, "3 records: 2 ok, 1 failed\n");
    ck_assert_int_eq(written_to(the.topic), 2);
    EXPECT(try(true, 1, lines).output, "3 records: 1 failed, 2 duplicate\n");
}

START_TEST(a_made_up_position_is_never_marked_as_done) {
    use_script(0);
    use_database();
    struct printed printed =
        try(true, 1,
            "{\"value\":\"sql:write\"}\n"
            "{\"value\":\"sql:write\",\"topic\":\"t\",\"partition\":0,\"offset\":7}\n");
    EXPECT(printed.errors, ":1: this record is identified by its position");
    ck_assert_str_eq(sql_text("SELECT sum(n) || ' in ' || count(*) FROM effects"), "7 in 1");
}

START_TEST(an_emit_that_was_not_written_is_reported_and_sent_by_the_next_run) {
    use_script(0);
    use_database();
    configure("kafka", "topic.metadata.propagation.max.ms = 100");
    const char *line = line_for("a", "sql:write");
    EXPECT(try(true, 1, line).errors, formatted("was not written to %s", the.topic));
    create_topic(the.topic, 1);
    EXPECT(try(true, 0, line).output, "1 duplicate");
    ck_assert_int_eq(written_to(the.topic), 1);
    ck_assert_int_eq(effects(), 1);
}

START_TEST(a_database_that_is_down_is_reported_at_once) {
    use_script(_i);
    use_database();
    stop_postgres();
    EXPECT(try(false, 1, "{}").errors, "Postgres");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("try --commit");
    add_scenario_loop(suite, postgres_is_rolled_back_unless_asked_to_commit, "sanitize", 2);
    add_scenario(suite, redis_is_bypassed_unless_asked_to_commit, "");
    add_scenario_loop(suite, each_line_of_a_batch_is_marked_by_its_own_verdict, "", 2);
    add_scenario(suite, a_made_up_position_is_never_marked_as_done, "");
    add_scenario(suite, an_emit_that_was_not_written_is_reported_and_sent_by_the_next_run, "");
    add_scenario_loop(suite, a_database_that_is_down_is_reported_at_once, "", 2);
    return suite;
}
