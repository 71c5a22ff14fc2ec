/* The steps of config_load that have files of their own, in the order in which they run. */
#ifndef WEIR_CONFIG_LOAD_STEPS_H
#define WEIR_CONFIG_LOAD_STEPS_H

#include "config/config.h"
#include "config/entries.h"

/* Checks the entries of [kafka] and fills in config->kafka, which then has group.id. Starts no
 * client. */
int kafka_section_load(struct config *config, struct error *error);
/* Checks [schema] as a whole, and gathers its headers. */
int schema_section_load(struct config *config, struct error *error);
/* Refuses each combination of commit mode, store, handler and topics that could not keep its
 * guarantee. */
int rules_apply(struct config *config, struct error *error);

/* All the above and the settings, for the root or a route, from entries that are final. */
int config_fill(struct config *config, struct error *error);

/* Whether a route may have this name and key. */
int route_check_entry(const struct entry *entry, struct error *error);
/* Gives the root its routes, itself among them, and its classifier. */
int routes_load(struct config *config, struct error *error);
/* For config_warn. */
void routes_warn(const struct config *config, void (*warn)(void *context, const char *text),
                 void *context);

#endif
