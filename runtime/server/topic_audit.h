/* The part of the survey that asks whether records would be lost: the audit of the topics that weir
 * writes, and the search for stranded retries. What `weir check` calls an error here ends the
 * process before it reads a record. Found later, it is a risk, since stopping would save nothing.
 */
#ifndef WEIR_SERVER_TOPIC_AUDIT_H
#define WEIR_SERVER_TOPIC_AUDIT_H

#include "kafka/stranded.h"
#include "lane/commons.h"

/* It starts zeroed. */
struct vetting {
    /* Such a process overtakes nothing, and is how stranded retries are run. */
    bool retry_lane_only;

    bool audited, searched, retry_topic_accepted;
    int64_t next_at_ms;
    int failed_audits;          /* in a row */
    bool had_retry, had_dlq;    /* at the last audit */
    struct hazards of_settings; /* by the last audit */
    struct hazards of_retries;  /* by the last search */
    bool search_again;

    /* The errand's. */
    bool has_settings, has_search, search_failed;
    struct stranded_search search;
    struct error error;
};

/* In the survey's errand. */
void vetting_ask(struct vetting *vetting, const struct commons *commons, struct topics *topics,
                 int timeout_ms);
/* On the poll thread, after each answer. */
void vetting_judge(struct vetting *vetting, struct commons *commons, const struct topics *topics,
                   json_t *problems);
bool vetting_is_done(const struct vetting *vetting);
void vetting_free(struct vetting *vetting);

#endif
