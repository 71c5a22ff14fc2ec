/* Claims, commits and cancels, against a real server. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "postgres/ledger.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

static struct error error;
static struct ledger *ledger;

static struct ledger_options options(void) {
    return (struct ledger_options){
        .url = postgres_url(), .group = the.group, .connections = 4, .deadline_ms = 120000};
}

static void close_ledger(void) {
    ledger_close(ledger);
}

static void open_ledger(struct ledger_options with) {
    sql("CREATE TABLE effects (n integer)");
    ledger = ledger_open(&with);
    when_done(close_ledger);
}

static void set_up(void) {
    use_postgres();
    open_ledger(options());
}

static struct ledger_entry entry(uint32_t id, int64_t offset) {
    struct ledger_entry made = {.topic = "orders", .partition = 3, .offset = offset};
    memcpy(made.identity.bytes, &id, sizeof id);
    return made;
}

static struct ledger_session *begin(struct ledger_entry *entries, size_t count) {
    struct ledger_session *session = ledger_acquire(ledger, NULL, NULL);
    ck_assert_msg(ledger_begin(session, entries, count, &error) == POSTGRES_OK, "%s", error.text);
    return session;
}

static bool run(struct ledger_session *session, const char *statements) {
    PGresult *result = PQexec(ledger_connection(session), statements);
    bool succeeded = PQresultStatus(result) != PGRES_FATAL_ERROR;
    PQclear(result);
    return succeeded;
}

static enum outcome finish(struct ledger_session *session, struct ledger_entry *entries,
                           size_t count) {
    enum outcome outcome = ledger_commit(session, entries, count, &error);
    ledger_release(session);
    return outcome;
}

static enum ledger_claim claim_of(uint32_t id) {
    struct ledger_entry one = entry(id, 0);
    ledger_release(begin(&one, 1));
    return one.claim;
}

/* Runs the statements as a handler that then returns WEIR_OK whatever they did. */
static enum outcome handle(uint32_t id, const char *statements) {
    struct ledger_entry one = entry(id, id);
    struct ledger_session *session = begin(&one, 1);
    ck_assert_int_eq(one.claim, LEDGER_NEW);
    run(session, statements);
    return finish(session, &one, 1);
}

#define EFFECT "INSERT INTO effects VALUES (1);"

static int64_t effects(void) {
    return sql_number("SELECT count(*) FROM effects");
}

static int64_t backends(const char *condition) {
    return sql_number("SELECT count(*) FROM pg_stat_activity"
                      " WHERE application_name = 'weir handler' AND %s",
                      condition);
}

START_TEST(a_copy_is_busy_until_its_twin_ends_and_a_duplicate_only_after_a_commit) {
    set_up();
    struct ledger_entry first = entry(1, INT64_C(1) << 40);
    struct ledger_session *session = begin(&first, 1);
    ck_assert(run(session, EFFECT));
    ck_assert_int_eq(claim_of(1), LEDGER_BUSY);
    ck_assert_int_eq(ledger_rollback(session, &error), OUTCOME_OK);
    ck_assert_int_eq(claim_of(1), LEDGER_NEW);
    ck_assert_int_eq(effects(), 0);

    ck_assert_int_eq(ledger_begin(session, &first, 1, &error), POSTGRES_OK);
    ck_assert(run(session, EFFECT));
    ck_assert_int_eq(finish(session, &first, 1), OUTCOME_OK);
    ck_assert_int_eq(claim_of(1), LEDGER_DUPLICATE);
    ck_assert_int_eq(effects(), 1);
    ck_assert_str_eq(
        sql_text("SELECT concat_ws(' ', id, group_name, topic, partition,"
                 " record_offset, emits IS NULL) FROM weir.handled"),
        formatted("01000000-0000-0000-0000-000000000000 %s orders 3 1099511627776 t", the.group));
}

