/* The variables that override keys: KAFKA_NAME and WEIR_SECTION_NAME. */
#ifndef WEIR_CONFIG_VARIABLES_H
#define WEIR_CONFIG_VARIABLES_H

#include "config/entries.h"

/* For the caller to free. */
char *variable_name(const char *section, const char *key);
/* Whether Kubernetes set it, for a Service whose name starts with `kafka` or `weir`. */
bool variable_is_service_link(const char *name);

/* Gives `warn` one sentence for each variable that looks like an override and sets nothing. No
 * sentence quotes a value. */
void variables_warn_of_unused(const struct entries *entries,
                              void (*warn)(void *context, const char *text), void *context);

#endif
