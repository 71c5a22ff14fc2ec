/* The rules that tie the commit mode, the stores and the handler together. */
#ifndef WEIR_CONFIG_RULES_H
#define WEIR_CONFIG_RULES_H

#include "config/config.h"

/* Refuses each combination that could not keep its promise, and parses `[dedup] id`. */
int rules_apply(struct config *config, struct error *error);

#endif
