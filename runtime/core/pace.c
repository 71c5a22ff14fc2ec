#include "core/pace.h"

#include "base/util.h"

#define NS_PER_MS 1000000
#define NS_PER_SECOND 1000000000

/* Timers fire late. This much lateness is made up for, or the rate would fall short. */
#define CATCH_UP_MS 10

int64_t pace_next_ms(const struct pace *pace) {
    return pace->next_ns / NS_PER_MS;
}

void pace_spend(struct pace *pace, int64_t now_ms) {
    if (pace->rate > 0) {
        int64_t from_ns = MAX(pace->next_ns, (now_ms - CATCH_UP_MS) * NS_PER_MS);
        pace->next_ns = from_ns + NS_PER_SECOND / pace->rate;
    }
}
