/* A Postgres dedup table on a private server, used as a host's worker would use it. */
#ifndef WEIR_TESTS_DEDUP_RIG_H
#define WEIR_TESTS_DEDUP_RIG_H

#include "postgres/dedup.h"
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

/* A handler's write, to a table with no unique index. */
#define EFFECT "INSERT INTO effects VALUES (1);"

extern struct dedup_table *dedup_table;
extern struct error dedup_error;

/* Starts the server and opens the dedup table. */
void use_dedup_table(void);
struct dedup_options dedup_defaults(void);
/* For a test that has started the server itself. */
void open_dedup_table(struct dedup_options with);

struct dedup_entry entry_for(uint32_t id, int64_t offset);
/* Acquires a session first. */
struct dedup_session *begin_session(struct dedup_entry *entries, size_t count);
bool run_sql(struct dedup_session *session, const char *statements);
/* Releases the session afterwards. */
enum outcome commit_session(struct dedup_session *session, struct dedup_entry *entries,
                            size_t count);

/* Claims the id, and lets it go again. */
enum dedup_claim claim_of_id(uint32_t id);
/* Runs the statements as a handler that then returns WEIR_OK whatever they did. */
enum outcome handle_with(uint32_t id, const char *statements);

int64_t effect_rows(void);
/* How many of the dedup table's connections meet this condition on pg_stat_activity. */
int64_t handler_backends(const char *condition);

#endif
