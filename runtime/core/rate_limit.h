/* Spaces calls evenly at a given rate. Idle time earns no burst. */
#ifndef WEIR_CORE_RATE_LIMIT_H
#define WEIR_CORE_RATE_LIMIT_H

#include <stdint.h>

struct rate_limit {
    int64_t rate; /* calls a second; 0 is no limit */
    int64_t next_ns;
};

/* The earliest time for the next call. */
int64_t rate_limit_next_ms(const struct rate_limit *limit);
void rate_limit_spend(struct rate_limit *limit, int64_t now_ms);

#endif
