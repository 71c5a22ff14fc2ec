/* The pool with a real Postgres as its dedup store. */
#include "tests/support/e2e/postgres.h"
#include "tests/support/e2e/scenario.h"
#include "tests/support/pool_rig.h"

static struct test_job *tasks[8];

#define SUBMIT(...)                                                                                \
    rig_submit_together((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})),  \
                        tasks)

/* For the step sql:NAME. */
static const char *const statements[][2] = {
    {"write", "INSERT INTO effects VALUES ($1)"},
    {"break", "SELECT 1 / 0"},
    {"wait", "SELECT pg_sleep(600)"},
    {"quit", "SELECT pg_terminate_backend(pg_backend_pid())"},
    {"commit", "COMMIT"},
};

static void configure_pool(void) {
    rig_set_up();
    rig.config.dedup_store = STORE_POSTGRES;
    rig.config.postgres_url = (char *)postgres_url();
    rig.config.postgres_connections = 2;
    rig.lane->group = "billing";
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        properties_add(&rig.config.handler_settings, statements[i][0], statements[i][1]);
    }
    when_done(rig_tear_down);
}

static void prepare(int64_t batch) {
    use_postgres();
    sql("CREATE TABLE effects (n bigint)");
    configure_pool();
    rig.config.batch = batch;
}

static void expect_effects(const char *offsets) {
    ck_assert_str_eq(sql_text("SELECT string_agg(n::text, ' ' ORDER BY n) FROM effects"), offsets);
}

static int64_t sleepers(void) {
    return sql_number("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
}

/* Each commit of a write waits while the table `brake` has a row. */
static void hold_commits(void) {
    sql("CREATE TABLE brake AS SELECT 1;"
        "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " WHILE EXISTS (SELECT FROM brake) LOOP PERFORM pg_sleep(0.02); END LOOP;"
        " RETURN NULL; END $$;"
        "CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON effects INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION hold()");
}

START_TEST(only_a_success_commits_and_its_copies_are_skipped) {
    prepare(1);
    rig_start();
    rig_expect(rig_submit("id:1 sql:write retry"), OUTCOME_FAILED, NULL);
    rig_expect(rig_submit("id:1 sql:write reject"), OUTCOME_REJECTED, NULL);
    rig_expect(rig_submit("id:1 sql:write unavailable"), OUTCOME_UNAVAILABLE, NULL);
    rig_expect(rig_submit("id:1 sql:write emit-to:a/b"), OUTCOME_FAILED, "weir_emit");
    rig_expect(rig_submit("id:1 sql:write sql:break ok"), OUTCOME_FAILED, "22012");
    rig_expect(rig_submit("id:1 sql:write sql:commit ok"), OUTCOME_FAILED, NULL);
    rig_expect(rig_submit("id:1 sql:write sql:quit reject"), OUTCOME_OUTAGE, "Postgres");
    rig_expect(rig_submit("id:1 sql:write sql:quit ok"), OUTCOME_OUTAGE, "Postgres");
    expect_effects("");

    struct test_job *first = rig_submit("id:1 mark sql:write emit:5000 gate:go");
    RUN_UNTIL(rig_count("run") == 1);
    rig_expect(rig_submit("id:1 mark"), OUTCOME_BUSY, NULL);
    rig_touch("go");
    rig_expect(first, OUTCOME_OK, NULL);
    struct test_job *copy = rig_submit("id:1 mark");
    rig_expect(copy, OUTCOME_DUPLICATE, NULL);
    rig_expect_emits(copy, 0, 0);
    ck_assert_int_eq(copy->duration_us, -1);

    rig.submitted = first->record.offset;
    struct test_job *repeat = rig_submit("id:1 mark");
    rig_expect(repeat, OUTCOME_DUPLICATE, NULL);
    rig_expect_emits(repeat, 1, 5000);
    ck_assert_int_eq(rig_count("run"), 1);
    expect_effects("8");
}

START_TEST(a_cancellation_stops_the_query_on_the_server) {
    prepare(1);
    rig.lane->deadline_ms = _i == 0 ? 500 : RIG_LONG_MS;
    rig_start();
    struct test_job *task = rig_submit("sql:write sql:wait ok");
    if (_i == 1) {
        RUN_UNTIL(sleepers() == 1);
        pool_cancel(task->job, CANCEL_REVOKED, RIG_LONG_MS);
    }
    rig_expect(task, _i == 0 ? OUTCOME_TIMEOUT : OUTCOME_VOID, NULL);
    ck_assert_int_eq(sleepers(), 0);
    rig_expect(rig_submit("sql:write"), OUTCOME_OK, NULL);
    expect_effects("1");
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);
}