START_TEST(groups_do_not_share_ids) {
    set_up();
    ck_assert_int_eq(handle(1, EFFECT), OUTCOME_OK);
    struct ledger_entry held = entry(2, 2);
    struct ledger_session *holder = begin(&held, 1);

    struct ledger_options other_options = options();
    other_options.group = "it's \"another\", {group}";
    struct ledger *other = ledger_open(&other_options);
    struct ledger_session *session = ledger_acquire(other, NULL, NULL);
    struct ledger_entry both[] = {entry(1, 1), entry(2, 2)};
    both[0].topic = "not \xff UTF-8, \"quoted\"";
    ck_assert_int_eq(ledger_begin(session, both, 2, &error), POSTGRES_OK);
    ck_assert(both[0].claim == LEDGER_NEW && both[1].claim == LEDGER_NEW);
    ck_assert_int_eq(finish(session, both, 2), OUTCOME_OK);
    ledger_close(other);
    ledger_release(holder);
}

START_TEST(a_batch_gets_an_answer_for_each_record) {
    set_up();
    ck_assert_int_eq(handle(1, EFFECT), OUTCOME_OK);
    struct ledger_entry held = entry(2, 2);
    struct ledger_session *holder = begin(&held, 1);

    struct ledger_entry batch[] = {entry(9, 10), entry(1, 11), entry(2, 12), entry(9, 13),
                                   entry(1, 14), entry(2, 15), entry(3, 16)};
    const enum ledger_claim expected[] = {LEDGER_NEW,  LEDGER_DUPLICATE, LEDGER_BUSY,
                                          LEDGER_BUSY, LEDGER_DUPLICATE, LEDGER_BUSY,
                                          LEDGER_NEW};
    struct ledger_session *session = begin(batch, COUNT_OF(batch));
    for (size_t i = 0; i < COUNT_OF(batch); i++) {
        ck_assert_msg(batch[i].claim == expected[i], "record %zu is %d", i, batch[i].claim);
    }
    ck_assert_int_eq(finish(session, batch, COUNT_OF(batch)), OUTCOME_OK);
    ledger_release(holder);
    ck_assert_str_eq(
        sql_text("SELECT array_agg(record_offset ORDER BY record_offset) FROM weir.handled"),
        "{1,10,16}");
}

START_TEST(the_largest_batch_takes_few_locks_and_is_still_exclusive) {
    enum {
        SIZE = 10000
    };
    set_up();
    struct ledger_entry *batch = keep(xcalloc(SIZE, sizeof *batch));
    for (uint32_t i = 0; i < SIZE; i++) {
        batch[i] = entry(i, i);
    }
    struct ledger_session *session = begin(batch, SIZE);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 128);
    ck_assert_int_eq(claim_of(SIZE - 1), LEDGER_BUSY);
    ck_assert_int_eq(finish(session, batch, SIZE), OUTCOME_OK);
    ledger_release(begin(batch, SIZE));
    int duplicates = 0;
    for (uint32_t i = 0; i < SIZE; i++) {
        duplicates += batch[i].claim == LEDGER_DUPLICATE;
    }
    ck_assert_int_eq(duplicates, SIZE);
}

START_TEST(emits_come_back_only_for_the_same_position) {
    set_up();
    struct ledger_entry batch[] = {entry(1, 10), entry(2, 11)};
    struct ledger_session *session = begin(batch, 2);
    batch[0].emits = (struct bytes){"a\0\xff\\", 4};
    ck_assert_int_eq(finish(session, batch, 2), OUTCOME_OK);

    struct ledger_entry again[] = {entry(1, 10), entry(2, 11), entry(1, 12), entry(1, 10),
                                   entry(1, 10)};
    again[3].partition++;
    again[4].topic = "other";
    session = begin(again, COUNT_OF(again));
    ck_assert_int_eq(ledger_rollback(session, &error), OUTCOME_OK);
    ck_assert_uint_eq(again[0].emits.size, 4);
    ck_assert_mem_eq(again[0].emits.data, "a\0\xff\\", 4);
    for (size_t i = 1; i < COUNT_OF(again); i++) {
        ck_assert_int_eq(again[i].claim, LEDGER_DUPLICATE);
        ck_assert_ptr_null(again[i].emits.data);
    }
    ledger_release(session);
}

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
    set_up();
    sql("CREATE TABLE later (name text UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(handle(i, cases[i][0]) == OUTCOME_FAILED, "%s", cases[i][0]);
        ASSERT_HAS(error.text, cases[i][1]);
        ASSERT_LACKS(error.text, "secret");
        WAIT_FOR_VALUE(claim_of(i), LEDGER_NEW);
        ck_assert_int_eq(effects(), 0);
    }

    struct ledger_entry one = entry(100, 0);
    struct ledger_session *session = begin(&one, 1);
    ck_assert(PQsendQuery(ledger_connection(session), EFFECT));
    ck_assert_int_eq(finish(session, &one, 1), OUTCOME_FAILED);

    session = begin(&one, 1);
    WAIT_UNTIL(ledger_begin(session, &one, 1, &error) == POSTGRES_OK && one.claim == LEDGER_NEW);
    ck_assert(run(session, "SAVEPOINT s"));
    ck_assert(!run(session, "SELECT 1/0"));
    ck_assert(run(session, "ROLLBACK TO s;" EFFECT));
    ck_assert_int_eq(finish(session, &one, 1), OUTCOME_OK);
    ck_assert_int_eq(effects(), 1);
}

