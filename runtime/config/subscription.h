/* Topic names, and the patterns in `[main] topics`. */
#ifndef WEIR_CONFIG_SUBSCRIPTION_H
#define WEIR_CONFIG_SUBSCRIPTION_H

#include <regex.h>

#include "config/config.h"

#define TOPIC_CHARACTERS ".0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz-"

int topic_name_check(const char *name, struct error *error);
/* Checks each item, and that none is listed twice, and replaces each pattern by its translation. */
int subscription_prepare(struct strings *topics, struct error *error);

bool is_pattern(const char *topic);
/* librdkafka matches patterns under the classic protocol, with libc's engine or its own, and the
 * broker under the consumer protocol, with RE2/J. The engines differ, so this gives the pattern in
 * the small syntax that they all read alike, for the caller to free. Translating the result changes
 * nothing. */
char *pattern_translate(const char *text, struct error *error);
/* Whether it can match the start of a name without matching all of it. */
bool pattern_is_open_ended(const char *text);
/* Takes an item of a prepared list. The caller calls regfree. */
int pattern_compile(regex_t *pattern, const char *text, struct error *error);
bool pattern_matches(const regex_t *pattern, const char *name);

/* The item that would consume `name` under either protocol, or NULL. */
const char *subscription_find(const struct strings *topics, const char *name);

#endif
