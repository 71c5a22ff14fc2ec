/* A key does not tell where its record lies, only that the record existed when the key was stored.
 * So the keys before a cut-off wait until the main lane has finished all that its topics held at
 * that time, and then until the retry lane has finished all that its topic held at this later one.
 * That may be in the same pass or many later. */
#include "server/key_sweep.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "core/identity.h"

void key_sweep_clear(struct key_sweep *sweep) {
    if (sweep->at_catch_up != sweep->at_cutoff) {
        unread_offsets_free(sweep->at_catch_up);
    }
    unread_offsets_free(sweep->at_cutoff);
    *sweep = (struct key_sweep){0};
}

/* Takes `now`. Returns the lane that the keys wait for, or NULL if they may go. */
static const char *advance(struct key_sweep *sweep, struct unread_offsets *now) {
    if (sweep->at_cutoff == NULL) {
        sweep->at_cutoff = now;
    }
    const char *lane = "main";
    if (unread_is_finished(&sweep->at_cutoff->sources, &now->sources, NULL)) {
        if (sweep->at_catch_up == NULL) {
            sweep->at_catch_up = now;
        }
        bool is_finished = unread_is_finished(&sweep->at_catch_up->retries, &now->retries, NULL);
        lane = is_finished ? NULL : "retry";
    } else if (sweep->at_catch_up != NULL) {
        key_sweep_clear(sweep); /* the group was rewound, and may forward those records again */
    }
    if (now != sweep->at_cutoff && now != sweep->at_catch_up) {
        unread_offsets_free(now);
    }
    return lane;
}

static void report_long_wait(struct key_sweep *sweep, int64_t keep_ms, const char *lane) {
    if (sweep->at_cutoff != NULL && sweep->reported_lane != lane &&
        clock_now_ms() - sweep->begun_ms >= keep_ms) {
        sweep->reported_lane = lane;
        log_warn(NULL,
                 "old keys of weir.first_time are kept, since the %s lane has left a record "
                 "unfinished for longer than [dedup] keep; see that it runs, and what it waits for",
                 lane);
    }
}

static int sweep_once(struct key_sweep *sweep, const struct config *config,
                      const _Atomic bool *is_stopped, int64_t *deleted, struct error *error) {
    char prefix[IDEMPOTENCY_PREFIX_SIZE];
    idempotency_prefix(config->lanes[LANE_MAIN].group, prefix);
    if (sweep->at_cutoff == NULL) {
        /* A user whose grants are older than the table has a plugin, and no use for the keys. */
        bool may_be_denied = !config_has_http_handler(config);
        if (prune_find_key_cutoff(config->postgres_url, prefix, config->dedup_keep_ms,
                                  may_be_denied, &sweep->cutoff, error) != 0) {
            return -1;
        }
        if (!sweep->cutoff.has_rows) {
            return 0;
        }
        sweep->begun_ms = clock_now_ms();
    }
    struct unread_offsets *now = unread_offsets_read_subscribed(config, error);
    if (now == NULL) {
        return -1;
    }
    const char *awaited = advance(sweep, now);
    if (awaited != NULL) {
        report_long_wait(sweep, config->dedup_keep_ms, awaited);
        return 0;
    }
    int result =
        prune_keys(config->postgres_url, prefix, &sweep->cutoff, is_stopped, deleted, error);
    key_sweep_clear(sweep);
    return result;
}

void key_sweep_pass(struct key_sweep *sweep, const struct config *config,
                    const _Atomic bool *is_stopped) {
    struct error error;
    int64_t deleted = 0;
    if (sweep_once(sweep, config, is_stopped, &deleted, &error) != 0) {
        log_warn(NULL, "cannot prune old keys of weir.first_time, and will try again: %s",
                 error.text);
    } else if (deleted > 0) {
        log_debug(NULL, "pruned %" PRId64 " keys of weir.first_time", deleted);
    }
}
