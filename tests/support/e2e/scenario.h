/* A scenario is one test with names and a folder of its own. Whatever the harness returns lasts
 * until the test ends, and whatever goes wrong inside it fails the test, so a test frees nothing
 * and checks no status. Processes are killed at the end, and after a failure their logs are shown
 * and copied to BUILD_DIR/failed. */
#ifndef WEIR_TESTS_E2E_SCENARIO_H
#define WEIR_TESTS_E2E_SCENARIO_H

#include <check.h>
#include <stdbool.h>

#include "base/util.h"

/* The names are unique to the test. No topic exists until the test or weir creates it. */
extern struct scenario {
    const char *folder;
    const char *bootstrap; /* NULL without a broker */
    const char *topic, *retry_topic, *dlq_topic;
    const char *group, *retry_group;
} the;

/* Sets the.group, and the names that follow from it. */
void name_group(const char *group);

/* Adds a test as a case of the same name, for CK_RUN_CASE. Tags, separated by spaces: "slow" runs
 * only in `make test-all`, which also runs "sanitize" against the sanitized weir. */
void add_scenario(Suite *suite, const TTest *test, const char *tags);
/* The same, run `count` times with Check's `_i` counting from 0. */
TCase *add_scenario_loop(Suite *suite, const TTest *test, const char *tags, int count);

/* Returns `available`. If that is false the test counts as skipped, and must return at once. */
bool test_needs(bool available, const char *what);

/* The text that printf would print. */
const char *formatted(const char *format, ...) PRINTF_LIKE(1);
/* Frees `memory` when the test ends, and returns it. */
void *keep(void *memory);
/* Calls `function` when the test ends well, last registered first. */
void when_done(void (*function)(void));

const char *in_folder(const char *name);
/* The file from byte `start` on, or "" if it is missing. The caller frees it. */
char *file_contents(const char *path, size_t start);

/* Flags are files in the folder, which scripts such as `fail-while=NAME` watch. */
void raise_flag(const char *name);
void lower_flag(const char *name);

#endif
