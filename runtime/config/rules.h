/* The rules that tie the commit mode, the stores and the handler together. */
#ifndef WEIR_CONFIG_RULES_H
#define WEIR_CONFIG_RULES_H

#include "config/config.h"

/* Before the settings are read: the defaults that depend on the commit mode. */
void rules_add_defaults(struct entries *entries);
/* After: refuses each combination that could not keep its promise, and parses `[dedup] id`. */
int rules_apply(struct config *config, struct error *error);

#endif
