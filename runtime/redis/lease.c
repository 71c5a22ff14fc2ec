#include "redis/lease.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"

#define RESEND_PAUSE_MS 1000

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

void lease_set_wish(struct lease *lease, enum wish wish) {
    lease->redis->wishes[lease->wish]--;
    lease->redis->wishes[wish]++;
    lease->wish = wish;
    lease->wished_at_ms = clock_now_ms();
}

void lease_free(struct lease *lease) {
    lease->redis->wishes[lease->wish]--;
    list_remove(&lease->link);
    free(lease);
}

static void send_step(struct lease *lease, enum step step) {
    struct redis *redis = lease->redis;
    const char *key = dedup_key_set(&redis->key, &lease->identity);
    char token[TOKEN_PREFIX_LENGTH + DECIMAL_SIZE];
    char ms[DECIMAL_SIZE];
    put_decimal(stpcpy(token, redis->token_prefix), lease->serial);
    put_decimal(ms, (uint64_t)(step == STEP_MARK ? redis->keep_ms : lease->lease_ms));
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

void lease_pursue(struct lease *lease) {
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

void lease_set_aside(struct lease *lease) {
    lease->is_sent = false;
    list_move_to_end(&lease->redis->waiting, &lease->link);
}

static void tell(struct redis *redis, void *owner, enum outcome answer) {
    redis->answered(redis->context, owner, answer,
                    answer == OUTCOME_OUTAGE ? redis->problem.text : NULL);
}

void lease_turn_down(struct lease *lease, enum outcome answer) {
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
    if (!starts_with(token, redis->token_prefix)) {
        return false;
    }
    *serial = strtoull(token + TOKEN_PREFIX_LENGTH, NULL, 10);
    return *serial < redis->first_serial && !list_has_serial(&redis->waiting, *serial) &&
           !list_has_serial(&redis->sent, *serial);
}

static void on_read(struct lease *lease, const redisReply *reply) {
    const char *value = reply->type == REDIS_REPLY_STRING ? reply->str : "";
    uint64_t serial = 0;
    if (strcmp(value, DONE_VALUE) == 0) {
        lease_turn_down(lease, OUTCOME_DUPLICATE);
    } else if (lease->wish == WISH_CLAIM && is_our_stray(lease->redis, value, &serial)) {
        lease->serial = serial;
        send_step(lease, STEP_RENEW);
    } else {
        lease_turn_down(lease, OUTCOME_BUSY);
    }
}

static bool is_recent(const struct lease *lease) {
    return clock_now_ms() - lease->confirmed_at_ms <= lease->lease_ms / 2;
}

/* After a claim or a renewal. */
static void on_confirmed(struct lease *lease) {
    lease->confirmed_at_ms = lease->sent_at_ms;
    if (lease->wish == WISH_CLAIM && lease->step == STEP_CLAIM && !is_recent(lease)) {
        send_step(lease, STEP_RENEW); /* the grant is so late that it may have expired */
    } else if (lease->wish == WISH_CLAIM) {
        lease_set_wish(lease, WISH_HOLD);
        tell(lease->redis, lease->owner, OUTCOME_OK);
    } else if (lease->wish != WISH_HOLD) {
        lease_pursue(lease);
    }
}

static void on_taken(struct lease *lease) {
    if (lease->wish == WISH_CLAIM && lease->step == STEP_CLAIM) {
        send_step(lease, STEP_READ);
    } else if (lease->wish == WISH_MARK) {
        lease_pursue(lease);
    } else if (lease->wish != WISH_HOLD) {
        lease_turn_down(lease, OUTCOME_BUSY);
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
    lease->redis->resend_at_ms = clock_now_ms() + RESEND_PAUSE_MS;
    if (lease->step == STEP_CLAIM || lease->step == STEP_READ || lease->wish == WISH_CLAIM) {
        lease_turn_down(lease, OUTCOME_OUTAGE);
    }
    return reply->type == REDIS_REPLY_ERROR && !starts_with(reply->str, "READONLY") &&
           !starts_with(reply->str, "MOVED") && !starts_with(reply->str, "NOAUTH");
}

bool leases_on_replied(void *context, const redisReply *reply) {
    struct redis *redis = context;
    struct lease *lease = CONTAINER_OF(redis->sent.next, struct lease, link);
    lease_set_aside(lease);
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

void leases_on_down(void *context, const char *why) {
    struct redis *redis = context;
    if (why != NULL) {
        begin_outage(redis, why);
    }
    while (!list_is_empty(&redis->sent)) {
        struct lease *lease = CONTAINER_OF(redis->sent.next, struct lease, link);
        lease_set_aside(lease);
        if (lease->wish == WISH_CLAIM) {
            lease_set_wish(lease, WISH_RELEASE); /* it may have been granted */
            tell(redis, lease->owner, OUTCOME_OUTAGE);
        }
    }
}
