/* These clients do not come from a config, so nothing of the user's can point them elsewhere. */
#include "cli/demo/broker.h"

#include <librdkafka/rdkafka_mock.h>
#include <string.h>

#define TIMEOUT_MS 5000

static const struct {
    const char *group, *topic;
} lanes[LANE_COUNT] = {
    [LANE_MAIN] = {DEMO_GROUP, DEMO_SOURCE},
    [LANE_RETRY] = {DEMO_RETRY, DEMO_RETRY},
};

static int check(rd_kafka_resp_err_t code, const char *action, const char *topic,
                 struct error *error) {
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        return 0;
    }
    return error_set(error, "cannot %s %s on the embedded broker: %s", action, topic,
                     rd_kafka_err2str(code));
}

/* `settings` holds names and values in turn, and ends in NULL. */
static rd_kafka_t *open_client(rd_kafka_type_t type, const char *const *settings,
                               struct error *error) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(conf, NULL);
    while (settings[0] != NULL && rd_kafka_conf_set(conf, settings[0], settings[1], error->text,
                                                    sizeof error->text) == RD_KAFKA_CONF_OK) {
        settings += 2;
    }
    rd_kafka_t *client =
        settings[0] == NULL ? rd_kafka_new(type, conf, error->text, sizeof error->text) : NULL;
    if (client == NULL) {
        rd_kafka_conf_destroy(conf);
        error_wrap(error, "cannot start the embedded broker");
    }
    return client;
}

int demo_broker_start(struct demo_broker *broker, struct error *error) {
    static const char *const cluster_settings[] = {"test.mock.num.brokers", "1", NULL};
    /* With the replay journal, which `weir dlq replay` cannot create on a mock cluster. */
    static const char *const topics[DEMO_TOPICS] = {DEMO_SOURCE, DEMO_RETRY, DEMO_DLQ,
                                                    (DEMO_DLQ ".replays")};
    broker->producer = open_client(RD_KAFKA_PRODUCER, cluster_settings, error);
    if (broker->producer == NULL) {
        return -1;
    }
    rd_kafka_mock_cluster_t *cluster = rd_kafka_handle_mock_cluster(broker->producer);
    broker->address = rd_kafka_mock_cluster_bootstraps(cluster);
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        rd_kafka_resp_err_t code =
            rd_kafka_mock_topic_create(cluster, topics[i], DEMO_PARTITIONS, 1);
        if (check(code, "create", topics[i], error) != 0) {
            return -1;
        }
    }
    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        const char *const settings[] = {
            "bootstrap.servers",
            broker->address,
            "group.id",
            lanes[lane].group,
            "enable.auto.commit",
            "false",
            "fetch.wait.max.ms",
            "10",
            NULL,
        };
        broker->readers[lane] = open_client(RD_KAFKA_CONSUMER, settings, error);
        if (broker->readers[lane] == NULL) {
            return -1;
        }
    }
    /* A reader that meets a topic only when it is assigned takes a second to find its leader. */
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        broker->topics[i] = rd_kafka_topic_new(broker->readers[LANE_MAIN], topics[i], NULL);
    }
    return 0;
}

void demo_broker_stop(struct demo_broker *broker) {
    for (size_t i = 0; i < DEMO_TOPICS && broker->topics[i] != NULL; i++) {
        rd_kafka_topic_destroy(broker->topics[i]);
    }
    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        if (broker->readers[lane] != NULL) {
            rd_kafka_destroy(broker->readers[lane]);
        }
    }
    if (broker->producer != NULL) {
        rd_kafka_destroy(broker->producer);
    }
}

int demo_broker_send(struct demo_broker *broker, const char *key, char *value,
                     struct error *error) {
    rd_kafka_resp_err_t code =
        rd_kafka_producev(broker->producer, RD_KAFKA_V_TOPIC(DEMO_SOURCE),
                          RD_KAFKA_V_KEY(key, strlen(key)), RD_KAFKA_V_VALUE(value, strlen(value)),
                          RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END);
    return check(code, "write to", DEMO_SOURCE, error);
}

int demo_broker_flush(struct demo_broker *broker, struct error *error) {
    return check(rd_kafka_flush(broker->producer, TIMEOUT_MS), "write to", DEMO_SOURCE, error);
}

static rd_kafka_topic_partition_list_t *list_partitions(const char *topic) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(DEMO_PARTITIONS);
    for (int32_t partition = 0; partition < DEMO_PARTITIONS; partition++) {
        rd_kafka_topic_partition_list_add(list, topic, partition)->offset = 0;
    }
    return list;
}

static int read_ends(struct demo_broker *broker, const char *topic, int64_t ends[DEMO_PARTITIONS],
                     struct error *error) {
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (int32_t i = 0; i < DEMO_PARTITIONS && code == RD_KAFKA_RESP_ERR_NO_ERROR; i++) {
        int64_t start = 0;
        code = rd_kafka_query_watermark_offsets(broker->producer, topic, i, &start, &ends[i],
                                                TIMEOUT_MS);
    }
    return check(code, "find the end of", topic, error);
}

int demo_broker_offsets(struct demo_broker *broker, enum lane_id lane, struct demo_offsets *offsets,
                        struct error *error) {
    rd_kafka_topic_partition_list_t *list = list_partitions(lanes[lane].topic);
    rd_kafka_resp_err_t code = rd_kafka_committed(broker->readers[lane], list, TIMEOUT_MS);
    for (int i = 0; i < list->cnt; i++) {
        offsets->committed[list->elems[i].partition] = MAX(list->elems[i].offset, 0);
    }
    rd_kafka_topic_partition_list_destroy(list);
    if (check(code, "read the commits of", lanes[lane].group, error) != 0) {
        return -1;
    }
    return read_ends(broker, lanes[lane].topic, offsets->end, error);
}

int demo_broker_read(struct demo_broker *broker, const char *topic, demo_visit_fn *visit,
                     void *context, struct error *error) {
    int64_t ends[DEMO_PARTITIONS] = {0};
    if (read_ends(broker, topic, ends, error) != 0) {
        return -1;
    }
    int64_t unread = 0;
    for (size_t i = 0; i < DEMO_PARTITIONS; i++) {
        unread += ends[i];
    }
    rd_kafka_t *reader = broker->readers[LANE_MAIN];
    rd_kafka_topic_partition_list_t *list = list_partitions(topic);
    rd_kafka_resp_err_t code = rd_kafka_assign(reader, list);
    rd_kafka_topic_partition_list_destroy(list);
    while (unread > 0 && code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(reader, TIMEOUT_MS);
        code = message != NULL ? message->err : RD_KAFKA_RESP_ERR__TIMED_OUT;
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
            visit(context, message);
            unread--;
        }
        if (message != NULL) {
            rd_kafka_message_destroy(message);
        }
    }
    return check(code, "read", topic, error);
}
