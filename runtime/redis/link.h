/* A wire on the loop: commands are pipelined, replies are handed over in order, and a connection
 * that fails or falls silent is replaced. Poll thread only; nothing here blocks. */
#ifndef WEIR_REDIS_LINK_H
#define WEIR_REDIS_LINK_H

#include <ev.h>

#include "redis/wire.h"

struct link;

/* Each is called from the loop, and may call any function here but link_close. */
struct link_events {
    void (*up)(void *context);
    /* False asks for a new connection. */
    bool (*replied)(void *context, const redisReply *reply);
    /* An attempt to connect failed, or the connection ended. Commands without a reply may or may
     * not have run. `why` is NULL if nothing was amiss: the connection was idle, or was given up.
     */
    void (*down)(void *context, const char *why);
};

/* Takes ownership of the endpoint, and starts to connect. */
struct link *link_open(struct ev_loop *loop, struct endpoint *endpoint,
                       const struct link_events *events, void *context);
void link_close(struct link *link);

bool link_is_up(const struct link *link);
/* Only while it is up. The commands of one turn of the loop leave together. */
void link_send(struct link *link, const char *const *command);

#endif
