/* Says on standard error what `weir try` waits for, once that has taken a while. */
#ifndef WEIR_CLI_TRY_WAITING_H
#define WEIR_CLI_TRY_WAITING_H

#include <ev.h>

#include "config/config.h"

/* One that is only zeroed says nothing, and leaves the default loop alone. */
struct waiting {
    const struct config *config;
    size_t line;
    ev_timer slow, overdue;
};

void waiting_init(struct waiting *waiting, const struct config *config);
/* For the call that starts with that line, or with 0 for the handler to open. It speaks while the
 * default loop runs. */
void waiting_begin(struct waiting *waiting, size_t line);
void waiting_end(struct waiting *waiting);

#endif
