/* Runs in a host, and notices that it is about to run out of threads or descriptors, as one whose
 * handler leaks them does. It says so in the shared flags, and the parent replaces it. */
#ifndef WEIR_HOST_SHORTAGE_H
#define WEIR_HOST_SHORTAGE_H

#include "ipc/shared.h"

#define SHORTAGE_PERIOD_MS 200

/* Call it once the handler has opened. What the handler holds by then is no leak. */
void shortage_watch(struct host_flags *flags);
/* Any thread. Whether the host is short of either. Call it every period, and after a call has
 * failed, when it looks harder. */
bool shortage_check(bool after_failure);

#endif
