#include "kafka/request.h"

#include "base/invariant.h"

/* The library reports its own timeout, with the cause, if the wait is this much longer. */
#define REPORT_MARGIN_MS 1000

struct request request_begin(rd_kafka_t *client, rd_kafka_admin_op_t operation, int timeout_ms) {
    struct request request = {
        .options = rd_kafka_AdminOptions_new(client, operation),
        .queue = rd_kafka_queue_new(client),
        .timeout_ms = timeout_ms,
    };
    INVARIANT(request.options != NULL);
    rd_kafka_AdminOptions_set_request_timeout(request.options, timeout_ms, NULL, 0);
    return request;
}

void request_address(struct request *request, int32_t broker) {
    char unused[128];
    rd_kafka_AdminOptions_set_broker(request->options, broker, unused, sizeof unused);
}

int request_wait(struct request *request, struct error *error) {
    request->answer = rd_kafka_queue_poll(request->queue, request->timeout_ms + REPORT_MARGIN_MS);
    if (request->answer == NULL) {
        request->code = RD_KAFKA_RESP_ERR__TIMED_OUT;
        return error_set(error, "the cluster did not answer within %d ms", request->timeout_ms);
    }
    request->code = rd_kafka_event_error(request->answer);
    if (request->code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error_set(error, "%s", rd_kafka_event_error_string(request->answer));
    }
    return 0;
}

void request_end(struct request *request) {
    if (request->answer != NULL) {
        rd_kafka_event_destroy(request->answer);
    }
    rd_kafka_queue_destroy(request->queue);
    rd_kafka_AdminOptions_destroy(request->options);
}
