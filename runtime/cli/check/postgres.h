#ifndef WEIR_CLI_CHECK_POSTGRES_H
#define WEIR_CLI_CHECK_POSTGRES_H

#include "cli/check/check.h"

/* For `[dedup] store = postgres`. */
void check_postgres(struct check *check);
/* The same, once both Kafka and Postgres are known to answer. */
void check_positions(struct check *check);

#endif
