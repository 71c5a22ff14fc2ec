/* Runs in a host, and notices that it is about to run out of threads or descriptors, as one whose
 * handler leaks them does. It says so in the shared flags, and the parent replaces it. */
#ifndef WEIR_HOST_SHORTAGE_H
#define WEIR_HOST_SHORTAGE_H

#include "ipc/shared.h"

#define SHORTAGE_PERIOD_MS 200

/* Call it once the handler has opened. What the handler holds by then is no leak. */
void shortage_watch(struct host_flags *flags);
/* Call it every period. Returns true if the parent has to be told. */
bool shortage_check(void);
/* Any thread. Whether a call that has just failed may have done so for want of either. */
bool shortage_explains_failure(void);

#endif
