#include "base/builder.h"

#include "base/alloc.h"

#define LEAST_CAPACITY 256

void builder_grow(struct builder *builder, size_t more) {
    builder->capacity = MAX(MAX(LEAST_CAPACITY, 2 * builder->capacity), builder->size + more + 1);
    builder->data = xreallocarray(builder->data, builder->capacity, 1);
}

/* snprintf takes five times as long, and a batch has hundreds of numbers. */
void builder_add_number(struct builder *builder, int64_t number) {
    char text[sizeof "-9223372036854775808"];
    char *start = text + sizeof text;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--start = (char)('0' + rest % 10);
    } while ((rest /= 10) > 0);
    if (number < 0) {
        *--start = '-';
    }
    builder_add(builder, start, (size_t)(text + sizeof text - start));
}
