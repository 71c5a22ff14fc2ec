/* A sweep walks the age index once, from the oldest row to the cut-off, a batch at a time. It
 * remembers how far it has come, so that neither rows that must stay nor dead index entries are
 * read again by every batch. */
#include "postgres/janitor.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/errand.h"
#include "base/log.h"
#include "postgres/connection.h"

#define STATEMENT_MS 30000
#define BATCH_ROWS 1000
#define SHORTEST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 60000

#define QUOTED(number) #number
#define TEXT_OF(number) QUOTED(number)

/* $1 the group; $2 keep; $3 where the sweep has come to; $4 whether positions are in the database;
 * $5 and $6 the retry group and topic, or ''.
 *
 * A record at or above the main position will be read again after a restore or a crash, and one in
 * the retry topic may be until that lane has settled, so their rows stay. With a retry partition
 * that has not settled, the cut-off is null and nothing goes. */
// clang-format off
static const char prune_sql[] =
    "WITH horizon AS ("
    "  SELECT CASE WHEN $6 = '' THEN now()"
    "              WHEN count(*) > 0 AND count(*) = count(settled_at)"
    "              THEN least(now(), min(settled_at)) END"
    "         - $2::bigint * interval '1 millisecond' AS cutoff"
    "  FROM weir.positions WHERE group_name = $5 AND topic = $6),"
    " batch AS ("
    "  SELECT ctid, handled_at, topic, partition, record_offset FROM weir.handled"
    "  WHERE group_name = $1 AND handled_at > $3 AND handled_at < (SELECT cutoff FROM horizon)"
    "  ORDER BY handled_at FETCH FIRST " TEXT_OF(BATCH_ROWS) " ROWS WITH TIES),"
    " pruned AS ("
    "  DELETE FROM weir.handled WHERE ctid = ANY (ARRAY("
    "    SELECT ctid FROM batch WHERE NOT $4 OR record_offset < ("
    "      SELECT next_offset FROM weir.positions p"
    "      WHERE (p.group_name, p.topic, p.partition) = ($1, batch.topic, batch.partition))))"
    "  RETURNING 1)"
    " SELECT count(*), max(handled_at), (SELECT count(*) FROM pruned) FROM batch";
// clang-format on

/* Whatever the statistics say, the index is the way. And if this process freezes, the server ends
 * its session, and with it its turn. */
static const struct statement preparations[] = {
    {.sql = "SELECT set_config('default_transaction_isolation', 'read committed', false),"
            " set_config('idle_session_timeout', '30s', false),"
            " set_config('enable_seqscan', 'off', false),"
            " set_config('enable_bitmapscan', 'off', false),"
            " set_config('jit', 'off', false),"
            " set_config('DateStyle', 'ISO', false)"},
};

struct janitor {
    struct ev_loop *loop;
    ev_timer pause;
    struct errand errand;
    _Atomic bool is_stopped;

    char *url, *group, *retry_group, *retry_topic;
    char keep_ms[24];
    bool heeds_positions;
    double pause_s;

    /* The errand's, while it is out. */
    struct connection connection;
    int64_t pruned;
    bool has_failed;
    struct error error;
};

/* The lock lasts until the connection closes, and leaves each sweep to one instance. */
static bool take_turn(struct janitor *janitor) {
    const struct statement lock = {
        .sql = "SELECT pg_try_advisory_lock(2003134835, hashtext($1))::integer",
        .values = {janitor->group}};
    PGresult *result = NULL;
    janitor->has_failed =
        connection_ask(&janitor->connection, &lock, 1, &result, &janitor->error) != POSTGRES_OK;
    bool is_ours = !janitor->has_failed && result_number(result, 0, 0) == 1;
    PQclear(result);
    return is_ours;
}

