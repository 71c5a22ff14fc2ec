/* How an instance is seen from outside. It reads the instance and never changes it. */
#ifndef WEIR_SERVER_MONITOR_H
#define WEIR_SERVER_MONITOR_H

#include <stdbool.h>

#include "base/error.h"

struct server;
struct monitor;

struct monitor *monitor_open(const struct server *server, struct error *error);
/* Takes NULL. Returns false if a question to the cluster is still using the producer. */
bool monitor_close(struct monitor *monitor);

#endif