START_TEST(trouble_on_the_server_is_an_outage_whatever_the_handler_says) {
    static const char *const troubles[] = {
        "DO $$ BEGIN RAISE disk_full; END $$",
        "DO $$ BEGIN RAISE read_only_sql_transaction; END $$",
        "SELECT pg_terminate_backend(pg_backend_pid())",
    };
    set_up();
    for (uint32_t i = 0; i < COUNT_OF(troubles); i++) {
        ck_assert_int_eq(handle(i, troubles[i]), OUTCOME_OUTAGE);
        struct ledger_entry one = entry(100 + i, 0);
        struct ledger_session *session = begin(&one, 1);
        ck_assert(!run(session, troubles[i]));
        ck_assert(!run(session, EFFECT));
        ck_assert_int_eq(ledger_rollback(session, &error), OUTCOME_OUTAGE);
        ledger_release(session);
    }
    ck_assert_int_eq(handle(200, EFFECT), OUTCOME_OK);
}

START_TEST(a_restart_is_an_outage_only_while_it_lasts) {
    set_up();
    ck_assert_int_eq(handle(1, EFFECT), OUTCOME_OK);
    restart_postgres();
    struct ledger_entry one = entry(2, 2);
    struct ledger_session *session = begin(&one, 1);
    ck_assert(run(session, EFFECT));
    crash_postgres();
    ck_assert_int_eq(finish(session, &one, 1), OUTCOME_OUTAGE);
    ck_assert_int_eq(ledger_probe(ledger, &error), POSTGRES_OUTAGE);

    restart_postgres_as_standby();
    ck_assert_int_eq(ledger_probe(ledger, &error), POSTGRES_OUTAGE);
    ASSERT_HAS(error.text, "read-only");
    promote_postgres();
    WAIT_FOR_VALUE(ledger_probe(ledger, &error), POSTGRES_OK);
    ck_assert_int_eq(claim_of(1), LEDGER_DUPLICATE);
    ck_assert_int_eq(handle(2, EFFECT), OUTCOME_OK);
    ck_assert_int_eq(effects(), 2);
}

START_TEST(a_commit_with_no_answer_is_an_outage_and_safe_to_run_again) {
    use_postgres();
    struct ledger_options quick = options();
    quick.deadline_ms = 3000;
    open_ledger(quick);
    struct ledger_entry one = entry(1, 1);
    struct ledger_session *session = begin(&one, 1);
    ck_assert(run(session, "SET LOCAL idle_in_transaction_session_timeout = 0;" EFFECT));
    freeze_postgres();
    ck_assert_int_eq(finish(session, &one, 1), OUTCOME_OUTAGE);
    ASSERT_HAS(error.text, "not confirmed");
    thaw_postgres();
    WAIT_FOR_VALUE(backends("true"), 0);
    ck_assert_int_eq(effects(), claim_of(1) == LEDGER_DUPLICATE);
}

