/* `weir try` with Postgres and without --commit: each line sees what the ones before it wrote. */
#include <stdio.h>
#include <string.h>

#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

#define EXPECT(text, part) ck_assert_msg(strstr(text, part) != NULL, "no \"%s\" in: %s", part, text)

static const char *const modes[] = {NULL, "--in-process"};

static void use_database(const char *id) {
    use_empty_postgres(NULL);
    the.bootstrap = "unused";
    configure("dedup", "store = postgres");
    configure("dedup", "id = %s", id);
}

/* The statements that the steps `sql:parent` and so on run take the record's offset. */
static void use_family(void) {
    use_database("key");
    sql("CREATE TABLE parents (n bigint PRIMARY KEY);"
        "CREATE TABLE children (n bigint REFERENCES parents INITIALLY DEFERRED);"
        "CREATE TABLE wards (n bigint REFERENCES parents DEFERRABLE)");
    configure("main", "handler = %s", test_plugin("pool_script"));
    configure("handler", "parent = INSERT INTO parents VALUES ($1)");
    configure("handler", "child = INSERT INTO children VALUES ($1)");
    configure("handler", "ward = INSERT INTO wards VALUES ($1)");
    configure("handler", "nap = SELECT pg_sleep(600)");
}

struct line {
    int offset;
    const char *steps, *outcome;
};

static struct printed try_lines(const char *mode, const struct line *lines, size_t count) {
    const char *path = in_folder("records.jsonl");
    FILE *file = fopen(path, "we");
    for (size_t i = 0; i < count; i++) {
        fprintf(file, "{\"key\":\"%zu\",\"offset\":%d,\"value\":\"%s\"}\n", i, lines[i].offset,
                lines[i].steps);
    }
    fclose(file);
    struct printed printed = weir_command(NULL, WORDS("try", path, mode));
    for (size_t i = 0; i < count; i++) {
        EXPECT(printed.output, formatted("line %-4zu %s ", i + 1, lines[i].outcome));
    }
    ck_assert_int_eq(sql_number("SELECT count(*) FROM parents"), 0);
    return printed;
}

START_TEST(the_sample_orders_succeed_and_leave_nothing) {
    use_database("json:/event_id, json:/event_type");
    sql_file("handlers/orders.sql");
    configure("main", "handler = %s",
              (char *)keep(realpath(BUILD_DIR "/handlers/orders.so", NULL)));
    struct printed printed = weir_command(NULL, WORDS("try", "handlers/orders.jsonl", modes[_i]));
    EXPECT(printed.output, "4 records: 4 ok\n");
    ck_assert_int_eq(printed.exit_status, 0);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM orders"), 0);
}

START_TEST(each_line_stands_or_falls_as_its_own_transaction_would) {
    static const struct line lines[] = {
        {1, "sql:parent", "ok"},
        {1, "sql:parent", "failed"},
        {2, "sql:parent reject", "rejected"},
        {2, "sql:child", "failed"},
        {1, "sql:child", "ok"},
        {3, "sql:child sql:parent", "ok"},
        {4, "sql:ward sql:parent", "failed"},
        {3, "sql:ward", "ok"},
    };
    use_family();
    try_lines(NULL, lines, COUNT_OF(lines));
}

START_TEST(earlier_writes_outlast_a_timeout_and_their_loss_in_a_crash_is_told) {
    static const struct line lines[] = {
        {1, "sql:parent", "ok"},  {1, "sql:nap retry", "timeout"}, {1, "sql:child", "ok"},
        {1, "segfault", "crash"}, {1, "sql:parent", "ok"},
    };
    use_family();
    configure("main", "deadline = 2s");
    configure("main", "grace = 1m");
    const char *errors = try_lines(NULL, lines, COUNT_OF(lines)).errors;
    EXPECT(errors, "line 4 may have cost the connection");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("try dry run");
    add_scenario_loop(suite, the_sample_orders_succeed_and_leave_nothing, "sanitize", 2);
    add_scenario(suite, each_line_stands_or_falls_as_its_own_transaction_would, "");
    add_scenario(suite, earlier_writes_outlast_a_timeout_and_their_loss_in_a_crash_is_told, "slow");
    return suite;
}
