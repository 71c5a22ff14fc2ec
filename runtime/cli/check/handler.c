/* Opens and closes the handler exactly as the main lane would, and gives it no record. */
#include "base/invariant.h"
#include "cli/check/check.h"
#include "pool/limits.h"
#include "pool/pool.h"

static void no_job_ends(void *context, void *owner, const struct call_end *end) {
    (void)context;
    (void)owner;
    (void)end;
    INVARIANT(false);
}

void check_handler(struct check *check) {
    const struct config *config = check->config;
    const bool lanes[LANE_COUNT] = {[LANE_MAIN] = true, [LANE_RETRY] = config->retry.topic != NULL};
    struct error error;
    if (limits_check_instance(config, lanes, &error) != 0) {
        check_report(check, FINDING_ERROR, "%s", error.text);
        return;
    }
    struct ev_loop *loop = ev_default_loop(0);
    struct pool *pool = pool_start(loop, config, LANE_MAIN, no_job_ends, NULL);
    while (pool_state(pool) == POOL_STARTING && pool_problem(pool) == NULL) {
        ev_run(loop, EVRUN_ONCE);
    }
    if (pool_state(pool) == POOL_READY) {
        check_report(check, FINDING_OK, "the handler %s loads and opens", config->plugin);
        pool_stop(pool, pool_close_ms(config));
        while (pool_state(pool) != POOL_STOPPED) {
            ev_run(loop, EVRUN_ONCE);
        }
    } else {
        check_report(check, FINDING_ERROR, "%s", pool_problem(pool));
    }
    pool_free(pool);
}
