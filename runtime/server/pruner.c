/* A sweep notes which rows are old and what the group has yet to read. Those below the main lane's
 * positions go once the retry lane has finished all that its topic held then, which may be in the
 * same sweep or many later: only then can none of their records come again. */
#include "server/pruner.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "postgres/prune.h"
#include "server/unread_offsets.h"

#define SHORTEST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 60000

struct note {
    struct horizon *horizon; /* NULL if there is no note */
    struct cutoff cutoff;
    int64_t taken_ms;
    bool is_reported;
};

struct janitor {
    const struct config *config;
    struct ev_loop *loop;
    ev_timer pause;
    struct background background;
    _Atomic bool is_stopped;

    /* The errand's, while it is out. */
    struct note note;
    rd_kafka_topic_partition_list_t *other_topics; /* which have old rows and no position */
    int64_t pruned;
    bool has_failed;
    struct error error;
};

static void drop_note(struct janitor *janitor) {
    horizon_free(janitor->note.horizon);
    janitor->note = (struct note){0};
}

static bool has_waited_long(const struct janitor *janitor) {
    return clock_now_ms() - janitor->note.taken_ms >= janitor->config->dedup_keep_ms;
}

/* A backlog may hold a producer's copy of any old record, as after a long stop. It gets another
 * `keep` to be read and no more, or one stuck partition would keep the rows of all. */
static bool note_is_ripe(const struct janitor *janitor, const struct horizon *now) {
    const struct config *config = janitor->config;
    const struct horizon *then = janitor->note.horizon;
    return unread_is_finished(&then->retries, &now->retries, NULL) &&
           (strcmp(config->dedup_id, "position") == 0 || has_waited_long(janitor) ||
            unread_is_finished(&then->sources, &now->sources, &config->topics));
}

static void report_long_wait(struct janitor *janitor, const struct horizon *now) {
    struct note *note = &janitor->note;
    if (!note->is_reported && has_waited_long(janitor) &&
        !unread_is_finished(&note->horizon->retries, &now->retries, NULL)) {
        note->is_reported = true;
        log_warn(NULL,
                 "old dedup rows are kept, since %s has held an unfinished record for longer than "
                 "[dedup] keep; see that a retry lane runs, and what it waits for",
                 janitor->config->retry.topic);
    }
}

static int prune_if_ripe(struct janitor *janitor, const struct horizon *now) {
    struct note *note = &janitor->note;
    if (note->horizon == NULL) {
        return 0;
    }
    if (!note_is_ripe(janitor, now)) {
        report_long_wait(janitor, now);
        return 0;
    }
    rd_kafka_topic_partition_list_t *starts =
        unread_lowest_starts(&note->horizon->sources, &now->sources);
    struct prune prune = {.url = janitor->config->postgres_url,
                          .group = janitor->config->lanes[LANE_MAIN].group,
                          .cutoff = note->cutoff,
                          .starts = starts,
                          .is_stopped = &janitor->is_stopped,
                          .unknown_topics = rd_kafka_topic_partition_list_new(0)};
    int result = prune_rows(&prune, &janitor->error);
    janitor->pruned += prune.deleted;
    rd_kafka_topic_partition_list_destroy(janitor->other_topics);
    janitor->other_topics = prune.unknown_topics;
    rd_kafka_topic_partition_list_destroy(starts);
    drop_note(janitor);
    return result;
}

static int note_and_prune(struct janitor *janitor) {
    const struct config *config = janitor->config;
    struct note fresh = {.taken_ms = clock_now_ms()};
    if (prune_find_cutoff(config->postgres_url, config->lanes[LANE_MAIN].group,
                          config->dedup_keep_ms, &fresh.cutoff, &janitor->error) != 0) {
        return -1;
    }
    if (!fresh.cutoff.has_rows) {
        drop_note(janitor);
        return 0;
    }
    fresh.horizon = horizon_read(config, janitor->other_topics, &janitor->error);
    if (fresh.horizon == NULL) {
        return -1;
    }
    int result = prune_if_ripe(janitor, fresh.horizon);
    if (result != 0 || janitor->note.horizon != NULL) {
        horizon_free(fresh.horizon);
        return result;
    }
    janitor->note = fresh;
    return prune_if_ripe(janitor, fresh.horizon);
}

static void sweep(void *context) {
    struct janitor *janitor = context;
    janitor->pruned = 0;
    janitor->has_failed = note_and_prune(janitor) != 0;
}

static void janitor_free(struct janitor *janitor) {
    drop_note(janitor);
    rd_kafka_topic_partition_list_destroy(janitor->other_topics);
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
    int64_t pause_ms =
        MAX(SHORTEST_PAUSE_MS, MIN(janitor->config->dedup_keep_ms / 10, LONGEST_PAUSE_MS));
    ev_timer_set(&janitor->pause, (double)pause_ms / 1000, 0);
    ev_timer_start(janitor->loop, &janitor->pause);
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)events;
    struct janitor *janitor = CONTAINER_OF(timer, struct janitor, pause);
    background_start(&janitor->background, loop, sweep, on_swept, janitor);
}

struct janitor *janitor_start(struct ev_loop *loop, const struct config *config) {
    if (config->dedup_store != STORE_POSTGRES) {
        return NULL;
    }
    struct janitor *janitor = xcalloc(1, sizeof *janitor);
    janitor->config = config;
    janitor->loop = loop;
    janitor->other_topics = rd_kafka_topic_partition_list_new(0);
    ev_timer_init(&janitor->pause, on_pause_over, 0, 0);
    ev_timer_start(loop, &janitor->pause);
    return janitor;
}

bool janitor_is_sweeping(const struct janitor *janitor) {
    return janitor->background.is_busy;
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
