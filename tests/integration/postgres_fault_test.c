/* Transactions that handlers spoil, deadlines cancel and outages cut short. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/dedup_rig.h"

START_TEST(a_spoiled_transaction_is_no_success) {
    static const char *const cases[][2] = {
        {EFFECT "SELECT 'secret'::integer", "failed with SQLSTATE 22P02"},
        {EFFECT "COMMIT", "ended weir's transaction"},
        {EFFECT "COMMIT AND CHAIN", "ended weir's transaction"},
        {EFFECT "ROLLBACK", "ended weir's transaction"},
        {"ROLLBACK; BEGIN;" EFFECT, "ended weir's transaction"},
        {EFFECT "COPY effects TO STDOUT", "results unread"},
        {EFFECT "DEALLOCATE ALL", "deallocated"},
        {EFFECT "INSERT INTO later VALUES ('secret'), ('secret')", "refused to commit"},
    };
    use_dedup_table();
    sql("CREATE TABLE later (name text UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(handle_with(i, cases[i][0]) == OUTCOME_FAILED, "%s", cases[i][0]);
        ASSERT_HAS(dedup_error.text, cases[i][1]);
        ASSERT_LACKS(dedup_error.text, "secret");
        WAIT_FOR_VALUE(claim_of_id(i), DEDUP_NEW);
        ck_assert_int_eq(effect_rows(), 0);
    }

    struct dedup_entry one = entry_for(100, 0);
    struct dedup_session *session = begin_session(&one, 1);
    ck_assert(PQsendQuery(dedup_connection(session), EFFECT));
    ck_assert_int_eq(commit_session(session, &one, 1), OUTCOME_FAILED);

    session = begin_session(&one, 1);
    WAIT_UNTIL(dedup_begin(session, &one, 1, &dedup_error) == POSTGRES_OK &&
               one.claim == DEDUP_NEW);
    ck_assert(run_sql(session, "SAVEPOINT s"));
    ck_assert(!run_sql(session, "SELECT 1/0"));
    ck_assert(run_sql(session, "ROLLBACK TO s;" EFFECT));
    ck_assert_int_eq(commit_session(session, &one, 1), OUTCOME_OK);
    ck_assert_int_eq(effect_rows(), 1);
}

START_TEST(trouble_on_the_server_is_an_outage_whatever_the_handler_says) {
    static const char *const troubles[] = {
        "DO $$ BEGIN RAISE disk_full; END $$",
        "DO $$ BEGIN RAISE read_only_sql_transaction; END $$",
        "SELECT pg_terminate_backend(pg_backend_pid())",
    };
    use_dedup_table();
    for (uint32_t i = 0; i < COUNT_OF(troubles); i++) {
        ck_assert_int_eq(handle_with(i, troubles[i]), OUTCOME_OUTAGE);
        struct dedup_entry one = entry_for(100 + i, 0);
        struct dedup_session *session = begin_session(&one, 1);
        ck_assert(!run_sql(session, troubles[i]));
        ck_assert(!run_sql(session, EFFECT));
        ck_assert_int_eq(dedup_rollback(session, &dedup_error), OUTCOME_OUTAGE);
        dedup_release(session);
    }
    ck_assert_int_eq(handle_with(200, EFFECT), OUTCOME_OK);
}

START_TEST(a_restart_is_an_outage_only_while_it_lasts) {
    use_dedup_table();
    ck_assert_int_eq(handle_with(1, EFFECT), OUTCOME_OK);
    restart_postgres();
    struct dedup_entry one = entry_for(2, 2);
    struct dedup_session *session = begin_session(&one, 1);
    ck_assert(run_sql(session, EFFECT));
    crash_postgres();
    ck_assert_int_eq(commit_session(session, &one, 1), OUTCOME_OUTAGE);
    ck_assert_int_eq(dedup_table_probe(dedup_table, &dedup_error), POSTGRES_OUTAGE);

    restart_postgres_as_standby();
    ck_assert_int_eq(dedup_table_probe(dedup_table, &dedup_error), POSTGRES_OUTAGE);
    ASSERT_HAS(dedup_error.text, "read-only");
    promote_postgres();
    WAIT_FOR_VALUE(dedup_table_probe(dedup_table, &dedup_error), POSTGRES_OK);
    ck_assert_int_eq(claim_of_id(1), DEDUP_DUPLICATE);
    ck_assert_int_eq(handle_with(2, EFFECT), OUTCOME_OK);
    ck_assert_int_eq(effect_rows(), 2);
}

START_TEST(a_commit_with_no_answer_is_an_outage_and_safe_to_run_again) {
    use_postgres();
    struct dedup_options quick = dedup_defaults();
    quick.deadline_ms = 3000;
    open_dedup_table(quick);
    struct dedup_entry one = entry_for(1, 1);
    struct dedup_session *session = begin_session(&one, 1);
    ck_assert(run_sql(session, "SET LOCAL idle_in_transaction_session_timeout = 0;" EFFECT));
    freeze_postgres();
    ck_assert_int_eq(commit_session(session, &one, 1), OUTCOME_OUTAGE);
    ASSERT_HAS(dedup_error.text, "not confirmed");
    thaw_postgres();
    WAIT_FOR_VALUE(handler_backends("true"), 0);
    ck_assert_int_eq(effect_rows(), claim_of_id(1) == DEDUP_DUPLICATE);
}

static void *sleep_on_server(void *session) {
    run_sql(session, "SELECT pg_sleep(100)");
    return NULL;
}

START_TEST(a_cancel_stops_its_own_transaction_and_no_later_one) {
    use_dedup_table();
    struct dedup_entry one = entry_for(1, 1);
    struct dedup_session *session = begin_session(&one, 1);
    uint64_t ticket = dedup_transaction_number(session);
    int cancelled_backend = PQbackendPID(dedup_connection(session));
    pthread_t handler;
    pthread_create(&handler, NULL, sleep_on_server, session);
    WAIT_FOR_VALUE(handler_backends("wait_event = 'PgSleep'"), 1);
    dedup_cancel(session, ticket);
    pthread_join(handler, NULL);
    ck_assert_int_eq(dedup_commit(session, &one, 1, &dedup_error), OUTCOME_FAILED);
    ASSERT_HAS(dedup_error.text, "57014");

    ck_assert_int_eq(dedup_begin(session, &one, 1, &dedup_error), POSTGRES_OK);
    ck_assert_int_eq(one.claim, DEDUP_NEW);
    ck_assert_int_ne(PQbackendPID(dedup_connection(session)), cancelled_backend);
    dedup_cancel(session, ticket);
    ck_assert(run_sql(session, "SELECT pg_sleep(0.3)"));

    dedup_cancel(session, dedup_transaction_number(session));
    ck_assert_msg(!run_sql(session, "SELECT pg_sleep(100)"), "it must reach a later statement too");
    dedup_release(session);
}

START_TEST(a_late_success_still_commits) {
    use_dedup_table();
    struct dedup_entry one = entry_for(1, 1);
    struct dedup_session *session = begin_session(&one, 1);
    ck_assert(run_sql(session, EFFECT));
    dedup_cancel(session, dedup_transaction_number(session));
    ck_assert_int_eq(commit_session(session, &one, 1), OUTCOME_OK);
    ck_assert_int_eq(effect_rows(), 1);
}

/* A host that holds record 1 and runs these statements, then waits for ever. */
static pid_t start_host(int64_t deadline_ms, const char *statements) {
    struct dedup_options with = dedup_defaults();
    with.deadline_ms = deadline_ms;
    pid_t host = fork();
    if (host == 0) {
        struct dedup_entry one = entry_for(1, 1);
        struct dedup_session *session = dedup_acquire(dedup_table_open(&with));
        dedup_begin(session, &one, 1, &dedup_error);
        run_sql(session, statements);
        pause();
        _exit(EXIT_FAILURE);
    }
    return host;
}

