/* Keeps a lane's calls in flight at what its handler can take. Pure.
 *
 * The limit starts low and doubles while it is in the way, without waiting for answers, since a
 * healthy app may be slow to give any. Three things hold it back: calls that queue in the app, a
 * run of calls that overrun their deadline, and a run of refusals for overload. */
#ifndef WEIR_CORE_ADAPTIVE_H
#define WEIR_CORE_ADAPTIVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ADAPTIVE_STEP_MS 500
#define ADAPTIVE_SAMPLES 32
#define ADAPTIVE_HISTORY 128

/* Why the limit last moved. */
enum limit_reason {
    LIMIT_FIXED, /* `adaptive` is off */
    LIMIT_START, /* it has not: no more calls were wanted */
    LIMIT_RAISED,
    LIMIT_SLOW,
    LIMIT_TIMEOUTS,
    LIMIT_OVERLOAD,
    LIMIT_REASON_COUNT,
};

/* One word for a label, and a clause for people. */
struct limit_words {
    const char *label, *text;
};
extern const struct limit_words limit_reasons[LIMIT_REASON_COUNT];

struct adaptive_settings {
    bool is_on;
    int64_t workers, deadline_ms;
};

/* How long a call took, and how many were allowed in the app when it started. */
struct load_sample {
    int64_t took_us, calls;
};

/* It starts zeroed. */
struct adaptive {
    struct adaptive_settings settings;
    int64_t limit;
    enum limit_reason reason;
    int64_t next_step_ms;

    /* Queueing */
    struct timed_call {
        int64_t started_ms, took_us;
    } samples[ADAPTIVE_SAMPLES]; /* the latest successes since the last median */
    size_t sample_count;
    struct past_load {
        int64_t since_ms, calls;
    } history[ADAPTIVE_HISTORY];
    size_t history_count;
    int64_t median_us;        /* the latest, for status */
    int64_t unloaded_us;      /* the median call when nothing queues; 0 until one is known */
    bool unloaded_is_tested;  /* halving the load did not shorten it */
    struct load_sample worst; /* where the present descent began */
    int64_t ceiling;          /* 0 for none */

    /* Runs of bad calls */
    int64_t timeouts, refusals;
    int64_t held_until_ms;
    int64_t alive_until_ms; /* by the last success */
    bool awaits_success;
};

/* At the start, and after a reload. */
void adaptive_configure(struct adaptive *adaptive, const struct adaptive_settings *settings);

/* These are for calls, not records. */
void adaptive_note_success(struct adaptive *adaptive, int64_t now_ms, int64_t took_us);
void adaptive_note_timeouts(struct adaptive *adaptive, int64_t count);
/* Returns whether the app is merely full, so that a lower limit is the whole answer. */
bool adaptive_note_overload(struct adaptive *adaptive, int64_t now_ms);

/* Call it once `next_step_ms` has come. `wanted` is how many calls could run now, and `overdue` how
 * many the app has beside those that the limit counts. */
void adaptive_step(struct adaptive *adaptive, int64_t now_ms, int64_t wanted, int64_t overdue);

#endif
