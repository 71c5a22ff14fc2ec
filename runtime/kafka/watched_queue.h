/* A librdkafka queue that wakes the loop.
 *
 * The library only signals when a queue stops being empty. This turns that edge into a level:
 * the queue counts as readable until a read finds nothing, so its reader may stop early and come
 * back. */
#ifndef WEIR_KAFKA_WATCHED_QUEUE_H
#define WEIR_KAFKA_WATCHED_QUEUE_H

#include <ev.h>
#include <librdkafka/rdkafka.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Makes the loop turn, from any thread. */
struct wakeup {
    struct ev_loop *loop;
    ev_async async;
    _Atomic uint64_t signals; /* rises after a queue has become readable */
};

struct watched_queue {
    rd_kafka_queue_t *queue;
    struct wakeup *wakeup;
    atomic_bool readable;
};

void wakeup_start(struct wakeup *wakeup, struct ev_loop *loop);

/* Takes over the queue handle. */
void watched_queue_open(struct watched_queue *watched, rd_kafka_queue_t *queue,
                        struct wakeup *wakeup);
void watched_queue_close(struct watched_queue *watched);

static inline bool watched_queue_is_readable(const struct watched_queue *watched) {
    return atomic_load(&watched->readable);
}

/* Neither waits. The caller destroys what it gets. */
rd_kafka_event_t *watched_queue_next_event(struct watched_queue *watched);
rd_kafka_message_t *watched_queue_next_message(struct watched_queue *watched);
/* Up to `most` at once, and none where the library cannot do so. It leaves the queue readable. */
size_t watched_queue_next_messages(struct watched_queue *watched, rd_kafka_message_t **messages,
                                   size_t most);

#endif
