#include "base/real.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define LONGEST sizeof "-2.2250738585072014e-308"

#ifdef __SIZEOF_INT128__
__extension__ typedef unsigned __int128 wide;
#else
typedef uint64_t wide;
#endif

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

/* Most numbers need no printf, which takes ten times as long. This takes decimals off the exact
 * fraction until the rounded result is nearer to the value than to either of its neighbours. */
static bool add_moderate(struct builder *out, double value, int precision) {
    int exponent;
    double fraction = frexp(fabs(value), &exponent);
    /* Two more bits measure half the way to each neighbour. */
    int shift = precision - exponent + 2;
    if (exponent <= -16 || exponent > precision || shift + 4 >= (int)sizeof(wide) * CHAR_BIT) {
        return false;
    }
    wide one = (wide)1 << shift, rest = (uint64_t)(fraction * (double)(UINT64_C(4) << precision));
    wide room_above = 2, room_below = fraction == 0.5 ? 1 : 2;
    uint64_t digits = 0;
    for (int decimals = 0;; decimals++, rest *= 10, room_above *= 10, room_below *= 10) {
        digits = 10 * digits + (uint64_t)(rest >> shift);
        rest &= one - 1;
        bool up = 2 * rest + digits % 2 > one;
        if (up ? one - rest < room_above : rest < room_below) {
            add_decimal(out, signbit(value), digits + up, decimals);
            return true;
        }
    }
}

static void add(struct builder *out, double value, bool is_float) {
    if (add_moderate(out, value, is_float ? FLT_MANT_DIG : DBL_MANT_DIG)) {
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
