#include "kafka/redelivery_filter.h"

#include "kafka/compat.h"

static bool opened_last_read(const struct redelivery_filter *filter,
                             const rd_kafka_message_t *record) {
    return record->offset == filter->offset &&
           rd_kafka_message_timestamp(record, NULL) == filter->timestamp_ms &&
           compat_message_epoch(record) == filter->leader_epoch;
}

bool is_redelivery(struct redelivery_filter *filter, const rd_kafka_message_t *record,
                   int64_t position) {
    filter->under_way =
        record->offset < position && ((filter->under_way && record->offset > filter->last_offset) ||
                                      (filter->possible && opened_last_read(filter, record)));
    filter->last_offset = record->offset;
    if (filter->read_is_new) {
        filter->read_is_new = false;
        filter->offset = record->offset;
        filter->timestamp_ms = rd_kafka_message_timestamp(record, NULL);
        filter->leader_epoch = compat_message_epoch(record);
        filter->possible = false;
    }
    return filter->under_way;
}
