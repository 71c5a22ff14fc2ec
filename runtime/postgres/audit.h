/* What weir needs of a Postgres server: settings that lose or hold up no record, and connections.
 */
#ifndef WEIR_POSTGRES_AUDIT_H
#define WEIR_POSTGRES_AUDIT_H

#include "base/strings.h"
#include "config/config.h"
#include "postgres/connection.h"

/* Blocks. Adds a sentence for each risk. */
int audit_postgres(struct connection *connection, struct strings *risks, struct error *error);

/* How many connections one instance can have open. */
struct connection_budget {
    int64_t steady; /* with every worker busy */
    int64_t peak;   /* while the hosts of every lane and route are being replaced and reloaded */
};

struct connection_budget connection_budget(const struct config *config);

#endif
