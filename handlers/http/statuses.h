/* What each HTTP status means for a record. */
#ifndef WEIR_HTTP_STATUSES_H
#define WEIR_HTTP_STATUSES_H

#include <weir.h>

enum {
    FIRST_STATUS = 200, /* lower ones are not final */
    LAST_STATUS = 599,
};

struct statuses {
    uint8_t verdicts[LAST_STATUS + 1];
};

/* The defaults, changed by the status.* settings. On failure it has called weir_error. */
bool statuses_read(struct statuses *statuses, weir_call *call);
weir_verdict statuses_verdict(const struct statuses *statuses, long status);

#endif
