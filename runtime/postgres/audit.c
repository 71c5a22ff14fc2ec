#include "postgres/audit.h"

/* Any user sees which standbys are connected, though not which of them are synchronous. */
static bool lacks_standby(struct connection *connection) {
    static const struct statement question = {
        .sql = "SELECT current_setting('synchronous_standby_names') <> ''"
               "   AND current_setting('synchronous_commit') NOT IN ('off', 'local')"
               "   AND (NOT EXISTS (SELECT FROM pg_stat_replication)"
               "        OR EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
               "                   AND query_start < now() - interval '5 seconds'))"};
    struct error ignored; /* the views may be forbidden */
    PGresult *result = NULL;
    bool lacks = connection_run(connection, &question, 1, &result, &ignored) == POSTGRES_OK &&
                 *PQgetvalue(result, 0, 0) == 't';
    PQclear(result);
    return lacks;
}

int audit_postgres(struct connection *connection, struct strings *risks, struct error *error) {
    static const struct statement question = {
        .sql = "SELECT string_agg(name, ' and ' ORDER BY name) FROM pg_settings"
               " WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'"};
    PGresult *lax = NULL;
    if (connection_ask(connection, &question, 1, &lax, error) != POSTGRES_OK) {
        return -1;
    }
    if (!PQgetisnull(lax, 0, 0)) {
        strings_add_format(risks,
                           "Postgres has %s off, so a crash of the server "
                           "can lose records that weir has finished",
                           PQgetvalue(lax, 0, 0));
    }
    PQclear(lax);
    if (lacks_standby(connection)) {
        strings_add(risks, "Postgres lacks the synchronous standby that its commits wait for; "
                           "bring it back, or change synchronous_standby_names");
    }
    return 0;
}
