/* Hosts and the rules of a config know nothing of routes, so their advice names the main sections.
 */
#ifndef WEIR_CONFIG_ROUTE_ADVICE_H
#define WEIR_CONFIG_ROUTE_ADVICE_H

#include "config/config.h"

/* Makes such advice name the route's own keys. It does nothing for the default route. */
void route_reword_advice(const struct config *route, struct error *error);

#endif