/* Returns whether there may be more. */
static bool prune_batch(struct janitor *janitor, char *reached, size_t reached_size) {
    const struct statement prune = {.sql = prune_sql,
                                    .values = {janitor->group, janitor->keep_ms, reached,
                                               janitor->heeds_positions ? "t" : "f",
                                               janitor->retry_group, janitor->retry_topic}};
    PGresult *result = NULL;
    if (connection_run(&janitor->connection, &prune, 1, &result, &janitor->error) != POSTGRES_OK) {
        janitor->has_failed = true;
        return false;
    }
    bool was_full = result_number(result, 0, 0) >= BATCH_ROWS;
    snprintf(reached, reached_size, "%s", PQgetvalue(result, 0, 1));
    janitor->pruned += result_number(result, 0, 2);
    PQclear(result);
    return was_full;
}

static void sweep(void *context) {
    struct janitor *janitor = context;
    char reached[64] = "-infinity";
    janitor->pruned = 0;
    bool goes_on = take_turn(janitor);
    while (goes_on && !janitor->is_stopped) {
        goes_on = prune_batch(janitor, reached, sizeof reached);
    }
    connection_close(&janitor->connection);
}

static void janitor_free(struct janitor *janitor) {
    free(janitor->url);
    free(janitor->group);
    free(janitor->retry_group);
    free(janitor->retry_topic);
    free(janitor);
}

static void on_swept(void *context) {
    struct janitor *janitor = context;
    if (janitor->is_stopped) {
        janitor_free(janitor);
        return;
    }
    if (janitor->has_failed) {
        log_warn(NULL, "cannot prune old dedup rows, and will try again: %s", janitor->error.text);
    } else if (janitor->pruned > 0) {
        log_debug(NULL, "pruned %" PRId64 " dedup rows", janitor->pruned);
    }
    ev_timer_set(&janitor->pause, janitor->pause_s, 0);
    ev_timer_start(janitor->loop, &janitor->pause);
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)events;
    struct janitor *janitor = CONTAINER_OF(timer, struct janitor, pause);
    errand_start(&janitor->errand, loop, sweep, on_swept, janitor);
}

struct janitor *janitor_start(struct ev_loop *loop, const struct config *config) {
    if (config->dedup_store != STORE_POSTGRES) {
        return NULL;
    }
    struct janitor *janitor = xcalloc(1, sizeof *janitor);
    janitor->loop = loop;
    janitor->url = xstrdup(config->postgres_url);
    janitor->group = xstrdup(config->lanes[LANE_MAIN].group);
    janitor->heeds_positions = config->commit_mode == COMMIT_POSTGRES;
    bool heeds_retries = janitor->heeds_positions && config->retry.topic != NULL;
    janitor->retry_group = xstrdup(heeds_retries ? config->lanes[LANE_RETRY].group : "");
    janitor->retry_topic = xstrdup(heeds_retries ? config->retry.topic : "");
    snprintf(janitor->keep_ms, sizeof janitor->keep_ms, "%" PRId64, config->dedup_keep_ms);
    int64_t pause_ms = MAX(SHORTEST_PAUSE_MS, MIN(config->dedup_keep_ms / 10, LONGEST_PAUSE_MS));
    janitor->pause_s = (double)pause_ms / 1000;
    janitor->connection = (struct connection){.url = janitor->url,
                                              .purpose = "janitor",
                                              .needs_schema = true,
                                              .statement_ms = STATEMENT_MS,
                                              .idle_ms = STATEMENT_MS,
                                              .preparations = preparations,
                                              .preparation_count = COUNT_OF(preparations)};
    ev_timer_init(&janitor->pause, on_pause_over, 0, 0);
    ev_timer_start(loop, &janitor->pause);
    return janitor;
}

bool janitor_is_sweeping(const struct janitor *janitor) {
    return janitor->errand.is_out;
}

bool janitor_stop(struct janitor *janitor) {
    if (janitor == NULL) {
        return true;
    }
    ev_timer_stop(janitor->loop, &janitor->pause);
    if (janitor_is_sweeping(janitor)) {
        janitor->is_stopped = true;
        return false;
    }
    janitor_free(janitor);
    return true;
}
