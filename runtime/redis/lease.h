/* The inside of redis/redis.h. redis.c follows the owner, the connection and the clock; lease.c
 * sends each lease's commands and acts on the replies.
 *
 * A lease has at most one command out, and is in one list. Replies come in the order of `sent`. */
#ifndef WEIR_REDIS_LEASE_H
#define WEIR_REDIS_LEASE_H

#include "base/list.h"
#include "redis/commands.h"
#include "redis/link.h"
#include "redis/redis.h"

#define TOKEN_PREFIX_LENGTH 16

enum step {
    STEP_CLAIM,
    STEP_READ, /* the key exists: what does it say? */
    STEP_RENEW,
    STEP_MARK,
    STEP_RELEASE,
};

enum wish {
    WISH_CLAIM, /* the owner waits for its answer */
    WISH_HOLD,
    WISH_MARK, /* from here on it has no owner */
    WISH_RELEASE,
    WISH_COUNT,
};

struct lease {
    struct list link;
    struct redis *redis;
    void *owner;
    struct identity identity;
    uint64_t serial; /* in its token */
    int64_t lease_ms;

    enum wish wish;
    int64_t wished_at_ms;
    enum step step; /* the last command */
    bool is_sent;
    int64_t sent_at_ms;
    int64_t confirmed_at_ms; /* when the last command that Redis granted was sent */
};

struct redis {
    struct ev_loop *loop;
    redis_answered_fn *answered;
    void *context;
    struct link *link;
    char *address;
    struct dedup_key key;
    int64_t keep_ms;
    ev_timer tick;

    char token_prefix[TOKEN_PREFIX_LENGTH + 1]; /* random */
    uint64_t next_serial;
    uint64_t first_serial; /* of this connection */

    struct list sent;
    struct list waiting; /* for a connection, a renewal or another try */
    size_t wishes[WISH_COUNT];
    int64_t resend_at_ms; /* after a refusal */

    bool is_out;
    struct error problem;
};

void lease_set_wish(struct lease *lease, enum wish wish);
/* Sends the command that the wish calls for, unless that must wait. */
void lease_pursue(struct lease *lease);
/* Moves it to the end of `waiting`. */
void lease_set_aside(struct lease *lease);
/* Frees it, and tells its owner if one is waiting. */
void lease_turn_down(struct lease *lease, enum outcome answer);
void lease_free(struct lease *lease);

/* For the link; the context is the redis. */
bool leases_on_replied(void *context, const redisReply *reply);
void leases_on_down(void *context, const char *why);

#endif
