/* Usage: bare_consumer TALLY_FILE TOPIC NAME=VALUE...
 * The least that a librdkafka consumer can do: poll, count and discard, until it is killed. It
 * commits on librdkafka's timer. */
#include <librdkafka/rdkafka.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/bench/tally.h"

static _Noreturn void die(const char *reason) {
    fprintf(stderr, "bare_consumer: %s\n", reason);
    exit(EXIT_FAILURE);
}

static rd_kafka_t *subscribe(const char *topic, char **settings) {
    char error[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (; *settings != NULL; settings++) {
        char *value = *settings;
        const char *name = strsep(&value, "=");
        if (rd_kafka_conf_set(conf, name, value, error, sizeof error) != RD_KAFKA_CONF_OK) {
            die(error);
        }
    }
    rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, error, sizeof error);
    if (consumer == NULL) {
        die(error);
    }
    rd_kafka_poll_set_consumer(consumer);
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_subscribe(consumer, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return consumer;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        die("usage: bare_consumer TALLY_FILE TOPIC NAME=VALUE...");
    }
    struct tally *tally = tally_map(argv[1]);
    if (tally == NULL) {
        die("cannot map the tally");
    }
    rd_kafka_t *consumer = subscribe(argv[2], argv + 3);
    for (;;) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, 1000);
        if (message != NULL) {
            if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
                tally_record(tally, message->payload);
            }
            rd_kafka_message_destroy(message);
        }
    }
}
