/* For `weir try`: records share one transaction, which is never committed. A savepoint stands in
 * for each record's own, so a record sees what the earlier ones would have committed. */
#ifndef WEIR_POSTGRES_DRY_RUN_H
#define WEIR_POSTGRES_DRY_RUN_H

#include "postgres/connection.h"

/* Set `connection`, and zero the rest. */
struct postgres_dry_run {
    struct connection *connection;
    bool holds_writes; /* so the transaction stays open between records */
};

/* Before each record. */
enum postgres_status postgres_dry_run_begin(struct postgres_dry_run *dry_run, struct error *error);
/* In place of a commit, whose errors it meets. */
enum postgres_status postgres_dry_run_keep(struct postgres_dry_run *dry_run, struct error *error);
/* After each record: undoes what was not kept. False if the connection is to be closed. */
bool postgres_dry_run_end(struct postgres_dry_run *dry_run);

#endif