static void *sleep_on_server(void *session) {
    run(session, "SELECT pg_sleep(100)");
    return NULL;
}

START_TEST(a_cancel_stops_its_own_transaction_and_no_later_one) {
    set_up();
    struct ledger_entry one = entry(1, 1);
    struct ledger_session *session = begin(&one, 1);
    uint64_t ticket = ledger_ticket(session);
    int cancelled_backend = PQbackendPID(ledger_connection(session));
    pthread_t handler;
    pthread_create(&handler, NULL, sleep_on_server, session);
    WAIT_FOR_VALUE(backends("wait_event = 'PgSleep'"), 1);
    ledger_cancel(session, ticket);
    pthread_join(handler, NULL);
    ck_assert_int_eq(finish(session, &one, 1), OUTCOME_FAILED);
    ASSERT_HAS(error.text, "57014");

    ck_assert_ptr_eq(begin(&one, 1), session);
    ck_assert_int_eq(one.claim, LEDGER_NEW);
    ck_assert_int_ne(PQbackendPID(ledger_connection(session)), cancelled_backend);
    ledger_cancel(session, ticket);
    ck_assert(run(session, "SELECT pg_sleep(0.3)"));

    ledger_cancel(session, ledger_ticket(session));
    ck_assert_msg(!run(session, "SELECT pg_sleep(100)"), "it must reach a later statement too");
    ledger_release(session);
}

START_TEST(a_late_success_still_commits) {
    set_up();
    struct ledger_entry one = entry(1, 1);
    struct ledger_session *session = begin(&one, 1);
    ck_assert(run(session, EFFECT));
    ledger_cancel(session, ledger_ticket(session));
    ck_assert_int_eq(finish(session, &one, 1), OUTCOME_OK);
    ck_assert_int_eq(effects(), 1);
}

/* A host that holds record 1 and runs these statements, then waits for ever. */
static pid_t start_host(int64_t deadline_ms, const char *statements) {
    struct ledger_options with = options();
    with.deadline_ms = deadline_ms;
    pid_t host = fork();
    if (host == 0) {
        struct ledger_entry one = entry(1, 1);
        struct ledger_session *session = ledger_acquire(ledger_open(&with), NULL, NULL);
        ledger_begin(session, &one, 1, &error);
        run(session, statements);
        pause();
        _exit(EXIT_FAILURE);
    }
    return host;
}

START_TEST(the_server_frees_the_rows_of_a_killed_or_frozen_host) {
    set_up();
    pid_t killed = start_host(120000, "SELECT pg_sleep(100)");
    WAIT_FOR_VALUE(backends("wait_event = 'PgSleep'"), 1);
    ck_assert_int_eq(claim_of(1), LEDGER_BUSY);
    kill(killed, SIGKILL);
    waitpid(killed, NULL, 0);
    WAIT_FOR_VALUE(claim_of(1), LEDGER_NEW);

    pid_t idle = start_host(1, "SELECT 'marked'");
    WAIT_FOR_VALUE(backends("query LIKE '%marked%'"), 1);
    WAIT_FOR_VALUE(claim_of(1), LEDGER_NEW);
    kill(idle, SIGKILL);
    waitpid(idle, NULL, 0);
}

static bool after_three_asks(void *asks) {
    return ++*(int *)asks > 3;
}

START_TEST(waiting_for_a_session_can_be_given_up) {
    struct ledger *alone = ledger_open(&(struct ledger_options){.group = "g", .connections = 1});
    struct ledger_session *only = ledger_acquire(alone, NULL, NULL);
    int asks = 0;
    ck_assert_ptr_null(ledger_acquire(alone, after_three_asks, &asks));
    ledger_release(only);
    ck_assert_ptr_eq(ledger_acquire(alone, after_three_asks, &asks), only);
    ledger_release(only);
    ledger_close(alone);
}

enum {
    RACERS = 8,
    RACED_IDS = 600,
};

static _Atomic int race_failures;