START_TEST(the_deadline_covers_the_handler_alone) {
    prepare(1);
    hold_commits();
    rig.config.postgres_connections = 1;
    rig.lane->deadline_ms = 500;
    rig.lane->grace_ms = 100;
    rig_start();
    SUBMIT("sql:write", "mark", "heed");
    RUN_UNTIL(sleepers() == 1);
    int64_t overdue_ms = clock_now_ms() + 1000;
    RUN_UNTIL(clock_now_ms() > overdue_ms);
    pool_withdraw(tasks[1]->job);
    rig_expect(tasks[1], OUTCOME_VOID, NULL);
    sql("DELETE FROM brake");
    rig_expect(tasks[0], OUTCOME_OK, NULL);
    rig_expect(tasks[2], OUTCOME_OK, NULL);
    ck_assert_int_eq(rig_count("run"), 0);
    ck_assert_int_eq(pool_stats(rig.pool).host_restarts, 0);

    rig_expect(rig_submit("sql:write await ok"), OUTCOME_OK, NULL);
    expect_effects("0 3");
}

START_TEST(a_commit_without_an_answer_is_an_outage) {
    prepare(1);
    hold_commits();
    rig_start();
    struct test_job *task = rig_submit("id:1 sql:write");
    RUN_UNTIL(sleepers() == 1);
    crash_postgres();
    rig_expect(task, OUTCOME_OUTAGE, "commit");
    rig_expect(rig_submit("id:1 mark"), OUTCOME_OUTAGE, "Postgres");
    restart_postgres();
    sql("DELETE FROM brake");
    rig_expect(rig_submit("id:1 sql:write"), OUTCOME_OK, NULL);
    expect_effects("2");
    ck_assert_int_eq(rig_count("run"), 0);
}

START_TEST(a_worker_stuck_in_the_ledger_is_not_the_records_fault) {
    prepare(1);
    hold_commits();
    rig.lane->deadline_ms = rig.lane->grace_ms = 1000;
    rig_start();
    struct test_job *task = rig_submit("mark sql:write");
    RUN_UNTIL(sleepers() == 1);
    kill(rig_number_after("run 0 in "), SIGSTOP);
    rig_expect(task, OUTCOME_OUTAGE, "no answer");
    rig_expect(rig_submit("ok"), OUTCOME_OK, NULL);
}

START_TEST(a_bad_record_leaves_no_writes_and_its_neighbours_commit_once) {
    prepare(10);
    rig.lane->deadline_ms = 1500;
    rig_start();
    SUBMIT("id:1 sql:write", "sql:write reject", "id:1 sql:write", "sql:write emit:3");
    rig_expect(tasks[0], OUTCOME_OK, NULL);
    rig_expect(tasks[1], OUTCOME_REJECTED, NULL);
    rig_expect(tasks[2], OUTCOME_BUSY, NULL);
    rig_expect(tasks[3], OUTCOME_OK, NULL);
    rig_expect_emits(tasks[3], 1, 3);
    ck_assert_int_eq(rig_count("batch of 3"), 1);
    ck_assert_int_eq(rig_count("batch of 2"), 1);
    expect_effects("0 3");

    static const struct {
        const char *script;
        enum outcome outcome;
    } bad[] = {
        {"sql:write sql:break retry", OUTCOME_FAILED},
        {"sql:write sql:break ok", OUTCOME_FAILED},
        {"sql:write sql:wait retry", OUTCOME_TIMEOUT},
        {"sql:write segfault", OUTCOME_CRASH},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        sql("TRUNCATE effects");
        SUBMIT("id:1 sql:write", "sql:write", bad[i].script, "sql:write");
        rig_expect(tasks[0], OUTCOME_DUPLICATE, NULL);
        rig_expect(tasks[2], bad[i].outcome, NULL);
        rig_expect(tasks[1], OUTCOME_OK, NULL);
        rig_expect(tasks[3], OUTCOME_OK, NULL);
        expect_effects(formatted("%zu %zu", 4 * i + 5, 4 * i + 7));
    }
}

