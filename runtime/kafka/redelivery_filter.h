/* Recognizes records that librdkafka delivers twice, as every version from 2.0.2 can.
 *
 * For a rebalance the library pauses every partition from its own thread, and later resumes after
 * the last record that it has noted as read. It notes a read only at its end. So a read that was
 * under way at the pause comes again, and looks like a log that went back. */
#ifndef WEIR_KAFKA_REDELIVERY_FILTER_H
#define WEIR_KAFKA_REDELIVERY_FILTER_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

struct redelivery_filter {
    /* The first record of the last read. Another log would hardly match it in all three. */
    int64_t offset, timestamp_ms;
    int32_t leader_epoch;
    bool read_is_new; /* set it before each read */

    bool possible;       /* set it at a rebalance */
    bool under_way;      /* the last record was a repeat, */
    int64_t last_offset; /* at this offset */
};

/* Takes each record, in order. `position` is the offset after the highest that was no repeat. */
bool is_redelivery(struct redelivery_filter *filter, const rd_kafka_message_t *record,
                   int64_t position);

#endif
