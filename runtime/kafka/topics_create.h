/* Creates the topics that weir writes. Waits for the network: never call it on the poll thread. */
#ifndef WEIR_KAFKA_TOPICS_CREATE_H
#define WEIR_KAFKA_TOPICS_CREATE_H

#include "kafka/topics_plan.h"

/* Set the first five, and zero the rest. */
struct creation {
    rd_kafka_t *client;
    const char *name;
    struct topic_plan *plan; /* may learn the cluster's retention */
    bool validate_only;
    int timeout_ms;

    int32_t replication; /* -1 for the cluster's default */
    int64_t chosen[TOPIC_SETTING_COUNT];
    rd_kafka_resp_err_t code;      /* the cluster's last answer */
    struct error refused_settings; /* a warning; empty if none were refused */
};

/* Keeps as much of the plan as the cluster accepts. A topic that exists is no failure. */
int topic_create(struct creation *creation, struct error *error);
/* The topic that was created, or would be. It borrows the name. */
struct topic_info creation_outcome(const struct creation *creation);
/* What to do about a failure. `section` names the topic in the config. */
int creation_explain(const struct creation *creation, const char *section, struct error *error);

/* Creates the retry and dead-letter topics where they are missing and `create` allows it, modelled
 * on the sources; does nothing while no source exists. Returns how many it created, counting any
 * that another instance created first, or -1. */
int topics_create_missing(rd_kafka_t *client, const struct config *config, struct topics *topics,
                          int timeout_ms, struct error *error);

#endif
