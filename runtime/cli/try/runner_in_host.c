/* A trial through a real pool, which turns the default loop whenever it has to wait. */
#include <stdio.h>

#include "base/alloc.h"
#include "cli/try/runner.h"

struct host_trial {
    struct trial trial;
    struct config config; /* a shallow copy, with one worker */
    struct pool *pool;
    bool running;
};

static struct host_trial *host_trial_of(struct trial *trial) {
    return CONTAINER_OF(trial, struct host_trial, trial);
}

static void on_ended(void *context, void *owner, const struct call_end *end) {
    struct host_trial *self = context;
    struct trial_result *result = owner;
    self->running = false;
    result->outcome = end->outcome;
    snprintf(result->error, sizeof result->error, "%s", end->error != NULL ? end->error : "");
    emits_assign(&result->emits, end->emits);
}

/* A lane would wait for a problem to pass; someone at a terminal wants to hear of it. */
static int wait_until_idle(struct host_trial *self, struct error *error) {
    for (;;) {
        const char *problem = pool_problem(self->pool);
        if (problem != NULL || (problem = pool_suspects_problem(self->pool)) != NULL) {
            return error_set(error, "%s", problem);
        }
        if (!self->running && pool_state(self->pool) != POOL_STARTING &&
            !pool_hooks_pending(self->pool)) {
            return 0;
        }
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    }
}

static int assign(struct trial *trial, const struct topic_partition *partition,
                  struct error *error) {
    struct host_trial *self = host_trial_of(trial);
    pool_assign(self->pool, partition, 1);
    return wait_until_idle(self, error);
}

static int run(struct trial *trial, const struct record *record, int32_t attempt,
               struct trial_result *result, struct error *error) {
    struct host_trial *self = host_trial_of(trial);
    self->running = true;
    pool_submit(self->pool, record, attempt, false, result);
    pool_flush(self->pool);
    return wait_until_idle(self, error);
}

static void end(struct trial *trial, const struct topic_partition *partitions, size_t count) {
    struct host_trial *self = host_trial_of(trial);
    if (!self->running) {
        pool_revoke(self->pool, partitions, count, false);
        pool_stop(self->pool, pool_close_ms(&self->config));
        while (pool_state(self->pool) != POOL_STOPPED) {
            ev_run(EV_DEFAULT, EVRUN_ONCE);
        }
    }
    pool_free(self->pool);
    free(self);
}

struct trial *trial_in_host(const struct config *config, bool rehearsal, struct error *error) {
    struct host_trial *self = xmalloc(sizeof *self);
    *self = (struct host_trial){.trial = {assign, run, end}, .config = *config};
    self->config.lanes[LANE_MAIN].workers = 1;
    self->pool = (rehearsal ? pool_start_dry_run : pool_start)(EV_DEFAULT, &self->config, LANE_MAIN,
                                                               on_ended, self);
    if (wait_until_idle(self, error) != 0) {
        end(&self->trial, NULL, 0);
        return NULL;
    }
    return &self->trial;
}
