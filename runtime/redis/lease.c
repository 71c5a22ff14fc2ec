#include "redis/lease.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"

#define RESEND_PAUSE_MS 1000

static void begin_outage(struct redis *redis, const char *why) {
    error_set(&redis->problem, "Redis at %s is unavailable: %s", redis->address, why);
    if (!redis->in_outage) {
        log_warn(NULL, "%s", redis->problem.text);
    }
    redis->in_outage = true;
}

static void end_outage(struct redis *redis) {
    if (redis->in_outage) {
        log_info(NULL, "Redis at %s is available again", redis->address);
    }
    redis->in_outage = false;
}

void lease_set_goal(struct lease *lease, enum goal goal) {
    lease->redis->goal_counts[lease->goal]--;
    lease->redis->goal_counts[goal]++;
    lease->goal = goal;
    lease->goal_set_at_ms = clock_now_ms();
}

void lease_free(struct lease *lease) {
    lease->redis->goal_counts[lease->goal]--;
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
    redis_client_send(redis->client, commands[step]);
    lease->step = step;
    lease->is_sent = true;
    lease->sent_at_ms = clock_now_ms();
    list_move_to_end(&redis->sent, &lease->link);
}

void lease_advance(struct lease *lease) {
    static const enum step steps[] = {
        [GOAL_CLAIM] = STEP_CLAIM,
        [GOAL_HOLD] = STEP_RENEW,
        [GOAL_MARK] = STEP_MARK,
        [GOAL_RELEASE] = STEP_RELEASE,
    };
    if (!lease->is_sent && redis_client_is_up(lease->redis->client)) {
        send_step(lease, steps[lease->goal]);
    }
}

void lease_move_to_waiting(struct lease *lease) {
    lease->is_sent = false;
    list_move_to_end(&lease->redis->waiting, &lease->link);
}

static void answer_owner(struct redis *redis, void *owner, enum outcome answer) {
    redis->answered(redis->context, owner, answer,
                    answer == OUTCOME_OUTAGE ? redis->problem.text : NULL);
}

void lease_deny(struct lease *lease, enum outcome answer) {
    struct redis *redis = lease->redis;
    void *owner = lease->owner;
    bool is_awaited = lease->goal == GOAL_CLAIM;
    lease_free(lease);
    if (is_awaited) {
        answer_owner(redis, owner, answer);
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
static bool is_our_abandoned_claim(struct redis *redis, const char *token, uint64_t *serial) {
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
        lease_deny(lease, OUTCOME_DUPLICATE);
    } else if (lease->goal == GOAL_CLAIM && is_our_abandoned_claim(lease->redis, value, &serial)) {
        lease->serial = serial;
        send_step(lease, STEP_RENEW);
    } else {
        lease_deny(lease, OUTCOME_BUSY);
    }
}

static bool is_recent(const struct lease *lease) {
    return clock_now_ms() - lease->confirmed_at_ms <= lease->lease_ms / 2;
}

/* After a claim or a renewal. */
static void on_confirmed(struct lease *lease) {
    lease->confirmed_at_ms = lease->sent_at_ms;
    if (lease->goal == GOAL_CLAIM && lease->step == STEP_CLAIM && !is_recent(lease)) {
        send_step(lease, STEP_RENEW); /* the grant is so late that it may have expired */
    } else if (lease->goal == GOAL_CLAIM) {
        lease_set_goal(lease, GOAL_HOLD);
        answer_owner(lease->redis, lease->owner, OUTCOME_OK);
    } else if (lease->goal != GOAL_HOLD) {
        lease_advance(lease);
    }
}

static void on_key_taken(struct lease *lease) {
    if (lease->goal == GOAL_CLAIM && lease->step == STEP_CLAIM) {
        send_step(lease, STEP_READ);
    } else if (lease->goal == GOAL_MARK) {
        lease_advance(lease);
    } else if (lease->goal != GOAL_HOLD) {
        lease_deny(lease, OUTCOME_BUSY);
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

/* False if a new connection might fare better: after a failover, the name may resolve to a new
 * primary. */
static bool on_refused(struct lease *lease, const redisReply *reply) {
    struct error why;
    redis_explain(reply, &why);
    begin_outage(lease->redis, why.text);
    lease->redis->resend_at_ms = clock_now_ms() + RESEND_PAUSE_MS;
    if (lease->step == STEP_CLAIM || lease->step == STEP_READ || lease->goal == GOAL_CLAIM) {
        lease_deny(lease, OUTCOME_OUTAGE);
    }
    return reply->type == REDIS_REPLY_ERROR && !starts_with(reply->str, "READONLY") &&
           !starts_with(reply->str, "MOVED") && !starts_with(reply->str, "NOAUTH");
}

bool leases_on_replied(void *context, const redisReply *reply) {
    struct redis *redis = context;
    struct lease *lease = CONTAINER_OF(redis->sent.next, struct lease, link);
    lease_move_to_waiting(lease);
    if (!is_answer(lease->step, reply)) {
        return on_refused(lease, reply);
    }
    if (lease->step == STEP_CLAIM || lease->step == STEP_MARK) {
        end_outage(redis); /* the other commands work even on a full Redis */
    }
    if (lease->step == STEP_MARK || lease->step == STEP_RELEASE) {
        lease_free(lease);
    } else if (lease->step == STEP_READ) {
        on_read(lease, reply);
    } else if (reply->type == REDIS_REPLY_STATUS || reply->integer == 1) {
        on_confirmed(lease);
    } else {
        on_key_taken(lease);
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
        lease_move_to_waiting(lease);
        if (lease->goal == GOAL_CLAIM) {
            lease_set_goal(lease, GOAL_RELEASE); /* it may have been granted */
            answer_owner(redis, lease->owner, OUTCOME_OUTAGE);
        }
    }
}
