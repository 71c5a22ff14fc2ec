/* Audits the dedup store in a background job, at start and now and then, and shows the risks in
 * status. */
#ifndef WEIR_SERVER_STORE_AUDIT_H
#define WEIR_SERVER_STORE_AUDIT_H

#include "base/background.h"
#include "lane/commons.h"

struct auditor {
    struct commons *commons;
    ev_timer pause;
    struct background background;
    json_t *risks; /* the job's result; NULL if the store was out of reach */
};

/* Does nothing without a store. It needs no stopping: the loop's end is enough. */
void auditor_start(struct auditor *auditor, struct commons *commons);

#endif
