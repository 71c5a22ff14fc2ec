/* What the lanes of a process share. */
#ifndef WEIR_LANE_COMMONS_H
#define WEIR_LANE_COMMONS_H

#include <jansson.h>

#include "config/config.h"
#include "kafka/inbox.h"

enum risk_source {
    RISKS_OF_TOPICS,
    RISKS_OF_STORE,
    RISKS_OF_IDS,
    RISK_SOURCE_COUNT,
};

struct commons {
    const struct config *config;       /* replaced by a reload, so for the poll thread alone */
    const struct config *first_config; /* lasts */
    struct ev_loop *loop;
    struct doorbell doorbell;
    rd_kafka_t *producer;
    bool cluster_in_doubt;      /* something has happened that calls for an early survey */
    struct error network_error; /* the last that named a cause */
    bool failed;                /* the process must end, with status 1 */
    json_t *risks[RISK_SOURCE_COUNT];
};

/* A risk is a way in which records could be lost or repeated, although nothing is held up. This
 * takes over an array of sentences, or NULL, in place of the source's last, and logs the new ones.
 * Anyone may see them, so they hold no secret and nothing of a record. */
void commons_set_risks(struct commons *commons, enum risk_source source, json_t *texts);
void commons_free(struct commons *commons);

/* Logs the cause, if it is the first, and makes the process end. */
void commons_fail(struct commons *commons, const struct log_about *about, const char *cause);
/* Acts on an error of a Kafka client. Returns whether `explanation` is worth showing in status. */
bool commons_note_error(struct commons *commons, rd_kafka_t *client, const struct log_about *about,
                        rd_kafka_resp_err_t code, const char *detail, struct error *explanation);

#endif
