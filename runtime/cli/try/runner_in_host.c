/* Runs the handler through a real pool, and runs the default loop whenever it has to wait. */
#include <stdio.h>

#include "base/alloc.h"
#include "cli/try/runner.h"

struct host_runner {
    struct try_runner runner;
    struct config config; /* a shallow copy, with one worker that waits for no batch to fill */
    struct pool *pool;
    size_t running; /* jobs */
};

static void on_ended(void *context, void *owner, const struct call_end *end) {
    struct host_runner *self = context;
    struct try_result *result = owner;
    self->running--;
    result->outcome = end->outcome;
    snprintf(result->error, sizeof result->error, "%s", end->error != NULL ? end->error : "");
    emits_assign(&result->emits, end->emits);
}

/* A lane would wait for a problem to pass; someone at a terminal wants to hear of it. */
static int wait_until_idle(struct host_runner *self, struct error *error) {
    for (;;) {
        const char *problem = pool_problem(self->pool);
        if (problem != NULL || (problem = pool_suspects_problem(self->pool)) != NULL) {
            return error_set(error, "%s", problem);
        }
        if (self->running == 0 && pool_state(self->pool) != POOL_STARTING &&
            !pool_hooks_pending(self->pool)) {
            return 0;
        }
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    }
}

static int assign(struct try_runner *runner, const struct topic_partition *partition,
                  struct error *error) {
    struct host_runner *self = CONTAINER_OF(runner, struct host_runner, runner);
    pool_assign(self->pool, partition, 1);
    return wait_until_idle(self, error);
}

static int run(struct try_runner *runner, const struct try_job *jobs, size_t count,
               struct error *error) {
    struct host_runner *self = CONTAINER_OF(runner, struct host_runner, runner);
    self->running = count;
    for (size_t i = 0; i < count; i++) {
        pool_submit(self->pool, jobs[i].record, jobs[i].attempt, false, jobs[i].result);
    }
    pool_flush(self->pool);
    return wait_until_idle(self, error);
}

static void end(struct try_runner *runner, const struct topic_partition *partitions, size_t count) {
    struct host_runner *self = CONTAINER_OF(runner, struct host_runner, runner);
    if (self->running == 0) {
        pool_revoke(self->pool, partitions, count, false);
        pool_stop(self->pool, pool_close_ms(&self->config));
        while (pool_state(self->pool) != POOL_STOPPED) {
            ev_run(EV_DEFAULT, EVRUN_ONCE);
        }
    }
    pool_free(self->pool);
    free(self);
}

struct try_runner *try_runner_in_host(const struct config *config, bool dry_run,
                                      struct error *error) {
    struct host_runner *self = xmalloc(sizeof *self);
    *self = (struct host_runner){.runner = {assign, run, end}, .config = *config};
    self->config.lanes[LANE_MAIN].workers = 1;
    self->config.batch_wait_ms = 0; /* no other record is coming */
    self->pool = (dry_run ? pool_start_dry_run : pool_start)(EV_DEFAULT, &self->config, LANE_MAIN,
                                                             on_ended, self);
    if (wait_until_idle(self, error) != 0) {
        end(&self->runner, NULL, 0);
        return NULL;
    }
    return &self->runner;
}