/* Offers every id, in batches of its own size and order, until each is done. */
static void *race(void *argument) {
    uint32_t racer = *(uint32_t *)argument;
    uint32_t size = racer < 4 ? 10 + 10 * racer : 300;
    struct ledger_entry batch[300];
    struct error own;
    for (uint32_t first = 0; first < RACED_IDS && race_failures == 0;) {
        for (uint32_t i = 0; i < size; i++) {
            batch[i] = entry(racer % 2 == 0 ? first + i : RACED_IDS - 1 - first - i, 0);
        }
        struct ledger_session *session = ledger_acquire(ledger, NULL, NULL);
        race_failures += ledger_begin(session, batch, size, &own) != POSTGRES_OK;
        bool any_busy = false;
        for (uint32_t i = 0; i < size; i++) {
            any_busy |= batch[i].claim == LEDGER_BUSY;
            race_failures += batch[i].claim == LEDGER_NEW && !run(session, EFFECT);
        }
        race_failures += ledger_commit(session, batch, size, &own) != OUTCOME_OK;
        ledger_release(session);
        first += any_busy ? 0 : size;
    }
    return NULL;
}

START_TEST(racing_batches_apply_each_id_once_on_few_connections) {
    set_up();
    sql("ALTER DATABASE postgres SET deadlock_timeout = '10ms';"
        "ALTER DATABASE postgres SET default_transaction_isolation = '%s'",
        _i == 0 ? "read committed" : "repeatable read");
    pthread_t threads[RACERS];
    uint32_t racers[RACERS];
    for (uint32_t i = 0; i < RACERS; i++) {
        racers[i] = i;
        pthread_create(&threads[i], NULL, race, &racers[i]);
    }
    for (int i = 0; i < RACERS; i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(race_failures, 0);
    ck_assert_int_eq(effects(), RACED_IDS);
    ck_assert_int_le(backends("true"), options().connections);
    ASSERT_LACKS((char *)keep(file_contents(in_folder("postgres.log"), 0)), "deadlock detected");
}

START_TEST(without_claims_it_needs_no_schema_and_finds_no_duplicates) {
    use_empty_postgres(NULL);
    struct ledger_options trying = options();
    trying.without_claims = true;
    open_ledger(trying);
    ck_assert_int_eq(handle(1, EFFECT "COMMIT"), OUTCOME_FAILED);
    ck_assert_int_eq(handle(1, EFFECT), OUTCOME_OK);
    struct ledger_entry one = entry(1, 1);
    struct ledger_session *session = begin(&one, 1);
    ck_assert_int_eq(one.claim, LEDGER_NEW);
    ck_assert(run(session, EFFECT));
    one.emits = (struct bytes){"emitted", 7};
    ck_assert_int_eq(finish(session, &one, 1), OUTCOME_OK);
    ck_assert_int_eq(effects(), 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("postgres ledger");
    add_scenario(suite, a_copy_is_busy_until_its_twin_ends_and_a_duplicate_only_after_a_commit, "");
    add_scenario(suite, groups_do_not_share_ids, "");
    add_scenario(suite, a_batch_gets_an_answer_for_each_record, "");
    add_scenario(suite, the_largest_batch_takes_few_locks_and_is_still_exclusive, "");
    add_scenario(suite, emits_come_back_only_for_the_same_position, "");
    add_scenario(suite, a_spoiled_transaction_is_no_success, "");
    add_scenario(suite, trouble_on_the_server_is_an_outage_whatever_the_handler_says, "");
    add_scenario(suite, a_restart_is_an_outage_only_while_it_lasts, "");
    add_scenario(suite, a_commit_with_no_answer_is_an_outage_and_safe_to_run_again, "slow");
    add_scenario(suite, a_cancel_stops_its_own_transaction_and_no_later_one, "");
    add_scenario(suite, a_late_success_still_commits, "");
    add_scenario(suite, the_server_frees_the_rows_of_a_killed_or_frozen_host, "");
    add_scenario(suite, waiting_for_a_session_can_be_given_up, "");
    add_scenario_loop(suite, racing_batches_apply_each_id_once_on_few_connections, "", 2);
    add_scenario(suite, without_claims_it_needs_no_schema_and_finds_no_duplicates, "");
    return suite;
}
