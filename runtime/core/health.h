/* What any part of a process reports to the whole of it. Poll thread only. It starts zeroed. */
#ifndef WEIR_CORE_HEALTH_H
#define WEIR_CORE_HEALTH_H

#include "base/log.h"
#include "base/strings.h"

enum risk_source {
    RISKS_OF_TOPICS,
    RISKS_OF_STORE,
    RISKS_OF_IDS,
    RISK_SOURCE_COUNT,
};

struct health {
    bool failed;          /* the process must end, with status 1 */
    bool topics_in_doubt; /* something has happened that calls for an early look at the topics */
    struct strings risks[RISK_SOURCE_COUNT];
};

/* Logs the cause, if it is the first, and makes the process end. */
void health_fail(struct health *health, const struct log_about *about, const char *cause);
/* A risk is a way in which records could be lost or repeated, although nothing is held up. This
 * takes over a list of sentences in place of the source's last, and logs the new ones. Anyone may
 * see them, so they hold no secret and nothing of a record. */
void health_set_risks(struct health *health, enum risk_source source, struct strings risks);
void health_free(struct health *health);

#endif
