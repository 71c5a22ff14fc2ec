/* weir.first_time, as an app's own connections see it. */
#include "postgres/array.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

#define KEY "0123456789abcdef0123456789abcdef"
#define OTHER_KEY "0123456789abcdef0123456789abcde0"

enum {
    UNTYPED = 0,
    VARCHAR = 1043,
};

static void run(PGconn *app, const char *statement) {
    PGresult *result = PQexec(app, statement);
    ck_assert_msg(PQresultStatus(result) != PGRES_FATAL_ERROR, "%s", PQerrorMessage(app));
    PQclear(result);
}

/* The role has the grants that the docs give, and no more. */
static void set_up(void) {
    use_postgres();
    sql("CREATE ROLE app LOGIN PASSWORD 'secret'; ALTER ROLE app SET search_path = '';"
        "GRANT USAGE ON SCHEMA weir TO app; GRANT INSERT ON weir.idempotency_keys TO app");
}

static PGconn *connect_app(void) {
    PGconn *app =
        PQconnectdb(formatted("postgresql://app:secret@127.0.0.1:%d/postgres", postgres_port()));
    ck_assert_msg(PQstatus(app) == CONNECTION_OK, "%s", PQerrorMessage(app));
    return app;
}

static void ask(PGconn *app, const char *key, Oid type, bool is_binary) {
    int size = key != NULL ? (int)strlen(key) : 0;
    int format = is_binary;
    ck_assert(
        PQsendQueryParams(app, "SELECT weir.first_time($1)", 1, &type, &key, &size, &format, 0));
}

/* "t", "f", or an error's SQLSTATE and message. */
static const char *answer(PGconn *app) {
    PGresult *result = PQgetResult(app);
    const char *text = PQresultStatus(result) == PGRES_TUPLES_OK
                           ? formatted("%s", PQgetvalue(result, 0, 0))
                           : formatted("%s %s", PQresultErrorField(result, PG_DIAG_SQLSTATE),
                                       PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    PQclear(result);
    ck_assert_ptr_null(PQgetResult(app));
    return text;
}

static void expect(PGconn *app, const char *key, const char *expected) {
    ask(app, key, UNTYPED, false);
    const char *given = answer(app);
    ck_assert_str_eq(given, expected);
}

START_TEST(it_is_true_once_for_each_key_that_commits) {
    set_up();
    PGconn *app = connect_app();
    run(app, "BEGIN");
    expect(app, KEY, "t");
    expect(app, KEY, "f");
    run(app, "ROLLBACK; BEGIN; SAVEPOINT record");
    expect(app, KEY, "t");
    run(app, "ROLLBACK TO record");
    expect(app, KEY, "t");
    run(app, "COMMIT");
    expect(app, KEY, "f");
    expect(app, "0123456789ABCDEF0123456789ABCDEF", "f");
    expect(app, OTHER_KEY, "t");
    PQfinish(app);
}

/* node-postgres, psycopg and lib/pq leave a string's type open, pgx asks for it and may send
 * binary, and JDBC says varchar. */
START_TEST(it_takes_a_string_however_a_driver_binds_it) {
    set_up();
    PGconn *app = connect_app();
    const Oid types[] = {UNTYPED, ELEMENT_TEXT, VARCHAR};
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        const char *key = formatted("%032zx", i);
        ask(app, key, types[i / 2], i % 2);
        ASSERT_HAS(formatted("<%s>", answer(app)), "<t>");
        expect(app, key, "f");
    }
    PQfinish(app);
}

START_TEST(a_missing_or_malformed_key_is_an_error_that_does_not_quote_it) {
    set_up();
    PGconn *app = connect_app();
    const char *const keys[] = {NULL,
                                "",
                                "undefined",
                                &KEY[1],
                                KEY "0",
                                KEY "\n",
                                " " KEY,
                                "0123456789abcdef0123456789abcdeg",
                                "01234567-89ab-cdef-0123-456789abcdef"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        ask(app, keys[i], UNTYPED, false);
        const char *error = answer(app);
        ASSERT_HAS(error, "22023 weir.first_time needs an idempotency key of 32 hex digits");
        ASSERT_HAS(error, keys[i] == NULL ? "got NULL; pass the Weir-Id header"
                                          : formatted("of length %zu;", strlen(keys[i])));
        ASSERT_LACKS(error, "abcde");
    }
    ck_assert_int_eq(sql_number("SELECT count(*) FROM weir.idempotency_keys"), 0);
    PQfinish(app);
}

START_TEST(a_second_caller_waits_for_the_first_at_every_isolation_level) {
    static const struct {
        const char *level, *ending, *outcome;
    } cases[] = {
        {"READ COMMITTED", "COMMIT", "<f"},      {"READ COMMITTED", "ROLLBACK", "<t"},
        {"REPEATABLE READ", "COMMIT", "<40001"}, {"REPEATABLE READ", "ROLLBACK", "<t"},
        {"SERIALIZABLE", "COMMIT", "<40001"},    {"SERIALIZABLE", "ROLLBACK", "<t"},
    };
    set_up();
    PGconn *first = connect_app(), *second = connect_app();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *key = formatted("%032zx", i);
        const char *begin = formatted("BEGIN ISOLATION LEVEL %s", cases[i].level);
        run(first, begin);
        run(second, begin);
        expect(first, key, "t");
        expect(second, formatted("f%031zx", i), "t"); /* another key does not wait */
        ask(second, key, UNTYPED, false);
        WAIT_FOR_VALUE(sql_number("SELECT count(*) FROM pg_locks WHERE NOT granted"), 1);
        run(first, cases[i].ending);
        ASSERT_HAS(formatted("<%s", answer(second)), cases[i].outcome);
        run(second, "COMMIT");
        run(second, begin);
        expect(second, key, "f");
        run(second, "COMMIT");
    }
    PQfinish(first);
    PQfinish(second);
}

START_TEST(a_role_that_may_only_read_cannot_use_up_a_key) {
    set_up();
    sql("REVOKE INSERT ON weir.idempotency_keys FROM app; GRANT pg_read_all_data TO app");
    PGconn *app = connect_app();
    expect(app, KEY, "42501 permission denied for table idempotency_keys");
    PQfinish(app);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("first time");
    add_scenario(suite, it_is_true_once_for_each_key_that_commits, "");
    add_scenario(suite, it_takes_a_string_however_a_driver_binds_it, "");
    add_scenario(suite, a_missing_or_malformed_key_is_an_error_that_does_not_quote_it, "");
    add_scenario(suite, a_second_caller_waits_for_the_first_at_every_isolation_level, "");
    add_scenario(suite, a_role_that_may_only_read_cannot_use_up_a_key, "");
    return suite;
}
