/* Tests the login, the schema, the user's rights, durability and the room for connections. */
#include <inttypes.h>

#include "cli/check/check.h"
#include "postgres/audit.h"
#include "postgres/connection.h"

enum fact {
    FACT_ROOM,
    FACT_MISSING_RIGHTS,
};

static const struct statement ask_facts = {
    .sql = "SELECT"
           " (SELECT least(current_setting('max_connections')::integer"
           "               - current_setting('superuser_reserved_connections')::integer"
           "               - coalesce(current_setting('reserved_connections', true)::integer, 0),"
           "               nullif(rolconnlimit, -1), nullif(datconnlimit, -1))"
           "  FROM pg_roles, pg_database"
           "  WHERE rolname = session_user AND datname = current_database()),"
           " (SELECT string_agg(action || ' on ' || name, ', ')"
           "  FROM unnest('{weir.handled,weir.positions}'::text[]) name,"
           "       unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) action"
           "  WHERE NOT has_table_privilege(name, action))",
};

static void check_room(struct check *check, int64_t room) {
    struct connection_budget budget = connection_budget(check->config);
    enum finding finding = budget.peak <= room     ? FINDING_OK
                           : budget.steady <= room ? FINDING_WARNING
                                                   : FINDING_ERROR;
    check_report(check, finding,
                 "Postgres allows %" PRId64 " connections, and each instance needs %" PRId64
                 ", or up to %" PRId64 " while hosts are replaced%s",
                 room, budget.steady, budget.peak,
                 finding == FINDING_OK
                     ? ""
                     : "; lower [postgres] connections, or raise max_connections and any limit "
                       "on the user or the database");
}

static void report_facts(struct check *check, const PGconn *pg, const PGresult *facts) {
    if (PQgetisnull(facts, 0, FACT_MISSING_RIGHTS)) {
        check_report(check, FINDING_OK,
                     "the Postgres database %s is writable and has weir's tables", PQdb(pg));
    } else {
        check_report(check, FINDING_ERROR, "the Postgres user %s must be granted %s", PQuser(pg),
                     PQgetvalue(facts, 0, FACT_MISSING_RIGHTS));
    }
    check_room(check, result_number(facts, 0, FACT_ROOM));
}

static void check_durability(struct check *check, struct connection *connection) {
    struct error error;
    struct strings risks = {0};
    if (audit_postgres(connection, &risks, &error) != 0) {
        check_report(check, FINDING_ERROR, "%s", error.text);
    }
    check_report_risks(check, &risks);
}

void check_postgres(struct check *check) {
    struct connection connection = {.url = check->config->postgres_url,
                                    .purpose = "check",
                                    .needs_schema = true,
                                    .statement_ms = check->timeout_ms};
    struct error error;
    PGresult *facts = NULL;
    if (connection_ask(&connection, &ask_facts, 1, &facts, &error) == POSTGRES_OK) {
        report_facts(check, connection.pg, facts);
        check_durability(check, &connection);
    } else {
        check_report(check, FINDING_ERROR, "%s", error.text);
    }
    PQclear(facts);
    connection_close(&connection);
}
