#ifndef WEIR_CHECK_POSTGRES_H
#define WEIR_CHECK_POSTGRES_H

#include "check/check.h"

/* For `[dedup] store = postgres`. */
void check_postgres(struct check *check);
/* The same, once both Kafka and Postgres are known to answer. */
void check_positions(struct check *check);

#endif
