/* Counts what a consumer has fetched, which the library tells in no other way. */
#ifndef WEIR_KAFKA_FETCH_COUNTER_H
#define WEIR_KAFKA_FETCH_COUNTER_H

#include <librdkafka/rdkafka.h>
#include <stdatomic.h>

struct fetch_counter {
    _Atomic int64_t fetched_bytes; /* as they came, so compressed */
};

/* The client that is made from `conf` adds to `counter`, which must outlive it. */
void fetch_counter_attach(rd_kafka_conf_t *conf, struct fetch_counter *counter);

#endif
