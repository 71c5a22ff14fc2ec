/* Finds habits from shells, other formats and Java clients that would silently change a value. */
#ifndef WEIR_CONFIG_MISTAKES_H
#define WEIR_CONFIG_MISTAKES_H

#include "config/entries.h"

/* Whether a pair of quotes encloses all of the text, and nothing else in it is such a quote. */
bool is_quoted(const char *text);

/* Each fails if it finds a mistake, and none quotes the text in its error. The first takes any
 * value as the file has it. */
int mistakes_in_written_value(const char *text, struct error *error);
int mistakes_in_path(const char *text, struct error *error);
int mistakes_in_handler(const char *text, struct error *error);
int mistakes_in_brokers(const char *text, struct error *error);
/* Refuses a trailing comment or quotes, for a value in which neither can be meant. */
int value_check_bare(const char *text, struct error *error);
/* Quotes in a variable and a trailing comment in the file are accepted, since a password may hold
 * either, but they are seldom meant. */
int mistakes_accepted(const struct entry *entry, struct error *warning);

/* What to use instead of a [kafka] property or value that only Java clients have, or NULL. */
const char *java_advice(const char *name, const char *value);

#endif
