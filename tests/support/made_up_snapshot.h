/* Snapshots for tests to alter. */
#ifndef WEIR_TESTS_MADE_UP_SNAPSHOT_H
#define WEIR_TESTS_MADE_UP_SNAPSHOT_H

#include "admin/snapshot.h"

/* Group "shop", running and caught up. Each lane has 8 idle workers and two partitions at offset
 * 100, of "orders" and "shop.retry". */
struct snapshot *healthy_snapshot(int64_t now_ms);

/* Gives a partition `unfinished` records in memory and `unread` behind them. The oldest is at
 * offset 100, has the key "k", and has been running for five seconds. */
struct holder *fall_behind(struct lane_view *lane, size_t index, int64_t unfinished,
                           int64_t unread);

/* Gives the lane the idle routes "refunds" and "default", with 4 workers each. Returns the first.
 */
struct route_view *add_routes(struct lane_view *lane);
/* Of the default route, and with no records. */
struct tenant_view *add_tenant(struct lane_view *lane, const char *id);

#endif
