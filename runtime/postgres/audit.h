/* Finds the settings of a Postgres server under which records can be lost or held up. */
#ifndef WEIR_POSTGRES_AUDIT_H
#define WEIR_POSTGRES_AUDIT_H

#include <jansson.h>

#include "postgres/connection.h"

/* Blocks. Returns an array with a sentence for each risk, for the caller to free, or NULL if the
 * server cannot be asked. */
json_t *audit_postgres(struct connection *connection, struct error *error);

#endif
