/* Tests wait for conditions, never for a time. The limits only turn a hang into a failure. */
#ifndef WEIR_TESTS_E2E_WAITING_H
#define WEIR_TESTS_E2E_WAITING_H

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

#define WAIT_LIMIT_S 60

#define WAIT_UNTIL(condition) WAIT_LONG_UNTIL(WAIT_LIMIT_S, condition)

#define WAIT_LONG_UNTIL(seconds, condition)                                                        \
    for (struct waiting waiting_ = waiting_begin((seconds)*1000); !(condition);) {                 \
        ck_assert_msg(waiting_goes_on(&waiting_), "gave up waiting until %s", #condition);         \
    }

/* Waits until an integer expression equals `expected`, and reports its last value otherwise. */
#define WAIT_FOR_VALUE(expression, expected) WAIT_LONG_FOR_VALUE(WAIT_LIMIT_S, expression, expected)

#define WAIT_LONG_FOR_VALUE(seconds, expression, expected)                                         \
    for (struct waiting waiting_ = waiting_begin((seconds)*1000);                                  \
         (waiting_.value = (long long)(expression)) != (long long)(expected);) {                   \
        ck_assert_msg(waiting_goes_on(&waiting_), "gave up waiting: %s is %lld, not %lld",         \
                      #expression, waiting_.value, (long long)(expected));                         \
    }

/* For what must not happen: tests the condition again and again for this long. */
#define HOLDS_FOR(ms, condition)                                                                   \
    for (struct waiting waiting_ = waiting_begin(ms); waiting_goes_on(&waiting_);) {               \
        ck_assert_msg(condition, "stopped being true: %s", #condition);                            \
    }

struct waiting {
    int64_t until_ms, pause_ms;
    long long value;
};

struct waiting waiting_begin(int64_t limit_ms);
/* Pauses briefly; false once the time is up. Fails the test at once if a weir has crashed. */
bool waiting_goes_on(struct waiting *waiting);

#endif
