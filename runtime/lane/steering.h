/* What an operator can do to a running lane: `weir pause`, `resume` and `skip`. lane/lane.h has the
 * contracts. */
#ifndef WEIR_LANE_STEERING_H
#define WEIR_LANE_STEERING_H

#include "lane/dispatch.h"
#include "lane/inspection.h"
#include "lane/view.h"

bool steering_pause(struct dispatcher *dispatcher, struct owned_set *set,
                    const struct topic_partition *name, bool paused);
bool steering_pause_route(struct dispatcher *dispatcher, const char *name, bool paused);
/* Before a reload: ends, with a warning, the pause of each route that will make no more calls. */
void steering_end_lost_pauses(struct lane_context *context, const struct scheduler_settings *next);
int steering_skip(struct dispatcher *dispatcher, struct inspections *inspections,
                  struct owned_set *set, const struct topic_partition *name, int64_t offset,
                  bool only_look, struct skip_view *view, struct error *error);

#endif
