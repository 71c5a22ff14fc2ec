/* A lease has at most one command out, and is in one list. Replies come in the order of `sent`. */
#include "dedup/redis.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/list.h"
#include "base/log.h"
#include "config/units.h"
#include "config/words.h"
#include "dedup/commands.h"
#include "dedup/link.h"

#define TICK_S 0.05
/* How long a done mark is offered to a Redis that does not take it. */
#define MARK_PATIENCE_MS (10 * MINUTE)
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
    bool is_lost;            /* to another owner */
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

    uint64_t token_prefix; /* random */
    uint64_t next_serial;
    uint64_t first_serial; /* of this connection */

    struct list sent;
    struct list waiting; /* for a connection, a renewal or another try */
    size_t wishes[WISH_COUNT];
    int64_t resend_at_ms; /* after a refusal */

    bool is_out;
    struct error problem;
};

static void begin_outage(struct redis *redis, const char *why) {
    error_set(&redis->problem, "Redis at %s is unavailable: %s", redis->address, why);
    if (!redis->is_out) {
        log_warn(NULL, "%s", redis->problem.text);
    }
    redis->is_out = true;
}

static void end_outage(struct redis *redis) {
    if (redis->is_out) {
        log_info(NULL, "Redis at %s is available again", redis->address);
    }
    redis->is_out = false;
}

static void set_wish(struct lease *lease, enum wish wish) {
    lease->redis->wishes[lease->wish]--;
    lease->redis->wishes[wish]++;
    lease->wish = wish;
    lease->wished_at_ms = clock_now_ms();
}

static void lease_free(struct lease *lease) {
    lease->redis->wishes[lease->wish]--;
    list_remove(&lease->link);
    free(lease);
}

static void send_step(struct lease *lease, enum step step) {
    struct redis *redis = lease->redis;
    const char *key = dedup_key_set(&redis->key, &lease->identity);
    char token[TOKEN_PREFIX_LENGTH + 17];
    char ms[24];
    snprintf(token, sizeof token, "%016" PRIx64 "%" PRIx64, redis->token_prefix, lease->serial);
    snprintf(ms, sizeof ms, "%" PRId64, step == STEP_MARK ? redis->keep_ms : lease->lease_ms);
    const char *const *commands[] = {
        [STEP_CLAIM] = CLAIM_COMMAND(key, token, ms), [STEP_READ] = READ_COMMAND(key),
        [STEP_RENEW] = RENEW_COMMAND(key, token, ms), [STEP_MARK] = MARK_COMMAND(key, ms),
        [STEP_RELEASE] = RELEASE_COMMAND(key, token),
    };
    link_send(redis->link, commands[step]);
    lease->step = step;
    lease->is_sent = true;
    lease->sent_at_ms = clock_now_ms();
    list_move_to_end(&redis->sent, &lease->link);
}

/* Sends the command that the wish calls for, unless that must wait. */
static void pursue(struct lease *lease) {
    static const enum step steps[] = {
        [WISH_CLAIM] = STEP_CLAIM,
        [WISH_HOLD] = STEP_RENEW,
        [WISH_MARK] = STEP_MARK,
        [WISH_RELEASE] = STEP_RELEASE,
    };
    if (!lease->is_sent && link_is_up(lease->redis->link)) {
        send_step(lease, steps[lease->wish]);
    }
}

static void set_aside(struct lease *lease) {
    lease->is_sent = false;
    list_move_to_end(&lease->redis->waiting, &lease->link);
}

static void tell(struct redis *redis, void *owner, enum outcome answer) {
    redis->answered(redis->context, owner, answer,
                    answer == OUTCOME_OUTAGE ? redis->problem.text : NULL);
}

static void turn_down(struct lease *lease, enum outcome answer) {
    struct redis *redis = lease->redis;
    void *owner = lease->owner;
    bool is_awaited = lease->wish == WISH_CLAIM;
    lease_free(lease);
    if (is_awaited) {
        tell(redis, owner, answer);
    }
}

static bool list_has_serial(struct list *leases, uint64_t serial) {
    LIST_EACH (link, leases) {
        if (CONTAINER_OF(link, struct lease, link)->serial == serial) {
            return true;
        }
    }
    return false;
}

/* A claim sent on an earlier connection can reach Redis after the release that was to undo it. */
static bool is_our_stray(struct redis *redis, const char *token, uint64_t *serial) {
    char prefix[TOKEN_PREFIX_LENGTH + 1];
    snprintf(prefix, sizeof prefix, "%016" PRIx64, redis->token_prefix);
    if (!starts_with(token, prefix)) {
        return false;
    }
    *serial = strtoull(token + TOKEN_PREFIX_LENGTH, NULL, 16);
    return *serial < redis->first_serial && !list_has_serial(&redis->waiting, *serial) &&
           !list_has_serial(&redis->sent, *serial);
}

