/* Numbers, durations and sizes, as people type and read them. */
#ifndef WEIR_CONFIG_UNITS_H
#define WEIR_CONFIG_UNITS_H

#include <stdbool.h>
#include <stdint.h>

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define KILOBYTE INT64_C(1024)
#define MEGABYTE (1024 * KILOBYTE)
#define GIGABYTE (1024 * MEGABYTE)

enum measure {
    MEASURE_COUNT,
    MEASURE_TIME, /* in milliseconds */
    MEASURE_SIZE, /* in bytes */
};

struct amount_text {
    char text[32];
};

/* False unless the text is a whole, non-negative amount with a unit that fits the measure. */
bool amount_parse(enum measure measure, const char *text, int64_t *amount);
/* In the largest unit that divides it. */
struct amount_text amount_format(enum measure measure, int64_t amount);

#endif
