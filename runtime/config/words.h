/* Small operations on names and values. */
#ifndef WEIR_CONFIG_WORDS_H
#define WEIR_CONFIG_WORDS_H

#include <stdbool.h>
#include <stddef.h>

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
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
