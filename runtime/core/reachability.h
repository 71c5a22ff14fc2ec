/* Finds a route that can never take a record. It may miss one, but never names one that can. */
#ifndef WEIR_CORE_REACHABILITY_H
#define WEIR_CORE_REACHABILITY_H

#include "base/strings.h"
#include "core/classifier.h"

/* `topics` are all that weir reads, or NULL if a pattern leaves that open. Fills in `why` if the
 * route is out of reach. */
bool route_is_reachable(const struct classifier *classifier, size_t index,
                        const struct strings *topics, struct error *why);

#endif
