#include "schema/protobuf/well_known.h"

#include <stdlib.h>
#include <time.h>

#define BILLION 1000000000
#define START_OF_YEAR_1 (-62135596800)
#define END_OF_YEAR_9999 253402300799
#define TEN_THOUSAND_YEARS 315576000000

static void add_digits(struct builder *json, char before, int64_t number, size_t count) {
    char *text = builder_room(json, 1 + count);
    text[0] = before;
    for (size_t i = count; i > 0; i--, number /= 10) {
        text[i] = (char)('0' + number % 10);
    }
    json->size += 1 + count;
}

/* With 0, 3, 6 or 9 digits. */
static void add_fraction(struct builder *json, int64_t nanos) {
    if (nanos != 0) {
        size_t count = 9;
        for (; nanos % 1000 == 0; nanos /= 1000) {
            count -= 3;
        }
        add_digits(json, '.', nanos, count);
    }
}

bool pb_add_timestamp(struct builder *json, int64_t seconds, int64_t nanos) {
    struct tm time;
    if (seconds < START_OF_YEAR_1 || seconds > END_OF_YEAR_9999 || nanos < 0 || nanos >= BILLION ||
        gmtime_r(&(time_t){seconds}, &time) == NULL) {
        return false;
    }
    add_digits(json, '"', time.tm_year + 1900, 4);
    add_digits(json, '-', time.tm_mon + 1, 2);
    add_digits(json, '-', time.tm_mday, 2);
    add_digits(json, 'T', time.tm_hour, 2);
    add_digits(json, ':', time.tm_min, 2);
    add_digits(json, ':', time.tm_sec, 2);
    add_fraction(json, nanos);
    builder_add_text(json, "Z\"");
    return true;
}

bool pb_add_duration(struct builder *json, int64_t seconds, int64_t nanos) {
    bool negative = seconds < 0 || nanos < 0;
    if (seconds < -TEN_THOUSAND_YEARS || seconds > TEN_THOUSAND_YEARS || llabs(nanos) >= BILLION ||
        (negative && (seconds > 0 || nanos > 0))) {
        return false;
    }
    builder_add_text(json, negative ? "\"-" : "\"");
    builder_add_number(json, llabs(seconds));
    add_fraction(json, llabs(nanos));
    builder_add_text(json, "s\"");
    return true;
}

static bool is_lower(char c) {
    return c >= 'a' && c <= 'z';
}

/* A path that could not be turned back from camel case is refused. */
bool pb_add_mask_path(struct builder *json, struct bytes path) {
    const char *text = path.data;
    char *out = builder_room(json, path.size);
    size_t size = 0;
    for (size_t i = 0; i < path.size; i++) {
        char c = text[i];
        if (c == '_' && i + 1 < path.size && is_lower(text[i + 1])) {
            c = (char)(text[++i] - 'a' + 'A');
        } else if (c == '_' || (c >= 'A' && c <= 'Z') || c == '"' || c == '\\' ||
                   (unsigned char)c < ' ') {
            return false;
        }
        out[size++] = c;
    }
    json->size += size;
    return true;
}
