/* Small operations on strings, and lists of them. */
#ifndef WEIR_BASE_STRINGS_H
#define WEIR_BASE_STRINGS_H

#include <stdbool.h>

#include "base/util.h"

/* A list that owns its strings. It starts zeroed. */
struct strings {
    char **items;
    size_t count;
};

/* Returns the list's own copy, which is added if there is none. */
const char *strings_keep(struct strings *strings, const char *text);
bool strings_have(const struct strings *strings, const char *wanted);
/* Appends the text itself, which the list then owns. */
void strings_adopt(struct strings *strings, char *text);
/* Appends a copy. */
void strings_add(struct strings *strings, const char *text);
void strings_add_format(struct strings *strings, const char *format, ...) PRINTF_LIKE(2);
void strings_clear(struct strings *strings);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
/* Whether the text matches one of the shell patterns. */
#define MATCHES(text, ...) matches_any(text, (const char *const[]){__VA_ARGS__, NULL})
bool matches_any(const char *text, const char *const *patterns);
bool is_http_url(const char *text);
bool is_blank(const char *text);
void lower_case(char *text);
/* `api.url` for API_URL, for the caller to free. */
char *dotted_name(const char *name);
/* A copy of the first `length` bytes, without the space around them. */
char *trimmed_copy(const char *text, size_t length);

/* Finds what a misspelt name was meant to be. Set `wanted`, offer each candidate, read `best`. */
struct nearest {
    const char *wanted;
    const char *best;
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *candidate);

#endif
