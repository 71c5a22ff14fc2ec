/* For `weir try`: records share one transaction, which is never committed. A savepoint stands in
 * for each record's own, so a record sees what the earlier ones would have committed. */
#ifndef WEIR_POSTGRES_REHEARSAL_H
#define WEIR_POSTGRES_REHEARSAL_H

#include "postgres/connection.h"

/* Set `connection`, and zero the rest. */
struct rehearsal {
    struct connection *connection;
    bool holds_writes; /* so the transaction stays open between records */
};

/* Before each record. */
enum postgres_status rehearsal_begin(struct rehearsal *rehearsal, struct error *error);
/* In place of a commit, whose errors it meets. */
enum postgres_status rehearsal_keep(struct rehearsal *rehearsal, struct error *error);
/* After each record: undoes what was not kept. False if the connection is to be closed. */
bool rehearsal_end(struct rehearsal *rehearsal);

#endif
