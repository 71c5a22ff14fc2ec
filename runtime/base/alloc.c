#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory) {
    if (memory == NULL) {
        fputs("weir: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xmalloc(size_t size) {
    return checked(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size) {
    return checked(calloc(MAX(count, 1), size));
}

void *xreallocarray(void *items, size_t count, size_t size) {
    return checked(reallocarray(items, MAX(count, 1), size));
}

char *xstrdup(const char *text) {
    return checked(strdup(text));
}

char *xstrdup_or_null(const char *text) {
    return text != NULL ? xstrdup(text) : NULL;
}

char *xasprintf(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}
