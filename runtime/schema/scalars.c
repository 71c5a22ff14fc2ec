/* The usual values are written without printf, which would cost more than the rest of a record. */
#include "schema/scalars.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/real.h"

/* More than any value but a decimal takes. */
#define SCALAR_SIZE 64
#define DAY_S 86400
#define BILLION 1000000000

static const int64_t tens[] = {1,      10,      100,      1000,      10000,
                               100000, 1000000, 10000000, 100000000, BILLION};

static char *put_digits(char *out, uint64_t number, int width) {
    for (int i = width - 1; i >= 0; i--, number /= 10) {
        out[i] = (char)('0' + number % 10);
    }
    return out + width;
}

static int width_of(uint64_t number) {
    int width = 1;
    while ((number /= 10) > 0) {
        width++;
    }
    return width;
}

static char *open_string(struct builder *json) {
    char *out = builder_room(json, SCALAR_SIZE);
    *out = '"';
    return out + 1;
}

static void close_string(struct builder *json, char *end) {
    *end = '"';
    json->size = (size_t)(end + 1 - json->data);
}

/* Adds the digits with a point before the last `scale` of them. */
static void add_scaled(struct builder *json, const char *digits, size_t count, size_t scale) {
    size_t whole = count > scale ? count - scale : 0;
    builder_add(json, whole > 0 ? digits : "0", MAX(whole, 1));
    if (scale > 0) {
        size_t zeros = scale - (count - whole);
        builder_add_text(json, ".");
        memset(builder_room(json, zeros), '0', zeros);
        json->size += zeros;
        builder_add(json, digits + whole, count - whole);
    }
}

void scalar_add_real(struct builder *json, double value, bool is_float) {
    if (isnan(value)) {
        builder_add_text(json, "\"NaN\"");
    } else if (isinf(value)) {
        builder_add_text(json, value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
    } else if (is_float) {
        real_add_float(json, (float)value);
    } else {
        real_add(json, value);
    }
}

/* Fills in the magnitude in base 10^9, lowest part first, and returns the number of parts. */
static size_t magnitude_of(struct bytes number, bool is_negative, uint32_t *parts) {
    const uint8_t *bytes = number.data;
    size_t count = 1;
    parts[0] = 0;
    for (size_t i = 0; i < number.size; i++) {
        /* Negating is inverting each byte, and adding 1 to the last. */
        uint64_t carry = is_negative ? (bytes[i] ^ 0xffU) + (i + 1 == number.size) : bytes[i];
        for (size_t part = 0; part < count; part++, carry /= BILLION) {
            carry += (uint64_t)parts[part] << 8;
            parts[part] = (uint32_t)(carry % BILLION);
        }
        if (carry > 0) {
            parts[count++] = (uint32_t)carry;
        }
    }
    return count;
}

bool scalar_add_decimal(struct builder *json, struct bytes unscaled, int64_t scale) {
    if (unscaled.size > DECIMAL_BYTES_MAX || scale > DECIMAL_SCALE_MAX ||
        scale < -DECIMAL_SCALE_MAX) {
        return false;
    }
    bool is_negative = unscaled.size > 0 && *(const uint8_t *)unscaled.data >= 0x80;
    uint32_t parts[DECIMAL_BYTES_MAX / 3];
    char digits[COUNT_OF(parts) * 9];
    size_t top = magnitude_of(unscaled, is_negative, parts) - 1;
    char *end = put_digits(digits, parts[top], width_of(parts[top]));
    while (top-- > 0) {
        end = put_digits(end, parts[top], 9);
    }
    builder_add_text(json, is_negative ? "\"-" : "\"");
    add_scaled(json, digits, (size_t)(end - digits), (size_t)MAX(scale, 0));
    for (; scale < 0 && digits[0] != '0'; scale++) {
        builder_add_text(json, "0");
    }
    builder_add_text(json, "\"");
    return true;
}

/* Rounds down, and leaves a rest that is not negative. */
static int64_t divide(int64_t number, int64_t by, int64_t *rest) {
    bool borrows = number % by < 0;
    *rest = number % by + (borrows ? by : 0);
    return number / by - borrows;
}

/* Counts from 1 March 2000, so that each cycle of 400, 100, 4 or 1 years ends with its leap day. */
static char *put_date(char *out, int64_t days_since_1970) {
    static const int month_lengths[] = {31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29};
    int64_t day = 0;
    int64_t year = 2000 + 400 * divide(days_since_1970 - 11017, 146097, &day);
    int64_t centuries = MIN(day / 36524, 3);
    day -= centuries * 36524;
    year += 100 * centuries + 4 * divide(day, 1461, &day);
    int64_t years = MIN(day / 365, 3);
    day -= years * 365;
    unsigned month = 0;
    for (; day >= month_lengths[month]; month++) {
        day -= month_lengths[month];
    }
    year += years + (month >= 10);
    if (year < 0 || year > 9999) {
        *out++ = year < 0 ? '-' : '+';
    }
    uint64_t magnitude = (uint64_t)llabs(year);
    out = put_digits(out, magnitude, MAX(4, width_of(magnitude)));
    *out++ = '-';
    out = put_digits(out, (month + 2) % 12 + 1, 2);
    *out++ = '-';
    return put_digits(out, (uint64_t)day + 1, 2);
}

static char *put_time(char *out, int64_t ticks, int scale) {
    uint64_t seconds = (uint64_t)divide(ticks, tens[scale], &ticks);
    out = put_digits(out, seconds / 3600, 2);
    *out++ = ':';
    out = put_digits(out, seconds / 60 % 60, 2);
    *out++ = ':';
    out = put_digits(out, seconds % 60, 2);
    *out++ = '.';
    return put_digits(out, (uint64_t)ticks, scale);
}

void scalar_add_date(struct builder *json, int64_t days) {
    close_string(json, put_date(open_string(json), days));
}

/* Postgres has the time 24:00:00. */
bool scalar_add_time(struct builder *json, int64_t ticks, int scale) {
    if (ticks < 0 || ticks > DAY_S * tens[scale]) {
        return false;
    }
    close_string(json, put_time(open_string(json), ticks, scale));
    return true;
}

void scalar_add_timestamp(struct builder *json, int64_t ticks, int scale, bool is_utc) {
    char *out = put_date(open_string(json), divide(ticks, DAY_S * tens[scale], &ticks));
    *out++ = 'T';
    out = put_time(out, ticks, scale);
    if (is_utc) {
        *out++ = 'Z';
    }
    close_string(json, out);
}

void scalar_add_duration(struct builder *json, uint32_t months, uint32_t days, uint32_t ms) {
    char *out = open_string(json);
    close_string(json, out + sprintf(out, "P%" PRIu32 "M%" PRIu32 "DT%" PRIu32 ".%03" PRIu32 "S",
                                     months, days, ms / 1000, ms % 1000));
}

struct uuid_text uuid_format(const uint8_t bytes[UUID_SIZE]) {
    static const char hex[] = "0123456789abcdef";
    struct uuid_text uuid = {""};
    char *out = uuid.text;
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10) {
            *out++ = '-';
        }
        *out++ = hex[bytes[i] >> 4];
        *out++ = hex[bytes[i] & 0xf];
    }
    return uuid;
}
