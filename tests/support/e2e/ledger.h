/* What the scripted plugin saw, in every instance of the test. Each function first reads what has
 * been added since the last, so pointers from an earlier one go stale. */
#ifndef WEIR_TESTS_E2E_LEDGER_H
#define WEIR_TESTS_E2E_LEDGER_H

#include <sys/types.h>
#include <weir.h>

struct logged_call {
    pid_t instance, host; /* weir's process, and the one that ran the call */
    char topic[128];
    int partition;
    int64_t offset;
    int attempt;
    int64_t timestamp_ms;
    char key[64];    /* "(null)", "(empty)", or the key with ? for what is not printable */
    char label[32];  /* from the script's `as=LABEL`, or "-" */
    uint64_t digest; /* of the key, value and headers */
    /* On the monotonic clock. Until the call returns, ended_us is NEVER and the verdict 0. */
    int64_t started_us, ended_us;
    weir_verdict verdict;
    int cancel_reason;
};

struct logged_calls {
    const struct logged_call *items;
    size_t count;
};

/* One partition in one run of a hook. */
struct logged_hook {
    char name[16]; /* assigned, revoked or lost */
    pid_t instance, host;
    char topic[128];
    int partition;
    int64_t time_us;
};

/* All in the order in which they started. */
struct logged_calls all_calls(void);
/* The calls on one record of the.topic. This one is a copy, and lasts. */
struct logged_calls calls_on(int partition, int64_t offset);

/* Calls that have started, and those among them that ended with this verdict. */
int count_calls(void);
int count_verdicts(weir_verdict verdict);
/* Different records with at least one success. */
int count_succeeded(void);
bool has_succeeded(int partition, int64_t offset);
/* Partitions that the hook was told of. An instance of 0 means any. */
int count_hooks(pid_t instance, const char *name);

/* Fails if a record started before an earlier one of its key had succeeded, been rejected or
 * reached the last of `attempts`. Repeats of old records are allowed, as the guarantee says. */
void assert_key_order(int attempts);
/* Fails unless every record of the.topic has succeeded or is in the dead-letter topic. */
void assert_nothing_lost(void);

#endif
