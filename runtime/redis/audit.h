/* Finds the settings of a Redis server under which records can be repeated. */
#ifndef WEIR_REDIS_AUDIT_H
#define WEIR_REDIS_AUDIT_H

#include <jansson.h>

#include "redis/connection.h"

/* Blocks. Returns an array with a sentence for each risk, for the caller to free. The connection
 * can only be closed afterwards. */
json_t *audit_redis(struct redis_connection *connection);

#endif
