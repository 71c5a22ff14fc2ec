/* Each pass takes a plan: which rows are old, and what the group has yet to read. The old rows
 * below the main lane's positions are deleted once the retry lane has finished all that its topic
 * held when the plan was taken, since only then can none of their records come again. That may be
 * in the same pass or many later. */
#include "server/pruner.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/unread_offsets.h"

#define SHORTEST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 60000

struct prune_plan {
    struct unread_offsets *unread; /* NULL if there is no plan */
    struct cutoff cutoff;
    int64_t taken_ms;
    bool is_reported; /* the warning about its long wait was logged */
};

struct janitor {
    const struct config *config;
    struct ev_loop *loop;
    ev_timer pause;
    struct background background;
    _Atomic bool is_stopped;

    /* Owned by the background job while it runs. */
    struct prune_plan plan;
    struct strings other_topics; /* which have old rows and no position */
    int64_t pruned;
    bool has_failed;
    struct error error;
};

static void drop_plan(struct janitor *janitor) {
    unread_offsets_free(janitor->plan.unread);
    janitor->plan = (struct prune_plan){0};
}

static bool has_waited_long(const struct janitor *janitor) {
    return clock_now_ms() - janitor->plan.taken_ms >= janitor->config->dedup_keep_ms;
}

/* A backlog, as after a long stop, may hold a producer's copy of any old record. Pruning waits for
 * the backlog to be read, but for one more `keep` at most, or one stuck partition would keep the
 * rows of all. */
static bool plan_is_due(const struct janitor *janitor, const struct unread_offsets *now) {
    const struct config *config = janitor->config;
    const struct unread_offsets *then = janitor->plan.unread;
    return unread_is_finished(&then->retries, &now->retries, NULL) &&
           (strcmp(config->dedup_id, "position") == 0 || has_waited_long(janitor) ||
            unread_is_finished(&then->sources, &now->sources, &config->topics));
}

static void report_long_wait(struct janitor *janitor, const struct unread_offsets *now) {
    struct prune_plan *plan = &janitor->plan;
    if (!plan->is_reported && has_waited_long(janitor) &&
        !unread_is_finished(&plan->unread->retries, &now->retries, NULL)) {
        plan->is_reported = true;
        log_warn(NULL,
                 "old dedup rows are kept, since %s has held an unfinished record for longer than "
                 "[dedup] keep; see that a retry lane runs, and what it waits for",
                 janitor->config->retry.topic);
    }
}

static int prune_if_due(struct janitor *janitor, const struct unread_offsets *now) {
    struct prune_plan *plan = &janitor->plan;
    if (plan->unread == NULL) {
        return 0;
    }
    if (!plan_is_due(janitor, now)) {
        report_long_wait(janitor, now);
        return 0;
    }
    size_t count = 0;
    struct prune_start *starts =
        unread_lowest_starts(&plan->unread->sources, &now->sources, &count);
    struct prune prune = {.url = janitor->config->postgres_url,
                          .group = janitor->config->lanes[LANE_MAIN].group,
                          .cutoff = plan->cutoff,
                          .starts = starts,
                          .start_count = count,
                          .is_stopped = &janitor->is_stopped};
    int result = prune_rows(&prune, &janitor->error);
    janitor->pruned += prune.deleted;
    strings_clear(&janitor->other_topics);
    janitor->other_topics = prune.unknown_topics;
    free(starts);
    drop_plan(janitor);
    return result;
}

static int plan_and_prune(struct janitor *janitor) {
    const struct config *config = janitor->config;
    struct prune_plan fresh = {.taken_ms = clock_now_ms()};
    if (prune_find_cutoff(config->postgres_url, config->lanes[LANE_MAIN].group,
                          config->dedup_keep_ms, &fresh.cutoff, &janitor->error) != 0) {
        return -1;
    }
    if (!fresh.cutoff.has_rows) {
        drop_plan(janitor);
        return 0;
    }
    fresh.unread = unread_offsets_read(config, &janitor->other_topics, &janitor->error);
    if (fresh.unread == NULL) {
        return -1;
    }
    int result = prune_if_due(janitor, fresh.unread);
    if (result != 0 || janitor->plan.unread != NULL) {
        unread_offsets_free(fresh.unread);
        return result;
    }
    janitor->plan = fresh;
    return prune_if_due(janitor, fresh.unread);
}

static void run_pass(void *context) {
    struct janitor *janitor = context;
    janitor->pruned = 0;
    janitor->has_failed = plan_and_prune(janitor) != 0;
}

static void janitor_free(struct janitor *janitor) {
    drop_plan(janitor);
    strings_clear(&janitor->other_topics);
    free(janitor);
}

static void on_pass_done(void *context) {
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
    background_start(&janitor->background, loop, run_pass, on_pass_done, janitor);
}

struct janitor *janitor_start(struct ev_loop *loop, const struct config *config) {
    if (config->dedup_store != STORE_POSTGRES) {
        return NULL;
    }
    struct janitor *janitor = xcalloc(1, sizeof *janitor);
    janitor->config = config;
    janitor->loop = loop;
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
