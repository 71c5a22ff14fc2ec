/* An HTTP app that takes a fixed time for each request, and counts the records of fill_topic in the
 * bodies. It is one thread of the benchmark's process, so 10,000 connections cost it little. */
#ifndef WEIR_TESTS_BENCH_TIMED_APP_H
#define WEIR_TESTS_BENCH_TIMED_APP_H

#include <stdint.h>

struct timed_app_options {
    int call_ms;
    int workers; /* further requests wait for their turn; 0 for no limit */
    int64_t records;
    int crowd; /* the number of open requests that `crowded_after_s` waits for */
};

struct timed_app_report {
    int64_t distinct, arrivals; /* of records */
    const double *arrived_s;    /* for each distinct record, in the order of arrival */
    double last_reply_s;
    double crowded_after_s; /* since the first request; infinite if never */
    int most_open;
};

/* Returns the URL. */
const char *timed_app_start(struct timed_app_options options);
struct timed_app_report timed_app_stop(void);

#endif
