/* librdkafka handles, configured from [kafka] plus what weir's guarantees need. */
#ifndef WEIR_KAFKA_CLIENT_H
#define WEIR_KAFKA_CLIENT_H

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "config/config.h"

enum client_role {
    CLIENT_MAIN,         /* member of G; delivers rebalance, commit, error and EOF events */
    CLIENT_RETRY,        /* the same for G.retry */
    CLIENT_RETRY_READER, /* reads the retry topic and G.retry's commits, and never joins */
    CLIENT_PRODUCER,     /* idempotent, acks=all; delivers report and error events; also admin */
    CLIENT_BROWSER,      /* reads any topic for a command, in no group at all */
};

typedef void report_fn(rd_kafka_t *producer, const rd_kafka_message_t *report, void *opaque);

/* A producer that makes its reports by callback, on whichever thread flushes it. */
rd_kafka_t *client_open_transactor(const struct config *config, const char *id, report_fn *report,
                                   void *opaque, struct error *error);

/* Does not wait for the network. The library's log lines go to weir's log. */
rd_kafka_t *client_open(const struct config *config, enum client_role role, struct error *error);
/* `overrides` holds names and values in turn, and ends in NULL. They win over [kafka]; one that
 * this version of the library lacks is left out. */
rd_kafka_t *client_open_with(const struct config *config, enum client_role role,
                             const char *const *overrides, struct error *error);

/* What the library tells of a consumer in no other way. Its threads write it. */
struct client_watch {
    _Atomic int64_t fetched_bytes;   /* in responses as they came, and so compressed */
    _Atomic int64_t heartbeat_at_ms; /* the last answer to one, or to a join, whatever it said */
    _Atomic int64_t heartbeat_failed_at_ms; /* the last under KIP-848 that got no answer */
};

rd_kafka_t *client_open_watched(const struct config *config, enum client_role role,
                                struct client_watch *watch, struct error *error);

/* Waits until a broker answers, and else says so more plainly than a request's timeout would. */
int client_await_cluster(rd_kafka_t *client, int timeout_ms, struct error *error);
/* As a checkpoint names it. Waits for the network, unless the client has had any metadata. */
int64_t client_cluster(rd_kafka_t *client, int timeout_ms);
bool client_has_member_id(rd_kafka_t *consumer);
/* Whether the cluster is librdkafka's mock, which lacks most admin requests. Waits for the
 * network. */
bool client_is_on_mock(rd_kafka_t *client, int timeout_ms);

#endif
