/* What ledger.c, which lends sessions out, shares with transaction.c, which uses them. */
#ifndef WEIR_POSTGRES_SESSION_H
#define WEIR_POSTGRES_SESSION_H

#include <pthread.h>

#include "base/list.h"
#include "postgres/ledger.h"
#include "postgres/rehearsal.h"

/* A cursor WITH HOLD runs when its transaction commits, and this one fails. So the handler cannot
 * commit a record's row by itself; and if it rolls back and begins again, the cursor is missed. */
#define SQL_SET_GUARD                                                                              \
    "DECLARE weir_guard NO SCROLL CURSOR WITH HOLD FOR"                                            \
    " SELECT current_setting('weir commits this transaction, and the handler must not')"
#define SQL_LIFT_GUARD "CLOSE weir_guard"

struct ledger_session {
    struct ledger *ledger;
    struct list link; /* while it is free */

    /* The borrower's. */
    struct connection connection;
    const char *group; /* NULL without claims */
    bool is_open;      /* the transaction */
    bool is_spent;     /* the connection: a cancel may still be on its way to it */
    void **emits;      /* given out with duplicates */
    size_t emit_count;

    struct rehearsal rehearsal; /* used without claims */

    /* Shared with whoever cancels. */
    pthread_mutex_t cancel_lock;
    uint64_t ticket;
    PGcancel *cancel_key; /* while the handler may be running, until a canceller takes it */
    struct canceller *canceller;
};

void session_init(struct ledger_session *session, struct ledger *ledger,
                  const struct ledger_options *options);
/* Leaves it ready for the next borrower. */
void session_tidy(struct ledger_session *session);
void session_destroy(struct ledger_session *session);

#endif
