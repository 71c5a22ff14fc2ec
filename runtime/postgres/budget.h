/* How many connections one instance can have open. */
#ifndef WEIR_POSTGRES_BUDGET_H
#define WEIR_POSTGRES_BUDGET_H

#include "config/config.h"

struct connection_budget {
    int64_t steady; /* with every worker busy */
    int64_t peak;   /* while the hosts of both lanes are being replaced and reloaded */
};

struct connection_budget connection_budget(const struct config *config);

#endif
