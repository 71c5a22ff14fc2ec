#include "postgres/dry_run.h"

#include "base/log.h"
#include "postgres/dedup.h"

#define SQL_MARK "SAVEPOINT weir_record"

/* Postgres has no statement that gives constraints their initial timing again. */
#define SQL_RESTORE_IMMEDIATE                                                                      \
    "DO $$ DECLARE name text; BEGIN FOR name IN"                                                   \
    " SELECT format('%s.%I', connamespace::regnamespace, conname) FROM pg_constraint"              \
    " WHERE condeferrable AND NOT condeferred AND has_schema_privilege(connamespace, 'USAGE')"     \
    " AND NOT pg_is_other_temp_schema(connamespace)"                                               \
    " LOOP EXECUTE 'SET CONSTRAINTS ' || name || ' IMMEDIATE'; END LOOP; END $$"

static bool run(struct postgres_dry_run *dry_run, const char *sql) {
    struct error unused;
    return dry_run->connection->pg != NULL &&
           connection_run(dry_run->connection, &(struct statement){.sql = sql}, 1, NULL, &unused) ==
               POSTGRES_OK;
}

static bool undo(struct postgres_dry_run *dry_run) {
    return run(dry_run, "ROLLBACK TO weir_record");
}

enum postgres_status postgres_dry_run_begin(struct postgres_dry_run *dry_run, struct error *error) {
    static const struct statement steps[] = {
        {.sql = "BEGIN"}, {.sql = SQL_SET_GUARD}, {.sql = SQL_MARK}};
    if (dry_run->holds_writes) {
        if (undo(dry_run)) {
            return POSTGRES_OK;
        }
        log_warn(NULL, "the trial's transaction has ended, as it does when the input pauses, so "
                       "the next record does not see what earlier ones wrote");
        dry_run->holds_writes = false;
        connection_close(dry_run->connection);
    }
    return connection_ask(dry_run->connection, steps, COUNT_OF(steps), NULL, error);
}

enum postgres_status postgres_dry_run_keep(struct postgres_dry_run *dry_run, struct error *error) {
    static const struct statement steps[] = {
        {.sql = "SET CONSTRAINTS ALL IMMEDIATE"},
        {.sql = "SET CONSTRAINTS ALL DEFERRED"},
        {.sql = SQL_RESTORE_IMMEDIATE},
        {.sql = "RELEASE weir_record"},
        {.sql = SQL_MARK},
    };
    enum postgres_status status =
        connection_run(dry_run->connection, steps, COUNT_OF(steps), NULL, error);
    dry_run->holds_writes |= status == POSTGRES_OK;
    return status;
}

bool postgres_dry_run_end(struct postgres_dry_run *dry_run) {
    return dry_run->holds_writes ? undo(dry_run) : run(dry_run, "ROLLBACK");
}
