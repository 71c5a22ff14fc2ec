/* Habits from shells and other formats that would change a free-form value without a word. */
#ifndef WEIR_CONFIG_MISTAKES_H
#define WEIR_CONFIG_MISTAKES_H

#include <stdbool.h>

#include "base/error.h"

/* Whether a pair of quotes encloses all of the text, and nothing else in it is such a quote. */
bool is_quoted(const char *text);

/* None of these quotes the text. The first takes any value as the file has it. */
int mistakes_in_written_value(const char *text, struct error *error);
int mistakes_in_path(const char *text, struct error *error);
int mistakes_in_handler(const char *text, struct error *error);
int mistakes_in_brokers(const char *text, struct error *error);

#endif
