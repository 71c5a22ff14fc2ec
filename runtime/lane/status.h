/* What a lane tells `weir status`. */
#ifndef WEIR_LANE_STATUS_H
#define WEIR_LANE_STATUS_H

#include <jansson.h>

#include "base/util.h"

struct lane;

json_t *lane_status(const struct lane *lane);
/* Both make any bytes safe to show. A NULL text gives JSON's null. */
json_t *status_text(const char *text);
void status_add_problem(json_t *problems, const char *format, ...) PRINTF_LIKE(2);

#endif
