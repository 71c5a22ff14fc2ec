/* Runs contenders in turn, round after round, so that a slow spell of the machine hits them all. */
#ifndef WEIR_TESTS_BENCH_ROUNDS_H
#define WEIR_TESTS_BENCH_ROUNDS_H

#include <check.h>
#include <stdbool.h>

#include "tests/support/bench/meter.h"

struct contender {
    const char *name;
    struct sample (*run)(const void *argument);
    const void *argument;
    struct sample median, spread; /* set by compare */
};

/* Runs BENCH_ROUNDS rounds (5 unless set) and prints a table: each figure's median, and for the
 * first figure its spread and its share of the first contender's. */
void compare(const char *title, struct contender *contenders, size_t count);
/* The same with another default, for long runs that timers make alike. */
void compare_in(int rounds, const char *title, struct contender *contenders, size_t count);

/* Runs each setting once, and returns the leanest of those `within` that share of the fastest. */
struct contender sweep(const char *title, struct contender *settings, size_t count, double within);
/* Meanwhile a setting may fail, as when its heap is too small, and return zeros. */
bool is_sweeping(void);

/* `count` times BENCH_SCALE (1 unless set), and at least 1. */
int64_t scaled(int64_t count);

/* A scenario with an hour to run in. */
void add_benchmark(Suite *suite, const TTest *test);

#endif
