/* Turns what a handler returned into how its call ended. */
#ifndef WEIR_POOL_VERDICT_H
#define WEIR_POOL_VERDICT_H

#include "ipc/shared.h"
#include "lane/settings.h"

/* `text` is the plugin's, and may be empty. `error` becomes NULL if there is none, or else a text
 * for the caller to free. A record that should run again, but may not, has failed. */
enum outcome verdict_judge(enum ending ending, int32_t verdict, const char *text, bool late,
                           struct call_times times, char **error);

#endif
