/* Finds retries that an earlier config left behind: in a topic that this one does not read, or
 * under an ordering that no longer parks their keys. Waits for the network: never call it on the
 * poll thread. */
#ifndef WEIR_KAFKA_STRANDED_H
#define WEIR_KAFKA_STRANDED_H

#include "kafka/topic_issues.h"
#include "kafka/topics.h"

/* Set the first four, and zero the rest. */
struct stranded_search {
    rd_kafka_t *client; /* any */
    const struct config *config;
    int timeout_ms;
    /* Lets a later search find the present retry topic, which must exist, under whatever name. */
    bool commits_marker;

    struct topic_issues issues; /* for the caller to clear */
    bool is_partial;            /* Postgres did not answer, so a later search may find more */
};

/* Fails if it cannot tell just now. */
int stranded_find(struct stranded_search *search, struct error *error);

#endif
