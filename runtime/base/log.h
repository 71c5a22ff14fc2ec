/* One line per event on standard error, from any thread. Text stays text: control characters and
 * invalid UTF-8 are escaped. Lines from one call site are rate-limited, and the number held back
 * is reported. */
#ifndef WEIR_BASE_LOG_H
#define WEIR_BASE_LOG_H

#include <stdint.h>

#include "base/util.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

/* What a line is about. Partition and offset count only with a topic, and are -1 when unknown. */
struct log_about {
    const char *lane;
    const char *topic;
    int32_t partition;
    int64_t offset;
    char trace[33]; /* the record's trace id, or empty */
};

void log_configure(enum log_level level, enum log_format format);

/* Hands writing to a thread of its own, so that a stalled reader never blocks the caller. Until
 * then lines are written at once. */
void log_start_writer(void);
/* Waits briefly for queued lines. Call it before the process ends. */
void log_flush(void);

/* `about` may be NULL. */
void log_write(enum log_level level, const struct log_about *about, const char *format, ...)
    PRINTF_LIKE(3);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

#endif
