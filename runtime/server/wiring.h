/* A lane with an adapter on each of its ports. */
#ifndef WEIR_SERVER_WIRING_H
#define WEIR_SERVER_WIRING_H

#include "dlq/watch.h"
#include "inspector/inspector.h"
#include "kafka/consumer.h"
#include "kafka/producer.h"
#include "kafka/retry_reader.h"
#include "kafka/second_reader.h"
#include "lane/lane.h"
#include "pool/generations.h"
#include "redis/gate.h"

struct wired_lane {
    enum lane_id id;
    struct lane *lane;
    struct kafka_consumer consumer;
    struct kafka_producer producer;
    struct kafka_retry_reader retries; /* zero unless the lane parks or holds keys */
    struct dlq_watch letters;          /* zero unless it holds keys */
    struct kafka_second_reader second_reader;
    struct inspector_process inspector;
    struct pool_generations pools;
    struct redis_gate gate; /* zero without Redis */
};

/* After a failure the process must end without freeing it. */
int wiring_open(struct wired_lane *wired, struct cluster *cluster, enum lane_id id,
                struct error *error);
/* Only once it is closed and idle. */
void wiring_free(struct wired_lane *wired);
/* Returns when it next needs a turn, if nothing happens before. */
int64_t wiring_turn(struct wired_lane *wired);
/* After lane_close: the consumer and then the pools have ended, and Redis has heard of each call.
 */
bool wiring_is_closed(struct wired_lane *wired);
/* No background job runs for it, and the broker owes it nothing. */
bool wiring_is_idle(struct wired_lane *wired);

/* A pool's problem, with the name of its route if there are several. */
struct error wiring_describe(const struct pool *pool, const char *problem);

#endif
