#include "kafka/inbox.h"

#include "kafka/compat.h"

static void on_ring(struct ev_loop *loop, ev_async *watcher, int events) {
    (void)loop, (void)watcher, (void)events; /* waking the loop was the point */
}

void doorbell_start(struct doorbell *doorbell, struct ev_loop *loop) {
    doorbell->loop = loop;
    ev_async_init(&doorbell->ring, on_ring);
    ev_async_start(loop, &doorbell->ring);
}

/* Called on one of the library's threads. */
static void stir(rd_kafka_t *client, void *context) {
    (void)client;
    struct inbox *inbox = context;
    atomic_store(&inbox->stirred, true);
    inbox->doorbell->stirs++;
    ev_async_send(inbox->doorbell->loop, &inbox->doorbell->ring);
}

void inbox_open(struct inbox *inbox, rd_kafka_queue_t *queue, struct doorbell *doorbell) {
    inbox->queue = queue;
    inbox->doorbell = doorbell;
    atomic_init(&inbox->stirred, true);
    rd_kafka_queue_cb_event_enable(queue, stir, inbox);
}

void inbox_close(struct inbox *inbox) {
    rd_kafka_queue_cb_event_enable(inbox->queue, NULL, NULL);
    rd_kafka_queue_destroy(inbox->queue);
}

/* Lowering the flag before the last look loses no signal, and spares the busy path a store. */
static inline void *take(struct inbox *inbox, void *(*poll)(rd_kafka_queue_t *)) {
    void *item = poll(inbox->queue);
    if (item == NULL && atomic_exchange(&inbox->stirred, false)) {
        item = poll(inbox->queue);
        if (item != NULL) {
            atomic_store(&inbox->stirred, true);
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

rd_kafka_event_t *inbox_next_event(struct inbox *inbox) {
    return take(inbox, poll_event);
}

rd_kafka_message_t *inbox_next_message(struct inbox *inbox) {
    return take(inbox, poll_message);
}

size_t inbox_next_messages(struct inbox *inbox, rd_kafka_message_t **messages, size_t most) {
    ssize_t count = compat_has_batch_reads()
                        ? rd_kafka_consume_batch_queue(inbox->queue, 0, messages, most)
                        : 0;
    return count > 0 ? (size_t)count : 0;
}
