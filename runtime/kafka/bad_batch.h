/* A batch of a log that cannot be read: its checksum is wrong, or it does not decompress. */
#ifndef WEIR_KAFKA_BAD_BATCH_H
#define WEIR_KAFKA_BAD_BATCH_H

#include <librdkafka/rdkafka.h>

#include "config/config.h"

/* Whether a message with that error stands for one. What the library delivers after it is whatever
 * it could make of the rest of the response, and must not be believed. */
bool is_bad_batch(rd_kafka_resp_err_t code);
/* Whether a higher limit might let it be read. */
bool bad_batch_may_be_too_large(const rd_kafka_message_t *message);

/* Finds the offset after the last of the bad batch that holds `offset`. Waits for the network. */
int bad_batch_find_end(const struct config *config, const char *topic, int32_t partition,
                       int64_t offset, int64_t *end, struct error *error);

#endif
