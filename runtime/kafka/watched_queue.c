#include "kafka/watched_queue.h"

#include "kafka/compat.h"

static void on_async(struct ev_loop *loop, ev_async *watcher, int events) {
    (void)loop, (void)watcher, (void)events; /* waking the loop was the point */
}

void wakeup_start(struct wakeup *wakeup, struct ev_loop *loop) {
    wakeup->loop = loop;
    ev_async_init(&wakeup->async, on_async);
    ev_async_start(loop, &wakeup->async);
}

/* Called on one of the library's threads. */
static void mark_readable(rd_kafka_t *client, void *context) {
    (void)client;
    struct watched_queue *watched = context;
    atomic_store(&watched->readable, true);
    watched->wakeup->signals++;
    ev_async_send(watched->wakeup->loop, &watched->wakeup->async);
}

void watched_queue_open(struct watched_queue *watched, rd_kafka_queue_t *queue,
                        struct wakeup *wakeup) {
    watched->queue = queue;
    watched->wakeup = wakeup;
    atomic_init(&watched->readable, true);
    rd_kafka_queue_cb_event_enable(queue, mark_readable, watched);
}

void watched_queue_close(struct watched_queue *watched) {
    rd_kafka_queue_cb_event_enable(watched->queue, NULL, NULL);
    rd_kafka_queue_destroy(watched->queue);
}

/* Lowering the flag before the last look loses no signal, and spares the busy path a store. */
static inline void *take(struct watched_queue *watched, void *(*poll)(rd_kafka_queue_t *)) {
    void *item = poll(watched->queue);
    if (item == NULL && atomic_exchange(&watched->readable, false)) {
        item = poll(watched->queue);
        if (item != NULL) {
            atomic_store(&watched->readable, true);
        }
    }
    return item;
}

static void *poll_event(rd_kafka_queue_t *queue) {
    return rd_kafka_queue_poll(queue, 0);
}

static void *poll_message(rd_kafka_queue_t *queue) {
    return rd_kafka_consume_queue(queue, 0);
}

rd_kafka_event_t *watched_queue_next_event(struct watched_queue *watched) {
    return take(watched, poll_event);
}

rd_kafka_message_t *watched_queue_next_message(struct watched_queue *watched) {
    return take(watched, poll_message);
}

size_t watched_queue_next_messages(struct watched_queue *watched, rd_kafka_message_t **messages,
                                   size_t most) {
    ssize_t count = compat_has_batch_reads()
                        ? rd_kafka_consume_batch_queue(watched->queue, 0, messages, most)
                        : 0;
    return count > 0 ? (size_t)count : 0;
}
