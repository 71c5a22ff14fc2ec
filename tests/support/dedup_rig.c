#include "tests/support/dedup_rig.h"

struct error dedup_error;
struct dedup_table *dedup_table;

struct dedup_options dedup_defaults(void) {
    return (struct dedup_options){
        .url = postgres_url(), .group = the.group, .connections = 4, .deadline_ms = 120000};
}

static void close_dedup_table(void) {
    dedup_table_close(dedup_table);
}

void open_dedup_table(struct dedup_options with) {
    sql("CREATE TABLE effects (n integer)");
    dedup_table = dedup_table_open(&with);
    when_done(close_dedup_table);
}

void use_dedup_table(void) {
    use_postgres();
    open_dedup_table(dedup_defaults());
}

struct dedup_entry entry_for(uint32_t id, int64_t offset) {
    struct dedup_entry made = {.topic = "orders", .partition = 3, .offset = offset};
    memcpy(made.identity.bytes, &id, sizeof id);
    return made;
}

struct dedup_session *begin_session(struct dedup_entry *entries, size_t count) {
    struct dedup_session *session = dedup_acquire(dedup_table);
    ck_assert_msg(dedup_begin(session, entries, count, &dedup_error) == POSTGRES_OK, "%s",
                  dedup_error.text);
    return session;
}

bool run_sql(struct dedup_session *session, const char *statements) {
    PGresult *result = PQexec(dedup_connection(session), statements);
    bool succeeded = PQresultStatus(result) != PGRES_FATAL_ERROR;
    PQclear(result);
    return succeeded;
}

enum outcome commit_session(struct dedup_session *session, struct dedup_entry *entries,
                            size_t count) {
    enum outcome outcome = dedup_commit(session, entries, count, &dedup_error);
    dedup_release(session);
    return outcome;
}

enum dedup_claim claim_of_id(uint32_t id) {
    struct dedup_entry one = entry_for(id, 0);
    dedup_release(begin_session(&one, 1));
    return one.claim;
}

enum outcome handle_with(uint32_t id, const char *statements) {
    struct dedup_entry one = entry_for(id, id);
    struct dedup_session *session = begin_session(&one, 1);
    ck_assert_int_eq(one.claim, DEDUP_NEW);
    run_sql(session, statements);
    return commit_session(session, &one, 1);
}

int64_t effect_rows(void) {
    return sql_number("SELECT count(*) FROM effects");
}

int64_t handler_backends(const char *condition) {
    return sql_number("SELECT count(*) FROM pg_stat_activity"
                      " WHERE application_name = 'weir handler' AND %s",
                      condition);
}
