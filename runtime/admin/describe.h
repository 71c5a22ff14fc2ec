/* A snapshot for programs. Any thread. */
#ifndef WEIR_ADMIN_DESCRIBE_H
#define WEIR_ADMIN_DESCRIBE_H

#include <jansson.h>
#include <stdio.h>

#include "admin/snapshot.h"

/* The reply to "status". Without `details`, keys and errors are null and problems are summaries. */
json_t *describe_status(const struct snapshot *snapshot, bool details);
/* Prometheus's text format. It has no details. */
void describe_metrics(const struct snapshot *snapshot, FILE *out);

#endif
