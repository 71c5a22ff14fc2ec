/* Amounts are parsed in integers, so that `0.1s` is exactly 100 ms. */
#include "config/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

/* The usual names from the largest down, each before its other spellings. */
static const struct unit {
    enum measure measure;
    const char *name;
    int64_t size;
} units[] = {
    {MEASURE_COUNT, "", 1},
    {MEASURE_TIME, "d", DAY},
    {MEASURE_TIME, "h", HOUR},
    {MEASURE_TIME, "m", MINUTE},
    {MEASURE_TIME, "min", MINUTE},
    {MEASURE_TIME, "s", SECOND},
    {MEASURE_TIME, "sec", SECOND},
    {MEASURE_TIME, "ms", 1},
    {MEASURE_SIZE, "GB", GIGABYTE},
    {MEASURE_SIZE, "GiB", GIGABYTE},
    {MEASURE_SIZE, "MB", MEGABYTE},
    {MEASURE_SIZE, "MiB", MEGABYTE},
    {MEASURE_SIZE, "KB", KILOBYTE},
    {MEASURE_SIZE, "KiB", KILOBYTE},
    {MEASURE_SIZE, "B", 1},
    {MEASURE_TIME, "day", DAY},
    {MEASURE_TIME, "days", DAY},
    {MEASURE_TIME, "hour", HOUR},
    {MEASURE_TIME, "hours", HOUR},
    {MEASURE_TIME, "minute", MINUTE},
    {MEASURE_TIME, "minutes", MINUTE},
    {MEASURE_TIME, "second", SECOND},
    {MEASURE_TIME, "seconds", SECOND},
};

/* Appends the digits at *text to *number. Returns how many there were, or 0 on overflow. */
static int take_digits(const char **text, int64_t *number) {
    int count = 0;
    for (; isdigit((unsigned char)**text); (*text)++, count++) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, **text - '0', number)) {
            return 0;
        }
    }
    return count;
}

static bool scale(int64_t digits, int decimals, int64_t unit, int64_t *amount) {
    /* The smallest unit has no fractions, so 1.000ms can only mean a thousand. */
    if ((unit == 1 && decimals > 0) || __builtin_mul_overflow(digits, unit, amount)) {
        return false;
    }
    for (; decimals > 0; decimals--) {
        if (*amount % 10 != 0) {
            return false;
        }
        *amount /= 10;
    }
    return true;
}

bool amount_parse(enum measure measure, const char *text, int64_t *amount) {
    int64_t digits = 0;
    int decimals = 0;
    if (take_digits(&text, &digits) == 0) {
        return false;
    }
    /* In a count, `10.000` may as well mean ten thousand. */
    if (*text == '.' && measure != MEASURE_COUNT) {
        text++;
        decimals = take_digits(&text, &digits);
        if (decimals == 0) {
            return false;
        }
    }
    text += strspn(text, " \t");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (units[i].measure == measure && strcasecmp(units[i].name, text) == 0) {
            return scale(digits, decimals, units[i].size, amount);
        }
    }
    *amount = 0;
    return digits == 0 && *text == '\0';
}

struct amount_text amount_format(enum measure measure, int64_t amount) {
    struct amount_text result = {"0"};
    for (size_t i = 0; i < COUNT_OF(units) && amount != 0; i++) {
        if (units[i].measure == measure && amount % units[i].size == 0) {
            snprintf(result.text, sizeof result.text, "%" PRId64 "%s", amount / units[i].size,
                     units[i].name);
            break;
        }
    }
    return result;
}
