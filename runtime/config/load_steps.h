/* The steps of config_load that have files of their own, in the order in which they run. */
#ifndef WEIR_CONFIG_LOAD_STEPS_H
#define WEIR_CONFIG_LOAD_STEPS_H

#include "config/config.h"

/* Checks the entries of [kafka] and fills in config->kafka, which then has group.id. Starts no
 * client. */
int kafka_section_load(struct config *config, struct error *error);
/* Checks [schema] as a whole, and gathers its headers. */
int schema_section_load(struct config *config, struct error *error);
/* Refuses each combination of commit mode, store, handler and topics that could not keep its
 * guarantee, and parses `[dedup] id`. */
int rules_apply(struct config *config, struct error *error);

#endif
