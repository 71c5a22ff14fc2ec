#include "base/histogram.h"

#include "base/util.h"

const int64_t histogram_bounds_us[HISTOGRAM_BUCKETS] = {
    100,      250,      500,       1000,      2500,       5000,      10000,   25000,
    50000,    100000,   250000,    500000,    1000000,    2500000,   5000000, 10000000,
    30000000, 60000000, 300000000, 900000000, 3600000000, INT64_MAX,
};

void histogram_add(struct histogram *histogram, int64_t duration_us) {
    size_t bucket = 0;
    while (duration_us > histogram_bounds_us[bucket]) {
        bucket++;
    }
    histogram->counts[bucket]++;
    histogram->sum_us += (double)MAX(duration_us, 0);
}
