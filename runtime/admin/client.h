/* Asks a running instance something through its admin socket. Blocks, for a few seconds at most. */
#ifndef WEIR_ADMIN_CLIENT_H
#define WEIR_ADMIN_CLIENT_H

#include <jansson.h>

#include "base/error.h"
#include "config/config.h"

/* Takes the request, and returns a new reference to the reply. A refusal is a failure. */
json_t *admin_request(const struct config *config, json_t *request, struct error *error);
/* The same for a command that has no arguments. */
json_t *admin_ask(const struct config *config, const char *command, struct error *error);

#endif
