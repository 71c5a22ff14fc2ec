/* Puts the system's limits on processes that a test starts, and on no others. */
#ifndef WEIR_TESTS_LIMITED_H
#define WEIR_TESTS_LIMITED_H

#include <sys/types.h>

/* Limits this test's own process, and what it starts from now on. */
void limit_self(int resource, long long value);
/* Makes this test's process count its tasks by itself, so that RLIMIT_NPROC applies to it, even for
 * root, and other processes of the user take nothing from it. It must have a single thread. */
void count_tasks_apart(void);

#endif
