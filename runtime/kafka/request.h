/* One blocking admin request. Its answer comes on a queue of its own, so another thread may serve
 * the client's queues meanwhile. Never on the poll thread. */
#ifndef WEIR_KAFKA_REQUEST_H
#define WEIR_KAFKA_REQUEST_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"

struct request {
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *queue;
    rd_kafka_event_t *answer;
    rd_kafka_resp_err_t code; /* of the whole request */
    int timeout_ms;
};

/* Begin, pass `options` and `queue` to the library's call, wait, read `answer`, and end. */
struct request request_begin(rd_kafka_t *client, rd_kafka_admin_op_t operation, int timeout_ms);
/* For a question that any broker can answer. The library would otherwise wait for a controller,
 * which a mock cluster lacks. */
void request_address(struct request *request, int32_t broker);
int request_wait(struct request *request, struct error *error);
void request_end(struct request *request);

#endif
