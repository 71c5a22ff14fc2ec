/* The [kafka] section. */
#ifndef WEIR_CONFIG_KAFKA_SECTION_H
#define WEIR_CONFIG_KAFKA_SECTION_H

#include "config/config.h"

/* Checks its entries and fills in config->kafka, which then has group.id. Starts no client. */
int kafka_section_load(struct config *config, struct error *error);

#endif
