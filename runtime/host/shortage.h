/* Runs in a host, and notices that it is about to run out of threads or descriptors, as one whose
 * handler leaks them does. It says so in the shared signals, and the parent replaces it. */
#ifndef WEIR_HOST_SHORTAGE_H
#define WEIR_HOST_SHORTAGE_H

#include "ipc/shared.h"

#define SHORTAGE_PERIOD_MS 200

/* Once the handler has opened. What it holds by then is no leak. */
void shortage_watch(struct signals *signals);
/* Call it every period. Returns true if the parent has to be told. */
bool shortage_look(void);
/* Any thread. Whether a call that has just failed may have done so for want of either. */
bool shortage_explains_failure(void);

#endif
