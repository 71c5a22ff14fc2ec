/* Measures a process and its descendants from outside. */
#ifndef WEIR_TESTS_BENCH_METER_H
#define WEIR_TESTS_BENCH_METER_H

#include <stdint.h>
#include <sys/types.h>

/* A figure of 0 was not measured. */
struct sample {
    double rate;       /* records a second */
    double cpu_us;     /* for each record, user and system time together */
    double peak_bytes; /* the highest sum of the processes' proportional set sizes */
    double p50_ms, p99_ms, handled_share;
    double pause_ms;
    double core_share;
    double peak_threads;
    double requests_each; /* how often the app got each record, on average */
    double most_open;     /* requests at the app */
    double ramp_s;        /* until nearly all of `workers` were open */
};

/* Asks `progress` until it reaches `records`. Rate and CPU count from the first progress seen, so
 * they leave out start-up and joining the group. Fails if progress stops for a minute. */
struct sample measure(pid_t pid, int64_t records, int64_t (*progress)(void *), void *context);
/* The same, but a process that ends or stands still gives zeros instead of failing the benchmark.
 */
struct sample measure_unless_stalled(pid_t pid, int64_t records, int64_t (*progress)(void *),
                                     void *context);

void measure_threads_too(void);

/* These cover the process and its descendants, as they are now. */
int64_t memory_of(pid_t pid);
double cpu_seconds_of(pid_t pid);

/* On the monotonic clock. */
double seconds_now(void);

#endif
