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

/* Applies what is missing, after waiting for anyone else who is doing so. `found` gets the version
 * from before, which is 0 in an empty database. */
int schema_migrate(const char *url, int *found, struct error *error);

#endif
