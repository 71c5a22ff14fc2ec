/* A benchmark is a Check suite of scenarios that print figures, so it has the whole end-to-end
 * harness, and a run that skips work fails instead of looking fast. tests/bench/core_bench.c is an
 * example. */
#ifndef WEIR_TESTS_BENCH_H
#define WEIR_TESTS_BENCH_H

#include "tests/support/bench/meter.h"
#include "tests/support/bench/rivals.h"
#include "tests/support/bench/rounds.h"
#include "tests/support/bench/workload.h"
#include "tests/support/e2e.h"

#endif
