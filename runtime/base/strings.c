#include "base/strings.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

/* Longer than any valid name. */
#define COMPARED_LENGTH 64

bool strings_have(const struct strings *strings, const char *wanted) {
    for (size_t i = 0; i < strings->count; i++) {
        if (strcmp(strings->items[i], wanted) == 0) {
            return true;
        }
    }
    return false;
}

void strings_adopt(struct strings *strings, char *text) {
    strings->items = xreallocarray(strings->items, strings->count + 1, sizeof *strings->items);
    strings->items[strings->count++] = text;
}

void strings_add(struct strings *strings, const char *text) {
    strings_adopt(strings, xstrdup(text));
}

void strings_add_format(struct strings *strings, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    strings_add(strings, text);
}

void strings_clear(struct strings *strings) {
    while (strings->count > 0) {
        free(strings->items[--strings->count]);
    }
    free(strings->items);
    strings->items = NULL;
}

bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool matches_any(const char *text, const char *const *patterns) {
    for (; *patterns != NULL; patterns++) {
        if (fnmatch(*patterns, text, 0) == 0) {
            return true;
        }
    }
    return false;
}

bool is_http_url(const char *text) {
    return strncasecmp(text, "http://", strlen("http://")) == 0 ||
           strncasecmp(text, "https://", strlen("https://")) == 0;
}

bool is_blank(const char *text) {
    return text[strspn(text, " \t\r\n")] == '\0';
}

void lower_case(char *text) {
    for (; *text != '\0'; text++) {
        *text = (char)tolower((unsigned char)*text);
    }
}

char *dotted_name(const char *name) {
    char *dotted = xstrdup(name);
    lower_case(dotted);
    for (char *c = strchr(dotted, '_'); c != NULL; c = strchr(c, '_')) {
        *c = '.';
    }
    return dotted;
}

char *trimmed_copy(const char *text, size_t length) {
    while (length > 0 && isspace((unsigned char)text[0])) {
        text++;
        length--;
    }
    while (length > 0 && isspace((unsigned char)text[length - 1])) {
        length--;
    }
    return xasprintf("%.*s", (int)length, text);
}

/* Insertions and deletions only, so that `deadline.ms` is nearer to `deadline` than to any
 * unrelated name of its own length. */
static size_t edit_distance(const char *from, const char *to) {
    size_t from_length = strnlen(from, COMPARED_LENGTH);
    size_t to_length = strnlen(to, COMPARED_LENGTH);
    size_t row[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= COMPARED_LENGTH; j++) {
        row[j] = j;
    }
    for (size_t i = 1; i <= from_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= to_length; j++) {
            size_t above = row[j];
            row[j] = from[i - 1] == to[j - 1] ? diagonal : MIN(above, row[j - 1]) + 1;
            diagonal = above;
        }
    }
    return row[to_length];
}

void nearest_offer(struct nearest *nearest, const char *candidate) {
    size_t distance = edit_distance(nearest->wanted, candidate);
    if (nearest->best == NULL || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *strings_keep(struct strings *strings, const char *text) {
    for (size_t i = 0; i < strings->count; i++) {
        if (strcmp(strings->items[i], text) == 0) {
            return strings->items[i];
        }
    }
    strings_add(strings, text);
    return strings->items[strings->count - 1];
}
