/* What the lanes of a process share. */
#ifndef WEIR_LANE_COMMONS_H
#define WEIR_LANE_COMMONS_H

#include "config/config.h"
#include "kafka/inbox.h"

struct commons {
    const struct config *config;       /* replaced by a reload, so for the poll thread alone */
    const struct config *first_config; /* lasts */
    struct ev_loop *loop;
    struct doorbell doorbell;
    rd_kafka_t *producer;
    bool cluster_in_doubt;      /* something has happened that calls for an early survey */
    struct error network_error; /* the last that named a cause */
    bool failed;                /* the process must end, with status 1 */
};

/* Logs the cause, if it is the first, and makes the process end. */
void commons_fail(struct commons *commons, const struct log_about *about, const char *cause);
/* Acts on an error of a Kafka client. Returns whether `explanation` is worth showing in status. */
bool commons_note_error(struct commons *commons, rd_kafka_t *client, const struct log_about *about,
                        rd_kafka_resp_err_t code, const char *detail, struct error *explanation);

#endif
