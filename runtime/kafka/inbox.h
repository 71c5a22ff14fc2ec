/* A librdkafka queue that wakes the loop.
 *
 * The library only signals when a queue stops being empty. An inbox turns that edge into a level:
 * it stays stirred until a read finds nothing, so its reader may stop early and come back. */
#ifndef WEIR_KAFKA_INBOX_H
#define WEIR_KAFKA_INBOX_H

#include <ev.h>
#include <librdkafka/rdkafka.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Makes the loop turn, from any thread. */
struct doorbell {
    struct ev_loop *loop;
    ev_async ring;
    _Atomic uint64_t stirs; /* rises after an inbox has been stirred */
};

struct inbox {
    rd_kafka_queue_t *queue;
    struct doorbell *doorbell;
    atomic_bool stirred;
};

void doorbell_start(struct doorbell *doorbell, struct ev_loop *loop);

/* Takes over the queue handle. */
void inbox_open(struct inbox *inbox, rd_kafka_queue_t *queue, struct doorbell *doorbell);
void inbox_close(struct inbox *inbox);

static inline bool inbox_is_stirred(const struct inbox *inbox) {
    return atomic_load(&inbox->stirred);
}

/* Neither waits. The caller destroys what it gets. */
rd_kafka_event_t *inbox_next_event(struct inbox *inbox);
rd_kafka_message_t *inbox_next_message(struct inbox *inbox);
/* Up to `most` at once, and none where the library cannot do so. It leaves the inbox stirred. */
size_t inbox_next_messages(struct inbox *inbox, rd_kafka_message_t **messages, size_t most);

#endif
