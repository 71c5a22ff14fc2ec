/* How long a failed record waits for its next attempt. */
#ifndef WEIR_CORE_BACKOFF_H
#define WEIR_CORE_BACKOFF_H

#include <stddef.h>
#include <stdint.h>

struct backoff {
    const int64_t *waits_ms; /* before attempts 2, 3, ...; the last one repeats */
    size_t count;
    unsigned seed; /* of the jitter */
};

/* The wait after that many attempts, with up to 10% of jitter added. */
int64_t backoff_wait_ms(struct backoff *backoff, int32_t attempts);
/* Bounds a wait that came from outside, where clocks and headers can be wrong. */
int64_t backoff_bound_ms(const struct backoff *backoff, int32_t attempts, int64_t wait_ms);

#endif
