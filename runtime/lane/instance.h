/* A running weir: its lanes on one loop, from start-up through drain to exit. */
#ifndef WEIR_LANE_INSTANCE_H
#define WEIR_LANE_INSTANCE_H

#include "config/config.h"

/* Runs the chosen lanes until a signal or a fatal error. Returns the exit status, or, if the Kafka
 * clients cannot be shut down in time, ends the process with it. */
int instance_run(const struct config *config, const bool chosen[LANE_COUNT]);

#endif
