/* The read-only HTTP port. Each connection has a thread of its own, which sees only what the poll
 * thread has handed over. So no client can hold up the loop, and a stuck loop is still reported.
 * These functions are for the poll thread, and none of them waits for a client but web_close. */
#ifndef WEIR_ADMIN_WEB_H
#define WEIR_ADMIN_WEB_H

#include "admin/snapshot.h"
#include "base/error.h"

/* A connection beyond this limit evicts an old one. */
#define WEB_MAX_CONNECTIONS 128
#define WEB_IDLE_SECONDS 10
/* The loop turns several times a second, even when idle. */
#define WEB_STUCK_AFTER_MS 5000

struct web;

/* What the probes answer from. */
struct probe_state {
    int64_t turned_at_ms;
    bool failed;
    bool ready;
    enum drain_state drain;
};

/* Called on a connection's thread, to ask for a web_publish. */
typedef void web_wanted_fn(void *context);

/* `address` is HOST:PORT. The server shares `snapshot`, and starts as live but not ready. */
struct web *web_open(const char *address, struct snapshot *snapshot, web_wanted_fn *wanted,
                     void *context, struct error *error);
/* The port that was asked for, or the one that the system chose for port 0. */
int web_port(const struct web *web);
/* Cheap enough for every turn of the loop. */
void web_set_probe_state(struct web *web, struct probe_state probe_state);
void web_publish(struct web *web, struct snapshot *snapshot);
/* Briefly waits for the answers to /drained to leave. Takes NULL. */
void web_close(struct web *web);

#endif
