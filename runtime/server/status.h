/* Copies out what an instance is doing. */
#ifndef WEIR_SERVER_STATUS_H
#define WEIR_SERVER_STATUS_H

#include "admin/snapshot.h"
#include "server/server.h"

struct snapshot *status_take(const struct server *server);

#endif
