/* Sends a client that is left with no brokers back to bootstrap.servers.
 *
 * A broker that is fenced, as after a long pause or while a whole cluster restarts, may answer with
 * an empty list of brokers. Since 2.10, librdkafka then drops all that it knows. It means to start
 * afresh, but the same answer can cancel that, for good (librdkafka issue 5301). */
#ifndef WEIR_KAFKA_REBOOTSTRAP_H
#define WEIR_KAFKA_REBOOTSTRAP_H

#include <librdkafka/rdkafka.h>

/* Holds for the client that is made from `conf`, until it is destroyed. */
void rebootstrap_when_needed(rd_kafka_conf_t *conf);

#endif
