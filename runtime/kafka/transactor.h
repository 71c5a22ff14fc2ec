/* A transactional producer that always has a transaction open, so that anyone may produce to it
 * while none of these functions runs. They wait for the network for as long as it takes, and so
 * belong in a background job; delivery reports are made inside them. */
#ifndef WEIR_KAFKA_TRANSACTOR_H
#define WEIR_KAFKA_TRANSACTOR_H

#include "kafka/client.h"

struct transactor {
    const struct config *config;
    report_fn *report;
    char *id;
    rd_kafka_t *producer; /* NULL before it has started, and once it cannot go on */
    bool has_unplaced;    /* a record of the open transaction was acknowledged without an offset */
};

void transactor_init(struct transactor *transactor, const struct config *config, report_fn *report);
/* Fails only for a cause that will not pass. */
int transactor_start(struct transactor *transactor, struct error *error);
void transactor_free(struct transactor *transactor);

/* Commits what was produced, together with the group's positions, and destroys `member`. After a
 * failure it has been aborted or, if an answer was lost, committed after all: the group's stable
 * offsets tell which. */
int transactor_commit(struct transactor *transactor,
                      const rd_kafka_topic_partition_list_t *positions,
                      rd_kafka_consumer_group_metadata_t *member, struct error *error);
/* Changes `error` only if the transactor cannot go on. */
void transactor_abort(struct transactor *transactor, struct error *error);

#endif