static void on_read(struct lease *lease, const redisReply *reply) {
    const char *value = reply->type == REDIS_REPLY_STRING ? reply->str : "";
    uint64_t serial = 0;
    if (strcmp(value, DONE_VALUE) == 0) {
        turn_down(lease, OUTCOME_DUPLICATE);
    } else if (lease->wish == WISH_CLAIM && is_our_stray(lease->redis, value, &serial)) {
        lease->serial = serial;
        send_step(lease, STEP_RENEW);
    } else {
        turn_down(lease, OUTCOME_BUSY);
    }
}

/* After a claim or a renewal. */
static void on_confirmed(struct lease *lease) {
    lease->confirmed_at_ms = lease->sent_at_ms;
    lease->is_lost = false;
    if (lease->wish == WISH_CLAIM) {
        set_wish(lease, WISH_HOLD);
        tell(lease->redis, lease->owner, OUTCOME_OK);
    } else if (lease->wish != WISH_HOLD) {
        pursue(lease);
    }
}

static void on_taken(struct lease *lease) {
    if (lease->wish == WISH_CLAIM && lease->step == STEP_CLAIM) {
        send_step(lease, STEP_READ);
    } else if (lease->wish == WISH_HOLD) {
        lease->is_lost = true;
    } else if (lease->wish == WISH_MARK) {
        pursue(lease);
    } else {
        turn_down(lease, OUTCOME_BUSY);
    }
}

static bool is_answer(enum step step, const redisReply *reply) {
    switch (step) {
    case STEP_CLAIM:
    case STEP_MARK:
        return reply->type == REDIS_REPLY_NIL ||
               (reply->type == REDIS_REPLY_STATUS && strcmp(reply->str, "OK") == 0);
    case STEP_READ:
        return reply->type == REDIS_REPLY_NIL || reply->type == REDIS_REPLY_STRING;
    default:
        return reply->type == REDIS_REPLY_INTEGER;
    }
}

/* False if a new connection might fare better: after a failover, the name leads elsewhere. */
static bool on_refused(struct lease *lease, const redisReply *reply) {
    struct error why;
    wire_explain(reply, &why);
    begin_outage(lease->redis, why.text);
    lease->redis->resend_at_ms = clock_now_ms() + SECOND;
    if (lease->step == STEP_CLAIM || lease->step == STEP_READ || lease->wish == WISH_CLAIM) {
        turn_down(lease, OUTCOME_OUTAGE);
    }
    return reply->type == REDIS_REPLY_ERROR && !starts_with(reply->str, "READONLY") &&
           !starts_with(reply->str, "MOVED") && !starts_with(reply->str, "NOAUTH");
}

static bool on_replied(void *context, const redisReply *reply) {
    struct redis *redis = context;
    struct lease *lease = CONTAINER_OF(redis->sent.next, struct lease, link);
    set_aside(lease);
    if (!is_answer(lease->step, reply)) {
        return on_refused(lease, reply);
    }
    if (lease->step == STEP_CLAIM || lease->step == STEP_MARK) {
        end_outage(redis); /* a Redis that is full still does the rest */
    }
    if (lease->step == STEP_MARK || lease->step == STEP_RELEASE) {
        lease_free(lease);
    } else if (lease->step == STEP_READ) {
        on_read(lease, reply);
    } else if (reply->type == REDIS_REPLY_STATUS || reply->integer == 1) {
        on_confirmed(lease);
    } else {
        on_taken(lease);
    }
    return true;
}

/* Redis may have lost its data, so every lease is renewed. */
static void on_up(void *context) {
    struct redis *redis = context;
    redis->first_serial = redis->next_serial;
    LIST_EACH (link, &redis->waiting) {
        pursue(CONTAINER_OF(link, struct lease, link));
    }
}

static void on_down(void *context, const char *why) {
    struct redis *redis = context;
    if (why != NULL) {
        begin_outage(redis, why);
    }
    while (!list_is_empty(&redis->sent)) {
        struct lease *lease = CONTAINER_OF(redis->sent.next, struct lease, link);
        set_aside(lease);
        if (lease->wish == WISH_CLAIM) {
            set_wish(lease, WISH_RELEASE); /* it may have been granted */
            tell(redis, lease->owner, OUTCOME_OUTAGE);
        }
    }
}

