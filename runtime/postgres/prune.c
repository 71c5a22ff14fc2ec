/* Pruning walks the age index once, from the oldest row to the cut-off, a batch at a time. It
 * remembers how far it has come, so that neither rows that must stay nor dead index entries are
 * read again by every batch. */
#include "postgres/prune.h"

#include <inttypes.h>
#include <stdio.h>

#include "postgres/array.h"

#define STATEMENT_MS 30000
#define BATCH_ROWS 1000

#define QUOTED(number) #number
#define TEXT_OF(number) QUOTED(number)

/* $1 the group; $2 the cut-off; $3 how far it has come; then the starts. There is a result for each
 * topic that they lack, and at least one. */
// clang-format off
static const char prune_sql[] =
    "WITH starts AS ("
    "  SELECT * FROM unnest($4::text[], $5::integer[], $6::bigint[])"
    "  AS starts (topic, partition, start)),"
    " old AS ("
    "  SELECT ctid AS place, handled_at, topic, partition, record_offset FROM weir.handled"
    "  WHERE group_name = $1 AND handled_at > $3 AND handled_at < $2"
    "  ORDER BY handled_at FETCH FIRST " TEXT_OF(BATCH_ROWS) " ROWS WITH TIES),"
    " batch AS ("
    "  SELECT old.*, coalesce(own.start, other.start) AS start"
    "  FROM old LEFT JOIN starts own USING (topic, partition)"
    "       LEFT JOIN starts other ON other.topic = old.topic AND other.partition = -1),"
    " pruned AS ("
    "  DELETE FROM weir.handled"
    "  WHERE ctid = ANY (ARRAY(SELECT place FROM batch WHERE record_offset < start))"
    "  RETURNING 1)"
    " SELECT * FROM (SELECT count(*), max(handled_at), (SELECT count(*) FROM pruned) FROM batch) sums"
    "  LEFT JOIN (SELECT DISTINCT topic FROM batch WHERE start IS NULL) unknown ON true";
// clang-format on

enum column {
    COLUMN_READ,
    COLUMN_REACHED,
    COLUMN_DELETED,
    COLUMN_UNKNOWN_TOPIC,
};

/* The planner must use the age index, whatever its statistics say. If this process freezes, the
 * server ends its session, which releases the advisory lock for another instance. */
static const struct statement preparations[] = {
    {.sql = "SELECT set_config('default_transaction_isolation', 'read committed', false),"
            " set_config('idle_session_timeout', '30s', false),"
            " set_config('enable_seqscan', 'off', false),"
            " set_config('enable_bitmapscan', 'off', false),"
            " set_config('jit', 'off', false),"
            " set_config('DateStyle', 'ISO', false)"},
};

static struct connection connection_to(const char *url) {
    return (struct connection){.url = url,
                               .purpose = "janitor",
                               .needs_schema = true,
                               .commits = true,
                               .statement_ms = STATEMENT_MS,
                               .idle_ms = STATEMENT_MS,
                               .preparations = preparations,
                               .preparation_count = COUNT_OF(preparations)};
}

int prune_find_cutoff(const char *url, const char *group, int64_t keep_ms, struct cutoff *cutoff,
                      struct error *error) {
    char keep[24];
    snprintf(keep, sizeof keep, "%" PRId64, keep_ms);
    const struct statement question = {
        .sql = "SELECT cutoff, (SELECT min(handled_at) FROM weir.handled"
               "                WHERE group_name = $1 AND handled_at IS NOT NULL) < cutoff"
               " FROM (SELECT now() - $2::bigint * interval '1 millisecond') given (cutoff)",
        .values = {group, keep}};
    struct connection connection = connection_to(url);
    PGresult *result = NULL;
    bool answered = connection_ask(&connection, &question, 1, &result, error) == POSTGRES_OK;
    if (answered) {
        snprintf(cutoff->text, sizeof cutoff->text, "%s", PQgetvalue(result, 0, 0));
        cutoff->has_rows = *PQgetvalue(result, 0, 1) == 't';
    }
    PQclear(result);
    connection_close(&connection);
    return answered ? 0 : -1;
}

static void note_unknown_topics(struct prune *prune, const PGresult *result) {
    for (int row = 0; row < PQntuples(result); row++) {
        const char *topic = PQgetvalue(result, row, COLUMN_UNKNOWN_TOPIC);
        if (*topic != '\0' && !strings_have(&prune->unknown_topics, topic)) {
            strings_add(&prune->unknown_topics, topic);
        }
    }
}

static int prune_batches(struct prune *prune, struct connection *connection, struct error *error) {
    struct array columns[] = {
        {.type = ELEMENT_TEXT}, {.type = ELEMENT_INTEGER}, {.type = ELEMENT_BIGINT}};
    for (size_t i = 0; i < prune->start_count; i++) {
        array_add_text(&columns[0], prune->starts[i].topic);
        array_add_number(&columns[1], prune->starts[i].partition);
        array_add_number(&columns[2], prune->starts[i].offset);
    }
    char reached[sizeof prune->cutoff.text] = "-infinity";
    struct statement batch = {.sql = prune_sql,
                              .values = {prune->group, prune->cutoff.text, reached}};
    arrays_bind(columns, COUNT_OF(columns), &batch);

    bool has_failed = false;
    for (bool was_full = true; was_full && !has_failed && !*prune->is_stopped;) {
        PGresult *result = NULL;
        has_failed = connection_run(connection, &batch, 1, &result, error) != POSTGRES_OK;
        if (!has_failed) {
            was_full = result_number(result, 0, COLUMN_READ) >= BATCH_ROWS;
            snprintf(reached, sizeof reached, "%s", PQgetvalue(result, 0, COLUMN_REACHED));
            prune->deleted += result_number(result, 0, COLUMN_DELETED);
            note_unknown_topics(prune, result);
        }
        PQclear(result);
    }
    arrays_free(columns, COUNT_OF(columns));
    return has_failed ? -1 : 0;
}

int prune_rows(struct prune *prune, struct error *error) {
    /* The lock lasts until the connection closes. */
    const struct statement lock = {
        .sql = "SELECT pg_try_advisory_lock(2003134835, hashtext($1))::integer",
        .values = {prune->group}};
    struct connection connection = connection_to(prune->url);
    PGresult *locked = NULL;
    int result = connection_ask(&connection, &lock, 1, &locked, error) == POSTGRES_OK ? 0 : -1;
    if (result == 0 && result_number(locked, 0, 0) == 1) {
        result = prune_batches(prune, &connection, error);
    }
    PQclear(locked);
    connection_close(&connection);
    return result;
}
