/* Durations, counted in fixed buckets from 100 microseconds to an hour. */
#ifndef WEIR_BASE_HISTOGRAM_H
#define WEIR_BASE_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_BUCKETS 22

/* Each bucket's inclusive upper bound. The last is INT64_MAX. */
extern const int64_t histogram_bounds_us[HISTOGRAM_BUCKETS];

struct histogram {
    int64_t counts[HISTOGRAM_BUCKETS]; /* not cumulative */
    double sum_us;
};

/* A negative duration counts as zero. */
void histogram_add(struct histogram *histogram, int64_t duration_us);

#endif
