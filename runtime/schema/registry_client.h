/* Requests to the registry, over a connection that is kept. They block, and one thread makes them.
 */
#ifndef WEIR_SCHEMA_REGISTRY_CLIENT_H
#define WEIR_SCHEMA_REGISTRY_CLIENT_H

#include <jansson.h>

#include "config/config.h"

struct registry_reply {
    long status;     /* 0 if there was no answer */
    long error_code; /* the registry's own, or -1 */
    json_t *body;    /* only with status 200; the caller releases it */
};

struct registry_client;

/* A request ends early once `stop_fd` is readable, unless that is -1. */
struct registry_client *registry_client_open(const struct config *config, int stop_fd);
void registry_client_close(struct registry_client *client);

/* HOST:PORT, without the login. */
const char *registry_client_address(const struct registry_client *client);

/* The path starts with a slash. Without a body, the error says why. */
struct registry_reply registry_client_get(struct registry_client *client, struct error *error,
                                          const char *path_format, ...) PRINTF_LIKE(3);

#endif
