#include "redis/audit.h"

#include <string.h>

#include "base/text.h"

/* It may quote the server, whose words need not be UTF-8. */
static void add_risk(json_t *risks, const struct error *risk) {
    char clean[sizeof risk->text];
    text_clean(clean, sizeof clean, risk->text);
    json_array_append_new(risks, json_string(clean));
}

/* From INFO, since hosted servers often disable CONFIG. */
json_t *audit_redis(struct wire *wire) {
    static const char field[] = "\nmaxmemory_policy:";
    json_t *risks = json_array();
    struct error risk = {"INFO does not name it"};
    wire_queue(wire, COMMAND("INFO"));
    redisReply *reply = wire_await(wire, &risk);
    const char *info = reply != NULL && reply->type == REDIS_REPLY_STRING ? reply->str : "";
    const char *policy = strstr(info, field);
    if (policy == NULL) {
        error_wrap(&risk,
                   "make sure that Redis's maxmemory-policy is noeviction; weir cannot tell");
        add_risk(risks, &risk);
    } else if (strstr(info, "\nmaxmemory_policy:noeviction") == NULL) {
        policy += strlen(field);
        error_set(&risk,
                  "Redis's maxmemory-policy is %.*s, so once it is full it evicts ids and their "
                  "copies run again; set it to noeviction",
                  (int)strcspn(policy, "\r\n"), policy);
        add_risk(risks, &risk);
    }
    if (strstr(info, "\ncluster_enabled:1") != NULL) {
        error_set(&risk, "this Redis is part of a cluster, and weir follows no redirections; "
                         "unless it serves every slot, use a single server or a proxy");
        add_risk(risks, &risk);
    }
    freeReplyObject(reply);
    return risks;
}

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

json_t *audit_postgres(struct connection *connection, struct error *error) {
    static const struct statement question = {
        .sql = "SELECT string_agg(name, ' and ' ORDER BY name) FROM pg_settings"
               " WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'"};
    PGresult *lax = NULL;
    if (connection_ask(connection, &question, 1, &lax, error) != POSTGRES_OK) {
        return NULL;
    }
    json_t *risks = json_array();
    struct error risk;
    if (!PQgetisnull(lax, 0, 0)) {
        error_set(&risk,
                  "Postgres has %s off, so a crash of the server can lose records that weir has "
                  "finished",
                  PQgetvalue(lax, 0, 0));
        add_risk(risks, &risk);
    }
    PQclear(lax);
    if (lacks_standby(connection)) {
        error_set(&risk, "Postgres lacks the synchronous standby that its commits wait for; bring "
                         "it back, or change synchronous_standby_names");
        add_risk(risks, &risk);
    }
    return risks;
}
