/* Counts what a consumer has fetched, which the library tells in no other way. */
#ifndef WEIR_KAFKA_FETCH_COUNTER_H
#define WEIR_KAFKA_FETCH_COUNTER_H

#include <librdkafka/rdkafka.h>
#include <stdatomic.h>

struct traffic {
    _Atomic int64_t fetched_bytes; /* as they came, so compressed */
};

/* The client that is made from `conf` adds to `traffic`, which must outlive it. */
void traffic_watch(rd_kafka_conf_t *conf, struct traffic *traffic);

#endif
