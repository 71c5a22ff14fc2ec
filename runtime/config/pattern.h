/* Topic patterns. librdkafka matches them under the classic protocol, with libc's engine or its
 * own, and the broker under the consumer protocol, with RE2/J. The engines differ, so each is given
 * the pattern in the small syntax that they all read alike. */
#ifndef WEIR_CONFIG_PATTERN_H
#define WEIR_CONFIG_PATTERN_H

#include <stdbool.h>

#include "base/error.h"

#define TOPIC_CHARACTERS ".0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz-"

/* The pattern in that syntax, for the caller to free. Translating the result changes nothing. */
char *pattern_translate(const char *text, struct error *error);
/* Whether it can match the start of a name without matching all of it. */
bool pattern_is_open_ended(const char *text);

#endif
