/* Finds the settings of a Redis server under which records can be repeated. */
#ifndef WEIR_REDIS_AUDIT_H
#define WEIR_REDIS_AUDIT_H

#include "base/strings.h"
#include "redis/connection.h"

/* Blocks. Adds a sentence for each risk. The connection
 * can only be closed afterwards. */
void audit_redis(struct redis_connection *connection, struct strings *risks);

#endif
