/* The Postgres transaction around a call, for `[dedup] store = postgres`. It turns what the dedup
 * table says into the endings of the call's items. Everything here blocks, but for
 * transaction_watch. */
#ifndef WEIR_HOST_TRANSACTION_H
#define WEIR_HOST_TRANSACTION_H

#include "host/call.h"
#include "postgres/dedup.h"

/* What the transactions of a process share. */
struct database {
    struct dedup_table *table;
    _Atomic int64_t connected;
};

/* Connects once. Returns WEIR_OK, or else WEIR_UNAVAILABLE or WEIR_REJECT with an error; close the
 * database in any case. There must be a connection for each transaction. */
weir_verdict database_open(struct database *database, const struct dedup_options *options,
                           struct error *error);
void database_close(struct database *database);

/* A worker keeps one for all its calls. */
struct call_transaction {
    struct database *database;
    struct dedup_session *session;
    bool counted; /* among the connected */
    bool unreachable;
    struct error error;
    struct dedup_entry *entries; /* for the new items, after the claim */

    pthread_mutex_t lock;
    weir_call *watched; /* while the handler runs and has not been cancelled */
    uint64_t number;
};

void transaction_init(struct call_transaction *transaction, struct database *database,
                      size_t capacity);
void transaction_free(struct call_transaction *transaction);

/* Gets a connection. Without one, it returns false and the claim is an outage. Either way,
 * transaction_release must follow. */
bool transaction_acquire(struct call_transaction *transaction);
/* Rolls back whatever is still open. */
void transaction_release(struct call_transaction *transaction);

/* Gives an ending to each item that is not to run. Those must leave the batch before the call. */
void transaction_claim(struct call_transaction *transaction, struct batch *batch);
/* Lends the connection to a call that has begun, and takes it back. */
void transaction_attach(struct call_transaction *transaction, weir_call *call);
void transaction_detach(struct call_transaction *transaction);
/* Commits if every item has succeeded, and otherwise rolls back; then corrects their endings. */
void transaction_finish(struct call_transaction *transaction, struct batch *batch, bool late);

/* Any thread. Cancels the handler's statements if its call is cancelled. Returns the deadline at
 * which to look again, or NEVER. */
int64_t transaction_watch(struct call_transaction *transaction);

#endif
