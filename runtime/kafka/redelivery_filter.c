#include "kafka/redelivery_filter.h"

#include "kafka/compat.h"

static bool opened_last_read(const struct echo *echo, const rd_kafka_message_t *record) {
    return record->offset == echo->offset &&
           rd_kafka_message_timestamp(record, NULL) == echo->timestamp_ms &&
           compat_message_epoch(record) == echo->leader_epoch;
}

bool echo_hear(struct echo *echo, const rd_kafka_message_t *record, int64_t position) {
    echo->under_way =
        record->offset < position && ((echo->under_way && record->offset > echo->last_offset) ||
                                      (echo->possible && opened_last_read(echo, record)));
    echo->last_offset = record->offset;
    if (echo->read_is_new) {
        echo->read_is_new = false;
        echo->offset = record->offset;
        echo->timestamp_ms = rd_kafka_message_timestamp(record, NULL);
        echo->leader_epoch = compat_message_epoch(record);
        echo->possible = false;
    }
    return echo->under_way;
}
