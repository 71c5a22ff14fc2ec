/* Recognizes records that librdkafka delivers twice.
 *
 * For a rebalance the library pauses every partition from its own thread, and later resumes after
 * the last record that it has noted as read. It notes a read only at its end. So a read that was
 * under way at the pause comes again, and looks like a log that went back. */
#ifndef WEIR_KAFKA_REDELIVERY_FILTER_H
#define WEIR_KAFKA_REDELIVERY_FILTER_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

struct echo {
    /* The first record of the last read. Another log would hardly match it in all three. */
    int64_t offset, timestamp_ms;
    int32_t leader_epoch;
    bool read_is_new; /* and has had no record yet */

    bool possible;       /* set it at a rebalance */
    bool under_way;      /* the last record was a repeat, */
    int64_t last_offset; /* at this offset */
};

static inline void echo_begin_read(struct echo *echo) {
    echo->read_is_new = true;
}

/* Takes each record, in order, and returns whether it is a repeat. `position` is the offset after
 * the highest that was not. */
bool echo_hear(struct echo *echo, const rd_kafka_message_t *record, int64_t position);

#endif
