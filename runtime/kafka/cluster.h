/* What the Kafka adapters of a process share. Poll thread only, but for `config` and `producer`. */
#ifndef WEIR_KAFKA_CLUSTER_H
#define WEIR_KAFKA_CLUSTER_H

#include "config/config.h"
#include "core/health.h"
#include "kafka/watched_queue.h"

struct cluster {
    const struct config *config; /* the first: no reload changes what these adapters read of it */
    struct ev_loop *loop;
    struct health *health;
    int64_t now_ms; /* as of the last wake-up */
    struct wakeup wakeup;
    rd_kafka_t *producer; /* also asks the questions that must not wait behind a fetch */
    struct watched_queue reports;
    struct error network_error; /* the last that named a cause */
};

/* The first three members must be set. */
int cluster_open(struct cluster *cluster, struct error *error);
/* Only once the broker owes the producer nothing. */
void cluster_close(struct cluster *cluster);

/* Acts on an error of a Kafka client. Returns whether `explanation` is worth showing in status. */
bool cluster_note_error(struct cluster *cluster, rd_kafka_t *client, const struct log_about *about,
                        rd_kafka_resp_err_t code, const char *detail, struct error *explanation);

/* A lane's librdkafka consumer, as its adapters share it. */
struct group_client {
    struct cluster *cluster;
    struct lane *lane;
    enum lane_id id;
    struct log_about about;
    rd_kafka_t *handle; /* replaced only while no background job uses it */
    struct watched_queue events;
};

#endif
