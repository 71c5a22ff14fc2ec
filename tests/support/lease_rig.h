/* Redis clients on one loop, for tests that claim identities without a lane. */
#ifndef WEIR_TESTS_LEASE_RIG_H
#define WEIR_TESTS_LEASE_RIG_H

#include "redis/redis.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/redis.h"

#define LONG_LEASE_MS 600000

/* Runs the loop meanwhile. */
#define RUN_UNTIL(condition) WAIT_UNTIL((turn_loop(), (condition)))

struct ticket {
    struct lease *lease;
    int answers;
    enum outcome answer;
    const char *problem;
};

void turn_loop(void);

/* A config of the group "shop" with this text after its [redis] heading. */
const struct config *redis_config(const char *settings);
/* Both are closed when the test ends. The first uses the test's server. */
struct redis *new_redis_client(void);
struct redis *redis_client_with(const char *settings);

/* Identity number `id`, and the key that the group "shop" has for it. */
const char *redis_key_of(int id);
struct ticket *begin_claim(struct redis *redis, int id, int64_t lease_ms);
/* Waits for the answer. */
struct ticket *claim(struct redis *redis, int id);
/* Claims until the answer is not an outage. */
struct ticket *claim_when_back(struct redis *redis, int id);

#endif
