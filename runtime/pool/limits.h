/* Whether weir and its hosts fit within the limits that the system sets on a process. */
#ifndef WEIR_POOL_LIMITS_H
#define WEIR_POOL_LIMITS_H

#include "base/rlimits.h"
#include "config/config.h"

/* Raises the limit on open files, and saves address space if that is limited. Call it before any
 * thread is started. */
void limits_adapt(void);

/* Fails, naming the limit and what is needed, if an instance with these lanes cannot work. */
int limits_check_instance(const struct config *config, const bool lanes[LANE_COUNT],
                          struct error *error);
/* Likewise for one host, whose limits are those of this process. */
int limits_check_host(const struct config *config, uint32_t workers, uint32_t slot_count,
                      struct error *error);

/* How many descriptors a host could open beyond those that its workers need. */
int64_t limits_spare_descriptors(const struct config *config, int64_t workers);

/* A call needs a connection from start to end, so workers beyond the connections could only wait.
 * Without them, it is the jobs that wait, where they can be withdrawn and fill batches. */
int64_t limits_useful_workers(const struct config *config, enum lane_id lane);

#endif
