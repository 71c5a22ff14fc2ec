/* Dedup in Postgres: a record's row and its handler's writes share one transaction. It runs in a
 * host process, where each worker borrows a session for a call. Every call blocks, for a bounded
 * time.
 *
 *     session = dedup_acquire(...)
 *     if (dedup_begin(session, entries, count, &error) == POSTGRES_OK) {
 *         run the handler on the new entries, with dedup_connection(session)
 *         all succeeded ? dedup_commit(...) : dedup_rollback(...)
 *     }
 *     dedup_release(session)
 */
#ifndef WEIR_POSTGRES_DEDUP_H
#define WEIR_POSTGRES_DEDUP_H

#include "core/record.h"
#include "postgres/connection.h"

/* A cursor WITH HOLD runs when its transaction commits, and this one fails. So the handler cannot
 * commit a record's row by itself; and if it rolls back and begins again, the cursor is missed. */
#define SQL_SET_GUARD                                                                              \
    "DECLARE weir_guard NO SCROLL CURSOR WITH HOLD FOR"                                            \
    " SELECT current_setting('weir commits this transaction, and the handler must not')"
#define SQL_LIFT_GUARD "CLOSE weir_guard"

struct dedup_table;
struct dedup_session;

struct dedup_options {
    const char *url;
    const char *group;   /* the main group, in both lanes */
    int64_t connections; /* one for each of this host's workers */
    int64_t deadline_ms, grace_ms;
    bool without_claims; /* a dry run: every record is new, and no schema is needed */
};

enum dedup_claim {
    DEDUP_NEW,
    DEDUP_DUPLICATE, /* a copy has committed */
    DEDUP_BUSY,      /* a copy is in an open transaction, which may be this one: ask again later */
};

struct dedup_entry {
    /* From the caller. The position is the original's. */
    struct identity identity;
    const char *topic;
    int32_t partition;
    int64_t offset;

    enum dedup_claim claim; /* from dedup_begin */

    /* For a duplicate at the very position that was handled, dedup_begin gives what that call
     * emitted, which lasts until dedup_release: it may never have reached Kafka. For a new
     * record, the caller sets it before dedup_commit. */
    struct bytes emits;
};

/* Copies the options. Connections are made when they are first needed. */
struct dedup_table *dedup_table_open(const struct dedup_options *options);
/* Every session must have been released. */
void dedup_table_close(struct dedup_table *table);
/* Connects once, so that a wrong url or a missing schema can stop a start. */
enum postgres_status dedup_table_probe(struct dedup_table *table, struct error *error);

/* Lends a session. One must be free: each worker holds one at most, and has one in `connections`.
 */
struct dedup_session *dedup_acquire(struct dedup_table *table);
/* Rolls back a transaction that is still open, as when no record was new. */
void dedup_release(struct dedup_session *session);

/* Opens the transaction and claims the records, in one round trip. No failure is a record's fault,
 * so to a running lane each is OUTCOME_OUTAGE. Call it once for each acquire, or again after a
 * commit or rollback, which ends the emits that it gave before. */
enum postgres_status dedup_begin(struct dedup_session *session, struct dedup_entry *entries,
                                 size_t count, struct error *error);
/* For the handler, if any record is new. A COMMIT of the handler's own fails. */
PGconn *dedup_connection(struct dedup_session *session);

/* Commits every new record's row, with its emits. Returns OUTCOME_OK; OUTCOME_FAILED if the handler
 * spoiled the transaction or the server refused its writes; or OUTCOME_OUTAGE, after which it may
 * or may not have committed and is safe to run again. Errors quote no data. */
enum outcome dedup_commit(struct dedup_session *session, const struct dedup_entry *entries,
                          size_t count, struct error *error);
/* Returns OUTCOME_OUTAGE if the handler's statements met one (a lost connection, a full disk), so
 * that its verdict should not count. Otherwise OUTCOME_OK. */
enum outcome dedup_rollback(struct dedup_session *session, struct error *error);

/* Identifies the transaction that dedup_begin opened, so that a late cancel spares the next. */
uint64_t dedup_transaction_number(struct dedup_session *session);
/* From any thread, at any time before dedup_table_close; it does not block. Cancels the handler's
 * statements from now until its commit or rollback. Once those have begun, it does nothing. */
void dedup_cancel(struct dedup_session *session, uint64_t number);

#endif
