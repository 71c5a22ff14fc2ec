/* Finds habits from shells and other formats that would silently change a free-form value. */
#ifndef WEIR_CONFIG_MISTAKES_H
#define WEIR_CONFIG_MISTAKES_H

#include <stdbool.h>

#include "base/error.h"

/* Whether a pair of quotes encloses all of the text, and nothing else in it is such a quote. */
bool is_quoted(const char *text);

/* Each fails if it finds a mistake, and none quotes the text in its error. The first takes any
 * value as the file has it. */
int mistakes_in_written_value(const char *text, struct error *error);
int mistakes_in_path(const char *text, struct error *error);
int mistakes_in_handler(const char *text, struct error *error);
int mistakes_in_brokers(const char *text, struct error *error);

#endif
