#include "redis/redis.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/log.h"
#include "config/units.h"
#include "redis/lease.h"

#define TICK_S 0.05
/* How long to go on sending a done mark that Redis does not take. */
#define MARK_RETRY_LIMIT_MS (10 * MINUTE)

/* Redis may have lost its data, so every lease is renewed. */
static void on_up(void *context) {
    struct redis *redis = context;
    redis->first_serial = redis->next_serial;
    LIST_EACH (link, &redis->waiting) {
        lease_advance(CONTAINER_OF(link, struct lease, link));
    }
}

static void check_waiting_lease(struct lease *lease, int64_t now_ms) {
    struct redis *redis = lease->redis;
    int64_t waited_ms = now_ms - lease->goal_set_at_ms;
    if (lease->goal == GOAL_CLAIM) {
        if (redis->in_outage) {
            lease_deny(lease, OUTCOME_OUTAGE);
        }
    } else if (lease->goal == GOAL_HOLD) {
        if (now_ms - lease->sent_at_ms >= lease->lease_ms / 4) {
            lease_advance(lease);
        }
    } else if (lease->goal == GOAL_RELEASE && waited_ms > lease->lease_ms) {
        lease_free(lease); /* the claim has expired by itself */
    } else if (waited_ms > MIN(redis->keep_ms, MARK_RETRY_LIMIT_MS) && lease->goal == GOAL_MARK) {
        log_warn(NULL, "gave up marking a record as done in Redis; a copy of it would run again");
        lease_free(lease);
    } else if (now_ms >= redis->resend_at_ms) {
        lease_advance(lease);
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
        lease_move_to_waiting(lease);
        check_waiting_lease(lease, now_ms);
    }
    if (list_is_empty(&redis->waiting) && list_is_empty(&redis->sent)) {
        ev_timer_stop(loop, watcher);
    }
}

struct redis *redis_open(struct ev_loop *loop, const struct config *config,
                         redis_answered_fn *answered, void *context) {
    static const struct redis_client_events events = {on_up, leases_on_replied, leases_on_down};
    struct redis *redis = xcalloc(1, sizeof *redis);
    struct endpoint *endpoint = endpoint_new(&config->redis, &redis->problem);
    INVARIANT(endpoint != NULL);
    redis->loop = loop;
    redis->answered = answered;
    redis->context = context;
    redis->address = xstrdup(endpoint->address);
    redis->key = dedup_key_new(config->lanes[LANE_MAIN].group);
    redis->keep_ms = config->dedup_keep_ms;
    uint64_t random = 0;
    INVARIANT(getentropy(&random, sizeof random) == 0);
    snprintf(redis->token_prefix, sizeof redis->token_prefix, "%016" PRIx64, random);
    list_init(&redis->sent);
    list_init(&redis->waiting);
    ev_timer_init(&redis->tick, on_tick, TICK_S, TICK_S);
    error_set(&redis->problem, "Redis at %s broke off the connection", redis->address);
    redis->client = redis_client_open(loop, endpoint, &events, redis);
    return redis;
}

static void free_leases(struct list *leases) {
    LIST_EACH (link, leases) {
        free(CONTAINER_OF(link, struct lease, link));
    }
}

void redis_close(struct redis *redis) {
    ev_timer_stop(redis->loop, &redis->tick);
    redis_client_close(redis->client);
    free_leases(&redis->sent);
    free_leases(&redis->waiting);
    dedup_key_free(&redis->key);
    free(redis->address);
    free(redis);
}

bool redis_is_quiet(const struct redis *redis) {
    return redis->goal_counts[GOAL_MARK] == 0 &&
           (redis->goal_counts[GOAL_RELEASE] == 0 || redis->in_outage);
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
        .goal = GOAL_CLAIM,
    };
    redis->goal_counts[GOAL_CLAIM]++;
    list_append(&redis->waiting, &lease->link);
    ev_timer_start(redis->loop, &redis->tick);
    lease_advance(lease);
    return lease;
}

void lease_done(struct lease *lease) {
    INVARIANT(lease->goal == GOAL_HOLD);
    lease_set_goal(lease, GOAL_MARK);
    lease_advance(lease);
}

void lease_release(struct lease *lease) {
    if (lease->goal == GOAL_CLAIM && !lease->is_sent) {
        lease_free(lease);
        return;
    }
    lease_set_goal(lease, GOAL_RELEASE);
    lease_advance(lease);
}