START_TEST(the_server_frees_the_rows_of_a_killed_or_frozen_host) {
    use_dedup_table();
    pid_t killed = start_host(120000, "SELECT pg_sleep(100)");
    WAIT_FOR_VALUE(handler_backends("wait_event = 'PgSleep'"), 1);
    ck_assert_int_eq(claim_of_id(1), DEDUP_BUSY);
    kill(killed, SIGKILL);
    waitpid(killed, NULL, 0);
    WAIT_FOR_VALUE(claim_of_id(1), DEDUP_NEW);

    pid_t idle = start_host(1, "SELECT 'marked'");
    WAIT_FOR_VALUE(handler_backends("query LIKE '%marked%'"), 1);
    WAIT_FOR_VALUE(claim_of_id(1), DEDUP_NEW);
    kill(idle, SIGKILL);
    waitpid(idle, NULL, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("postgres faults");
    add_scenario(suite, a_spoiled_transaction_is_no_success, "");
    add_scenario(suite, trouble_on_the_server_is_an_outage_whatever_the_handler_says, "");
    add_scenario(suite, a_restart_is_an_outage_only_while_it_lasts, "");
    add_scenario(suite, a_commit_with_no_answer_is_an_outage_and_safe_to_run_again, "slow");
    add_scenario(suite, a_cancel_stops_its_own_transaction_and_no_later_one, "");
    add_scenario(suite, a_late_success_still_commits, "");
    add_scenario(suite, the_server_frees_the_rows_of_a_killed_or_frozen_host, "");
    return suite;
}
