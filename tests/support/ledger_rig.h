/* A Postgres ledger on a private server, used as a host's worker would use it. */
#ifndef WEIR_TESTS_LEDGER_RIG_H
#define WEIR_TESTS_LEDGER_RIG_H

#include "postgres/ledger.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

/* A handler's write, to a table with no unique index. */
#define EFFECT "INSERT INTO effects VALUES (1);"

extern struct ledger *ledger;
extern struct error ledger_error;

/* Starts the server and opens the ledger. */
void use_ledger(void);
struct ledger_options ledger_defaults(void);
/* For a test that has started the server itself. */
void open_ledger(struct ledger_options with);

struct ledger_entry entry_for(uint32_t id, int64_t offset);
/* Acquires a session first. */
struct ledger_session *begin_on_ledger(struct ledger_entry *entries, size_t count);
bool run_sql(struct ledger_session *session, const char *statements);
/* Releases the session afterwards. */
enum outcome commit_on_ledger(struct ledger_session *session, struct ledger_entry *entries,
                              size_t count);

/* Claims the id, and lets it go again. */
enum ledger_claim claim_of_id(uint32_t id);
/* Runs the statements as a handler that then returns WEIR_OK whatever they did. */
enum outcome handle_with(uint32_t id, const char *statements);

int64_t effect_rows(void);
/* How many of the ledger's connections meet this condition on pg_stat_activity. */
int64_t ledger_backends(const char *condition);

#endif
