/* A librdkafka interceptor, not a handler. It holds up the read of the record "slow-read", once,
 * until the library has paused for a rebalance: what a preemption can do at any time. */
#include <librdkafka/rdkafka.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>

#define VALUE "slow-read"

__attribute__((visibility("default"))) rd_kafka_plugin_f_conf_init_t conf_init;

static void wait_for_pause(rd_kafka_t *consumer) {
    rd_kafka_queue_t *events = rd_kafka_queue_get_consumer(consumer);
    while (rd_kafka_queue_length(events) == 0) {
        poll(NULL, 0, 1);
    }
    rd_kafka_queue_destroy(events);

    /* This request waits in line behind the pause. */
    rd_kafka_topic_partition_list_t *assignment;
    rd_kafka_assignment(consumer, &assignment);
    rd_kafka_topic_partition_list_destroy(assignment);
}

static rd_kafka_resp_err_t on_consume(rd_kafka_t *consumer, rd_kafka_message_t *message,
                                      void *unused) {
    (void)unused;
    static bool held;
    if (message->len == strlen(VALUE) && memcmp(message->payload, VALUE, message->len) == 0) {
        fputs(held ? "slow_read: read again\n" : "slow_read: holding\n", stderr);
        if (!held) {
            held = true;
            wait_for_pause(consumer);
        }
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *unused,
                                  char *error, size_t error_size) {
    (void)conf, (void)unused, (void)error, (void)error_size;
    return rd_kafka_interceptor_add_on_consume(client, VALUE, on_consume, NULL);
}

rd_kafka_resp_err_t conf_init(rd_kafka_conf_t *conf, void **state, char *error, size_t error_size) {
    (void)state, (void)error, (void)error_size;
    return rd_kafka_conf_interceptor_add_on_new(conf, VALUE, on_new, NULL);
}