static void tend(struct lease *lease, int64_t now_ms) {
    struct redis *redis = lease->redis;
    int64_t waited_ms = now_ms - lease->wished_at_ms;
    if (lease->wish == WISH_CLAIM) {
        if (redis->is_out) {
            turn_down(lease, OUTCOME_OUTAGE);
        }
    } else if (lease->wish == WISH_HOLD) {
        if (now_ms - lease->sent_at_ms >= lease->lease_ms / 4) {
            pursue(lease);
        }
    } else if (lease->wish == WISH_RELEASE && waited_ms > lease->lease_ms) {
        lease_free(lease); /* the claim has expired by itself */
    } else if (waited_ms > MIN(redis->keep_ms, MARK_PATIENCE_MS) && lease->wish == WISH_MARK) {
        log_warn(NULL, "gave up marking a record as done in Redis; a copy of it would run again");
        lease_free(lease);
    } else if (now_ms >= redis->resend_at_ms) {
        pursue(lease);
    }
}

static void on_tick(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    struct redis *redis = CONTAINER_OF(watcher, struct redis, tick);
    int64_t now_ms = clock_now_ms();
    /* An answer can add and end other leases, so those yet to be seen are kept apart. */
    struct list unseen;
    list_append(&redis->waiting, &unseen);
    list_remove(&redis->waiting);
    while (!list_is_empty(&unseen)) {
        struct lease *lease = CONTAINER_OF(unseen.next, struct lease, link);
        set_aside(lease);
        tend(lease, now_ms);
    }
    if (list_is_empty(&redis->waiting) && list_is_empty(&redis->sent)) {
        ev_timer_stop(loop, watcher);
    }
}

struct redis *redis_open(struct ev_loop *loop, const struct config *config,
                         redis_answered_fn *answered, void *context) {
    static const struct link_events events = {on_up, on_replied, on_down};
    struct redis *redis = xcalloc(1, sizeof *redis);
    struct endpoint *endpoint = endpoint_new(&config->redis, &redis->problem);
    INVARIANT(endpoint != NULL);
    redis->loop = loop;
    redis->answered = answered;
    redis->context = context;
    redis->address = xstrdup(endpoint->address);
    redis->key = dedup_key_new(config->lanes[LANE_MAIN].group);
    redis->keep_ms = config->dedup_keep_ms;
    INVARIANT(getentropy(&redis->token_prefix, sizeof redis->token_prefix) == 0);
    list_init(&redis->sent);
    list_init(&redis->waiting);
    ev_timer_init(&redis->tick, on_tick, TICK_S, TICK_S);
    error_set(&redis->problem, "Redis at %s broke off the connection", redis->address);
    redis->link = link_open(loop, endpoint, &events, redis);
    return redis;
}

static void free_leases(struct list *leases) {
    LIST_EACH (link, leases) {
        free(CONTAINER_OF(link, struct lease, link));
    }
}

void redis_close(struct redis *redis) {
    ev_timer_stop(redis->loop, &redis->tick);
    link_close(redis->link);
    free_leases(&redis->sent);
    free_leases(&redis->waiting);
    dedup_key_free(&redis->key);
    free(redis->address);
    free(redis);
}

bool redis_is_quiet(const struct redis *redis) {
    return redis->wishes[WISH_MARK] == 0 && (redis->wishes[WISH_RELEASE] == 0 || redis->is_out);
}

struct lease *redis_claim(struct redis *redis, const struct identity *identity, int64_t lease_ms,
                          void *owner) {
    struct lease *lease = xmalloc(sizeof *lease);
    *lease = (struct lease){
        .redis = redis,
        .owner = owner,
        .identity = *identity,
        .serial = redis->next_serial++,
        .lease_ms = lease_ms,
        .wish = WISH_CLAIM,
    };
    redis->wishes[WISH_CLAIM]++;
    list_append(&redis->waiting, &lease->link);
    ev_timer_start(redis->loop, &redis->tick);
    pursue(lease);
    return lease;
}

bool lease_is_fresh(const struct lease *lease) {
    return lease->wish == WISH_HOLD && !lease->is_lost &&
           clock_now_ms() - lease->confirmed_at_ms <= lease->lease_ms / 2;
}

void lease_done(struct lease *lease) {
    INVARIANT(lease->wish == WISH_HOLD);
    set_wish(lease, WISH_MARK);
    pursue(lease);
}

void lease_release(struct lease *lease) {
    if (lease->wish == WISH_CLAIM && !lease->is_sent) {
        lease_free(lease);
        return;
    }
    set_wish(lease, WISH_RELEASE);
    pursue(lease);
}
