#include "tests/support/ledger_rig.h"

struct error ledger_error;
struct ledger *ledger;

struct ledger_options ledger_defaults(void) {
    return (struct ledger_options){
        .url = postgres_url(), .group = the.group, .connections = 4, .deadline_ms = 120000};
}

static void close_ledger(void) {
    ledger_close(ledger);
}

void open_ledger(struct ledger_options with) {
    sql("CREATE TABLE effects (n integer)");
    ledger = ledger_open(&with);
    when_done(close_ledger);
}

void use_ledger(void) {
    use_postgres();
    open_ledger(ledger_defaults());
}

struct ledger_entry entry_for(uint32_t id, int64_t offset) {
    struct ledger_entry made = {.topic = "orders", .partition = 3, .offset = offset};
    memcpy(made.identity.bytes, &id, sizeof id);
    return made;
}

struct ledger_session *begin_on_ledger(struct ledger_entry *entries, size_t count) {
    struct ledger_session *session = ledger_acquire(ledger);
    ck_assert_msg(ledger_begin(session, entries, count, &ledger_error) == POSTGRES_OK, "%s",
                  ledger_error.text);
    return session;
}

bool run_sql(struct ledger_session *session, const char *statements) {
    PGresult *result = PQexec(ledger_connection(session), statements);
    bool succeeded = PQresultStatus(result) != PGRES_FATAL_ERROR;
    PQclear(result);
    return succeeded;
}

enum outcome commit_on_ledger(struct ledger_session *session, struct ledger_entry *entries,
                              size_t count) {
    enum outcome outcome = ledger_commit(session, entries, count, &ledger_error);
    ledger_release(session);
    return outcome;
}

enum ledger_claim claim_of_id(uint32_t id) {
    struct ledger_entry one = entry_for(id, 0);
    ledger_release(begin_on_ledger(&one, 1));
    return one.claim;
}

enum outcome handle_with(uint32_t id, const char *statements) {
    struct ledger_entry one = entry_for(id, id);
    struct ledger_session *session = begin_on_ledger(&one, 1);
    ck_assert_int_eq(one.claim, LEDGER_NEW);
    run_sql(session, statements);
    return commit_on_ledger(session, &one, 1);
}

int64_t effect_rows(void) {
    return sql_number("SELECT count(*) FROM effects");
}

int64_t ledger_backends(const char *condition) {
    return sql_number("SELECT count(*) FROM pg_stat_activity"
                      " WHERE application_name = 'weir handler' AND %s",
                      condition);
}
