#include "kafka/topic_bounds.h"

#include <string.h>

#include "base/alloc.h"
#include "kafka/client.h"
#include "kafka/convert.h"
#include "kafka/topics.h"

int offsets_look_up(rd_kafka_t *client, rd_kafka_topic_partition_list_t *partitions, int64_t when,
                    int timeout_ms, struct error *error) {
    if (partitions->cnt == 0) {
        return 0;
    }
    for (int i = 0; i < partitions->cnt; i++) {
        partitions->elems[i].offset = when;
    }
    rd_kafka_resp_err_t code =
        positions_error(rd_kafka_offsets_for_times(client, partitions, timeout_ms), partitions);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error_set(error,
                         "cannot look up offsets (%s); check that each partition has a leader",
                         rd_kafka_err2str(code));
    }
    return 0;
}

static int read_spans(struct topic_bounds *bounds, rd_kafka_t *client, int timeout_ms,
                      struct error *error) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(bounds->partitions);
    rd_kafka_topic_partition_list_add_range(list, bounds->topic, 0, bounds->partitions - 1);
    bounds->spans = xcalloc((size_t)bounds->partitions, sizeof *bounds->spans);
    int result = offsets_look_up(client, list, RD_KAFKA_OFFSET_BEGINNING, timeout_ms, error);
    for (int i = 0; i < list->cnt; i++) {
        bounds->spans[list->elems[i].partition].start = list->elems[i].offset;
    }
    if (result == 0) {
        result = offsets_look_up(client, list, RD_KAFKA_OFFSET_END, timeout_ms, error);
    }
    for (int i = 0; i < list->cnt; i++) {
        bounds->spans[list->elems[i].partition].end = list->elems[i].offset;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return result == 0 ? 0 : error_wrap(error, "topic %s", bounds->topic);
}

int topic_bounds_read(struct topic_bounds *bounds, rd_kafka_t *client, const char *topic,
                      int timeout_ms, struct error *error) {
    *bounds = (struct topic_bounds){.topic = topic};
    if (topics_count_partitions(client, bounds->topic, &bounds->partitions, timeout_ms, error) !=
        0) {
        return -1;
    }
    if (bounds->partitions == 0) {
        return 0;
    }
    if (read_spans(bounds, client, timeout_ms, error) != 0) {
        return -1;
    }
    bounds->cluster = client_cluster(client, timeout_ms);
    return topics_read_id(client, topic, bounds->id, timeout_ms, error);
}

void topic_bounds_free(struct topic_bounds *bounds) {
    free(bounds->spans);
    *bounds = (struct topic_bounds){0};
}
