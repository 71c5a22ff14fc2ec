/* The defaults that depend on other settings. */
#ifndef WEIR_CONFIG_DEFAULTS_H
#define WEIR_CONFIG_DEFAULTS_H

#include "config/config.h"

/* An app goes on working when weir hangs up, so a call that is cut short takes effect twice. */
#define HTTP_DEADLINE "30s"

/* Adds them as entries, once [kafka] is loaded and before the other settings are read. */
void defaults_add(struct config *config);

#endif