START_TEST(few_connections_take_full_batches_in_one_transaction_each) {
    prepare(8);
    rig.lane->workers = 64;
    rig_start();
    while (rig.submitted < 400) {
        RUN_UNTIL(pool_room(rig.pool) >= 8);
        SUBMIT("sql:write", "", "", "", "", "", "", "sql:write");
    }
    RUN_UNTIL(rig.ended == 400);
    ck_assert_int_eq(rig_count("batch of 8"), 50);
    ck_assert_int_eq(sql_number("SELECT count(DISTINCT xmin::text) FROM effects"), 50);
    ck_assert_int_le(sql_number("SELECT count(*) FROM pg_stat_activity"
                                " WHERE application_name = 'weir handler'"),
                     2);
}

START_TEST(a_server_short_of_connections_is_no_outage) {
    prepare(1);
    sql("CREATE ROLE scarce LOGIN PASSWORD 'p' CONNECTION LIMIT 1;"
        "GRANT pg_read_all_data, pg_write_all_data TO scarce");
    rig.config.postgres_url = (char *)formatted(
        "host=127.0.0.1 port=%d dbname=postgres user=scarce password=p", postgres_port());
    rig_start();
    ck_assert_pstr_eq(pool_problem(rig.pool), NULL);
    SUBMIT("sleep:200", "sleep:200", "ok", "ok");
    for (size_t i = 0; i < 4; i++) {
        rig_expect(tasks[i], OUTCOME_OK, NULL);
    }
}

START_TEST(a_database_is_waited_for_but_a_schema_is_not) {
    use_empty_postgres(NULL);
    configure_pool();
    stop_postgres();
    rig_start();
    ck_assert_int_eq(pool_state(rig.pool), POOL_STARTING);
    ASSERT_CONTAINS(pool_problem(rig.pool), "Postgres");
    if (_i == 0) {
        restart_postgres();
        RUN_UNTIL(pool_state(rig.pool) == POOL_FAILED);
        ASSERT_CONTAINS(pool_problem(rig.pool), "weir migrate");
    } else {
        restart_postgres();
        migrate_postgres();
        rig_expect(rig_submit("connection retry"), OUTCOME_FAILED, "connected");
    }
    ck_assert_ptr_null(strstr(rig_read("log"), POSTGRES_PASSWORD));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool on postgres");
    add_scenario(suite, only_a_success_commits_and_its_copies_are_skipped, "sanitize");
    add_scenario_loop(suite, a_cancellation_stops_the_query_on_the_server, "", 2);
    add_scenario(suite, the_deadline_covers_the_handler_alone, "");
    add_scenario(suite, a_commit_without_an_answer_is_an_outage, "");
    add_scenario(suite, a_worker_stuck_in_the_ledger_is_not_the_records_fault, "slow");
    add_scenario(suite, a_bad_record_leaves_no_writes_and_its_neighbours_commit_once, "");
    add_scenario(suite, few_connections_take_full_batches_in_one_transaction_each, "");
    add_scenario(suite, a_server_short_of_connections_is_no_outage, "");
    add_scenario_loop(suite, a_database_is_waited_for_but_a_schema_is_not, "", 2);
    return suite;
}
