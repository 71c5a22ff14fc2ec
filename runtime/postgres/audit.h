/* Finds the settings of a Postgres server under which records can be lost or held up. */
#ifndef WEIR_POSTGRES_AUDIT_H
#define WEIR_POSTGRES_AUDIT_H

#include "base/strings.h"
#include "postgres/connection.h"

/* Blocks. Adds a sentence for each risk. */
int audit_postgres(struct connection *connection, struct strings *risks, struct error *error);

#endif
