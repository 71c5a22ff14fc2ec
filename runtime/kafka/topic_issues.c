#include "kafka/topic_issues.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

void topic_issues_add(struct topic_issues *issues, enum severity severity, const char *format,
                      ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    issues->items = xreallocarray(issues->items, issues->count + 1, sizeof *issues->items);
    issues->items[issues->count++] = (struct topic_issue){severity, xstrdup(text)};
}

void topic_issues_clear(struct topic_issues *issues) {
    for (size_t i = 0; i < issues->count; i++) {
        free(issues->items[i].text);
    }
    free(issues->items);
    *issues = (struct topic_issues){0};
}
