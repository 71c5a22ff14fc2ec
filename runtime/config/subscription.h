/* Topic names, and the patterns in `[main] topics`. */
#ifndef WEIR_CONFIG_SUBSCRIPTION_H
#define WEIR_CONFIG_SUBSCRIPTION_H

#include <regex.h>

#include "config/config.h"

int topic_name_check(const char *name, struct error *error);
/* Checks each item, and that none is listed twice, and replaces each pattern by its translation. */
int subscription_prepare(struct strings *topics, struct error *error);

bool is_pattern(const char *topic);
/* Takes an item of a prepared list. The caller calls regfree. */
int pattern_compile(regex_t *pattern, const char *text, struct error *error);
bool pattern_matches(const regex_t *pattern, const char *name);

/* The item that would consume `name` under either protocol, or NULL. */
const char *subscription_find(const struct strings *topics, const char *name);

#endif
