/* Lets a dying host say which call it died in. That names a suspect and is no proof: one record can
 * corrupt what another then trips over. */
#ifndef WEIR_HOST_CRASH_H
#define WEIR_HOST_CRASH_H

#include <signal.h>

#include "ipc/shared.h"

/* Call it before the plugin loads, so that a language runtime can put its handlers in front. */
void crash_watch_signals(struct host_flags *flags);
/* Call it after the plugin has opened. From then on exit() is a crash, and ends the process before
 * the plugin's destructors can fail other calls. */
void crash_watch_exit(void);
void crash_allow_exit(void);

/* Gives this thread a stack on which to report that its own has overflowed. Returns the previous
 * one, for crash_leave_thread. */
stack_t crash_enter_thread(void);
void crash_leave_thread(stack_t previous);

/* Who is blamed if this thread crashes: a slot plus one, or a BLAME_*. */
void crash_blame(uint32_t blame);

#endif
