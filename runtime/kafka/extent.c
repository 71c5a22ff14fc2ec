#include "kafka/extent.h"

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

static int read_spans(struct extent *extent, rd_kafka_t *client, int timeout_ms,
                      struct error *error) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(extent->partitions);
    rd_kafka_topic_partition_list_add_range(list, extent->topic, 0, extent->partitions - 1);
    extent->spans = xcalloc((size_t)extent->partitions, sizeof *extent->spans);
    int result = offsets_look_up(client, list, RD_KAFKA_OFFSET_BEGINNING, timeout_ms, error);
    for (int i = 0; i < list->cnt; i++) {
        extent->spans[list->elems[i].partition].start = list->elems[i].offset;
    }
    if (result == 0) {
        result = offsets_look_up(client, list, RD_KAFKA_OFFSET_END, timeout_ms, error);
    }
    for (int i = 0; i < list->cnt; i++) {
        extent->spans[list->elems[i].partition].end = list->elems[i].offset;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return result == 0 ? 0 : error_wrap(error, "topic %s", extent->topic);
}

int extent_read(struct extent *extent, rd_kafka_t *client, const char *topic, int timeout_ms,
                struct error *error) {
    *extent = (struct extent){.topic = topic};
    if (topics_count_partitions(client, extent->topic, &extent->partitions, timeout_ms, error) !=
        0) {
        return -1;
    }
    if (extent->partitions == 0) {
        return 0;
    }
    if (read_spans(extent, client, timeout_ms, error) != 0) {
        return -1;
    }
    extent->cluster = client_cluster(client, timeout_ms);
    return topics_read_id(client, topic, extent->id, timeout_ms, error);
}

void extent_free(struct extent *extent) {
    free(extent->spans);
    *extent = (struct extent){0};
}
