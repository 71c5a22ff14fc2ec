/* The steps of config_load that have files of their own, in the order in which they run. */
#ifndef WEIR_CONFIG_LOAD_STEPS_H
#define WEIR_CONFIG_LOAD_STEPS_H

#include "config/config.h"

/* Checks the entries of [kafka] and fills in config->kafka, which then has group.id. Starts no
 * client. */
int kafka_section_load(struct config *config, struct error *error);
/* Adds, as entries, the defaults that depend on other settings. */
void defaults_add(struct config *config);
/* Refuses each combination of commit mode, store and handler that could not keep its guarantee, and
 * parses `[dedup] id`. */
int rules_apply(struct config *config, struct error *error);

#endif
