#include "base/real.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define LONGEST sizeof "-2.2250738585072014e-308"

static void add_decimal(struct builder *out, bool negative, uint64_t digits, int decimals) {
    char text[LONGEST];
    char *start = text + sizeof text;
    for (int place = 0; place <= decimals || digits > 0; place++, digits /= 10) {
        if (place == decimals && place > 0) {
            *--start = '.';
        }
        *--start = (char)('0' + digits % 10);
    }
    if (negative) {
        *--start = '-';
    }
    builder_add(out, start, (size_t)(text + sizeof text - start));
}

/* Prices and measurements have few digits, and need no printf. Both sides of the division are
 * exact, so it rounds as a reader of the text does. */
static bool add_short(struct builder *out, double value, bool is_float) {
    double size = fabs(value), limit = is_float ? 1e6 : 1e15, scale = 1;
    for (int decimals = 0; decimals <= DBL_DIG && size * scale < limit; decimals++) {
        int64_t digits = llrint(size * scale);
        double read = (double)digits / scale;
        if ((is_float ? (float)read : read) == size) {
            add_decimal(out, signbit(value), (uint64_t)digits, decimals);
            return true;
        }
        scale *= 10;
    }
    return false;
}

static void add(struct builder *out, double value, bool is_float) {
    if (add_short(out, value, is_float)) {
        return;
    }
    char *text = builder_room(out, LONGEST);
    for (int digits = is_float ? FLT_DIG : DBL_DIG;; digits++) {
        int length = snprintf(text, LONGEST, "%.*g", digits, value);
        if (digits == DBL_DECIMAL_DIG ||
            (is_float ? strtof(text, NULL) : strtod(text, NULL)) == value) {
            out->size += (size_t)length;
            return;
        }
    }
}

void real_add(struct builder *out, double value) {
    add(out, value, false);
}

void real_add_float(struct builder *out, float value) {
    add(out, value, true);
}
