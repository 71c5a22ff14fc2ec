#include "postgres/budget.h"

enum {
    HOSTS_AT_PEAK = 4,    /* one in service, two retired, and one from a reload */
    SUSPECTS_AT_PEAK = 2, /* hosts of one thread */
    FOR_PRUNING = 1,
    FOR_AUDITS = 1, /* for a moment, now and then */
};

static const int64_t for_positions[LANE_COUNT] = {[LANE_MAIN] = 3, [LANE_RETRY] = 2};

struct connection_budget connection_budget(const struct config *config) {
    struct connection_budget budget = {.steady = FOR_PRUNING, .peak = FOR_PRUNING + FOR_AUDITS};
    int lanes = config->retry.topic != NULL ? LANE_COUNT : 1;
    for (int lane = 0; lane < lanes; lane++) {
        int64_t per_host = MIN(config->postgres_connections, config->lanes[lane].workers);
        int64_t positions = config->commit_mode == COMMIT_POSTGRES ? for_positions[lane] : 0;
        budget.steady += per_host + positions;
        budget.peak += HOSTS_AT_PEAK * per_host + SUSPECTS_AT_PEAK + positions;
    }
    return budget;
}
