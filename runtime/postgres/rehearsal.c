#include "postgres/rehearsal.h"

#include "base/log.h"
#include "postgres/ledger.h"

#define SQL_MARK "SAVEPOINT weir_record"

/* Postgres has no statement that gives constraints their initial timing again. */
#define SQL_RESTORE_IMMEDIATE                                                                      \
    "DO $$ DECLARE name text; BEGIN FOR name IN"                                                   \
    " SELECT format('%s.%I', connamespace::regnamespace, conname) FROM pg_constraint"              \
    " WHERE condeferrable AND NOT condeferred AND has_schema_privilege(connamespace, 'USAGE')"     \
    " AND NOT pg_is_other_temp_schema(connamespace)"                                               \
    " LOOP EXECUTE 'SET CONSTRAINTS ' || name || ' IMMEDIATE'; END LOOP; END $$"

static bool run(struct rehearsal *rehearsal, const char *sql) {
    struct error unused;
    return rehearsal->connection->pg != NULL &&
           connection_run(rehearsal->connection, &(struct statement){.sql = sql}, 1, NULL,
                          &unused) == POSTGRES_OK;
}

static bool undo(struct rehearsal *rehearsal) {
    return run(rehearsal, "ROLLBACK TO weir_record");
}

enum postgres_status rehearsal_begin(struct rehearsal *rehearsal, struct error *error) {
    static const struct statement steps[] = {
        {.sql = "BEGIN"}, {.sql = SQL_SET_GUARD}, {.sql = SQL_MARK}};
    if (rehearsal->holds_writes) {
        if (undo(rehearsal)) {
            return POSTGRES_OK;
        }
        log_warn(NULL, "the trial's transaction has ended, as it does when the input pauses, so "
                       "the next record does not see what earlier ones wrote");
        rehearsal->holds_writes = false;
        connection_close(rehearsal->connection);
    }
    return connection_ask(rehearsal->connection, steps, COUNT_OF(steps), NULL, error);
}

enum postgres_status rehearsal_keep(struct rehearsal *rehearsal, struct error *error) {
    static const struct statement steps[] = {
        {.sql = "SET CONSTRAINTS ALL IMMEDIATE"},
        {.sql = "SET CONSTRAINTS ALL DEFERRED"},
        {.sql = SQL_RESTORE_IMMEDIATE},
        {.sql = "RELEASE weir_record"},
        {.sql = SQL_MARK},
    };
    enum postgres_status status =
        connection_run(rehearsal->connection, steps, COUNT_OF(steps), NULL, error);
    rehearsal->holds_writes |= status == POSTGRES_OK;
    return status;
}

bool rehearsal_end(struct rehearsal *rehearsal) {
    return rehearsal->holds_writes ? undo(rehearsal) : run(rehearsal, "ROLLBACK");
}
