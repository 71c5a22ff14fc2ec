/* Turns what a handler returned into how its call ended. */
#ifndef WEIR_HOST_VERDICT_H
#define WEIR_HOST_VERDICT_H

#include <stdbool.h>

#include "core/record.h"

/* `text` is the plugin's, and may be empty. `error` becomes NULL for success, and otherwise a text
 * for the caller to free. */
enum outcome verdict_judge(int32_t verdict, const char *text, bool late, int64_t deadline_ms,
                           char **error);

#endif
