/* The settings of a dedup store under which records can be lost or repeated. Each audit blocks, and
 * returns an array of sentences for the caller to free, which is empty if all is well. */
#ifndef WEIR_REDIS_AUDIT_H
#define WEIR_REDIS_AUDIT_H

#include <jansson.h>

#include "postgres/connection.h"
#include "redis/wire.h"

/* The wire is open, and can only be closed afterwards. */
json_t *audit_redis(struct wire *wire);
/* NULL if the server cannot be asked. */
json_t *audit_postgres(struct connection *connection, struct error *error);

#endif
