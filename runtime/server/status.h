/* Copies out what an instance is doing. The cost follows the number of partitions and workers, not
 * of records. */
#ifndef WEIR_SERVER_STATUS_H
#define WEIR_SERVER_STATUS_H

#include <jansson.h>

#include "base/util.h"

struct instance;
struct snapshot;

struct snapshot *status_take(const struct instance *instance);

/* Appends to a JSON array. Any bytes are made safe to show. */
void status_add_problem(json_t *problems, const char *format, ...) PRINTF_LIKE(2);

#endif
