/* A config, and the settings that there are, for people to read. */
#ifndef WEIR_CONFIG_PRINT_H
#define WEIR_CONFIG_PRINT_H

#include <stdio.h>

#include "config/config.h"

/* The effective settings as `key = value`, with secrets hidden. */
void config_print(const struct config *config, FILE *out);
/* Markdown, as it stands in docs/configuration.md. */
void config_print_reference(FILE *out);

#endif
