/* Copies a lane's state into its view. */
#ifndef WEIR_LANE_DESCRIBE_H
#define WEIR_LANE_DESCRIBE_H

#include "lane/inspection.h"
#include "lane/rebalance.h"
#include "lane/refetch.h"
#include "lane/scan.h"

void describe_lane(const struct rebalances *rebalances, const struct drains *drains,
                   const struct retry_scan *scan, const struct inspections *inspections,
                   struct lane_view *view);
/* After that. */
void describe_backlog(const struct refetcher *refetcher, struct lane_view *view);

#endif
