#include "core/rate_limit.h"

#include "base/util.h"

#define NS_PER_MS 1000000
#define NS_PER_SECOND 1000000000

/* Timers fire late. This much lateness is made up for, or the rate would fall short. */
#define CATCH_UP_MS 10

int64_t rate_limit_next_ms(const struct rate_limit *limit) {
    return limit->next_ns / NS_PER_MS;
}

void rate_limit_spend(struct rate_limit *limit, int64_t now_ms) {
    if (limit->rate > 0) {
        int64_t from_ns = MAX(limit->next_ns, (now_ms - CATCH_UP_MS) * NS_PER_MS);
        limit->next_ns = from_ns + NS_PER_SECOND / limit->rate;
    }
}
