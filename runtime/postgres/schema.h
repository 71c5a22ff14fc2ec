/* The migrations in sql/, which are built into the binary. They only ever add, so a schema that is
 * newer than this weir serves it too. */
#ifndef WEIR_POSTGRES_SCHEMA_H
#define WEIR_POSTGRES_SCHEMA_H

#include "postgres/connection.h"

#define SCHEMA_VERSION 3
/* What `store = postgres` needs. The later versions add only weir.first_time. */
#define SCHEMA_VERSION_OF_STORE 2

/* Fails, naming `weir migrate`, unless the schema serves the store. The connection is open. */
enum postgres_status schema_check(struct connection *connection, struct error *error);
/* Adds the remedy, if the connection's last error was a missing table or right. */
void schema_advise(const struct connection *connection, struct error *error);

enum first_time_state {
    FIRST_TIME_MISSING,
    FIRST_TIME_DENIED, /* installed, but this user may not prune its keys */
    FIRST_TIME_PRUNABLE,
};

/* The remedy for FIRST_TIME_DENIED. It takes the user's name. */
#define FIRST_TIME_GRANTS                                                                          \
    "grant the Postgres user %s USAGE on the schema weir, and SELECT and DELETE on "               \
    "weir.idempotency_keys"

/* Opens the connection, and needs no right. Leaves `state` alone if it fails. */
int schema_find_first_time(struct connection *connection, enum first_time_state *state,
                           struct error *error);

/* Applies what is missing, after waiting for anyone else who is doing so. `found` gets the version
 * from before, which is 0 in an empty database. */
int schema_migrate(const char *url, int *found, struct error *error);

#endif
