#include "kafka/fetch_counter.h"

#define INTERCEPTOR "weir-fetch-counter"
#define FETCH_API_KEY 1

/* Called on the library's threads. */
static rd_kafka_resp_err_t on_response(rd_kafka_t *client, int socket, const char *broker,
                                       int32_t broker_id, int16_t api_key, int16_t api_version,
                                       int32_t request_id, size_t size, int64_t round_trip,
                                       rd_kafka_resp_err_t code, void *context) {
    (void)client, (void)socket, (void)broker, (void)broker_id, (void)api_version, (void)request_id,
        (void)round_trip, (void)code;
    if (api_key == FETCH_API_KEY) {
        ((struct fetch_counter *)context)->fetched_bytes += (int64_t)size;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library fixes the signature */
static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *context,
                                  char *error, size_t error_size) {
    (void)conf, (void)error, (void)error_size;
    return rd_kafka_interceptor_add_on_response_received(client, INTERCEPTOR, on_response, context);
}

void fetch_counter_attach(rd_kafka_conf_t *conf, struct fetch_counter *counter) {
    rd_kafka_conf_interceptor_add_on_new(conf, INTERCEPTOR, on_new, counter);
}
