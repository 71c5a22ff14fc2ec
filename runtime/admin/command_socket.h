/* The admin socket: a client sends one JSON object on a line, such as {"command":"status"}, and
 * gets one back, after which the connection closes. A failure is {"error":"..."}. Poll thread only;
 * no client can block it. */
#ifndef WEIR_ADMIN_COMMAND_SOCKET_H
#define WEIR_ADMIN_COMMAND_SOCKET_H

#include <ev.h>
#include <jansson.h>

#include "base/error.h"
#include "config/config.h"

#define ADMIN_MAX_REQUEST 16384
/* A connection beyond this limit evicts the oldest. */
#define ADMIN_MAX_CONNECTIONS 32
/* How long a client has to send its request, and to take each next part of the reply. */
#define ADMIN_IDLE_MS 5000

struct admin;

/* Returns a new reference, or NULL with the error set. */
typedef json_t *admin_command_fn(void *context, const json_t *request, struct error *error);

struct admin *admin_open(struct ev_loop *loop, const struct config *config, struct error *error);
/* `command` must outlive the server. */
void admin_register(struct admin *admin, const char *command, admin_command_fn *run, void *context);
/* Takes NULL. Not to be called from a command. */
void admin_close(struct admin *admin);

#endif
