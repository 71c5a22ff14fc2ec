/* What an error from librdkafka means for the runtime, and what the operator can do about it. */
#ifndef WEIR_KAFKA_ERRORS_H
#define WEIR_KAFKA_ERRORS_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"

enum error_class {
    ERROR_IS_NETWORK, /* a broker is out of reach; the library keeps trying */
    ERROR_IS_PASSING, /* worth a warning, and may be mended from outside */
    ERROR_IS_FATAL,   /* this process cannot work again */
};

/* `detail` is the library's own text. */
enum error_class kafka_error_explain(rd_kafka_t *client, rd_kafka_resp_err_t code,
                                     const char *detail, struct error *explanation);
/* The error of a delivery report, which is also one if it has no offset. librdkafka reports a batch
 * that failed as written, without an offset, once a later one succeeds. But a broker that does not
 * know the producer yet takes the later one though it has turned down the first, as it may while a
 * leader changes. */
rd_kafka_resp_err_t kafka_report_error(const rd_kafka_message_t *report);
/* Why a record was not written, with the setting at fault if there is one. The text lasts. */
const char *kafka_write_error(rd_kafka_resp_err_t code);

#endif
