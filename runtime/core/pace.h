/* Spaces calls evenly at a given rate. Idle time earns no burst. */
#ifndef WEIR_CORE_PACE_H
#define WEIR_CORE_PACE_H

#include <stdint.h>

struct pace {
    int64_t rate; /* calls a second; 0 is no limit */
    int64_t next_ns;
};

/* The earliest time for the next call. */
int64_t pace_next_ms(const struct pace *pace);
void pace_spend(struct pace *pace, int64_t now_ms);

#endif
