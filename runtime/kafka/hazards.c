#include "kafka/hazards.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

void hazards_add(struct hazards *hazards, enum gravity gravity, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    hazards->items = xreallocarray(hazards->items, hazards->count + 1, sizeof *hazards->items);
    hazards->items[hazards->count++] = (struct hazard){gravity, xstrdup(text)};
}

void hazards_clear(struct hazards *hazards) {
    for (size_t i = 0; i < hazards->count; i++) {
        free(hazards->items[i].text);
    }
    free(hazards->items);
    *hazards = (struct hazards){0};
}
