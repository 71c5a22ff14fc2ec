#include "core/backoff.h"

#include <stdlib.h>

#include "base/util.h"

static int64_t plain_wait_ms(const struct backoff *backoff, int32_t attempts) {
    return attempts > 0 ? backoff->waits_ms[MIN((size_t)attempts, backoff->count) - 1] : 0;
}

int64_t backoff_wait_ms(struct backoff *backoff, int32_t attempts) {
    int64_t wait_ms = plain_wait_ms(backoff, attempts);
    return wait_ms + wait_ms * (rand_r(&backoff->seed) % 1001) / 10000;
}

int64_t backoff_bound_ms(const struct backoff *backoff, int32_t attempts, int64_t wait_ms) {
    int64_t longest_ms = plain_wait_ms(backoff, attempts) * 11 / 10;
    return MAX(0, MIN(wait_ms, longest_ms));
}
