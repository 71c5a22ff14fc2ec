/* Asks the broker what this client may do, since seeing a topic or a group takes only Describe.
 * Each reports what is denied, and says nothing where the library or the broker cannot tell. */
#ifndef WEIR_CLI_CHECK_ACCESS_H
#define WEIR_CLI_CHECK_ACCESS_H

#include "cli/check/check.h"

/* For those that exist. */
void check_topic_access(struct check *check, rd_kafka_t *client, const struct topics *topics);
void check_group_access(struct check *check, rd_kafka_t *client, const char *group);
void check_report_denied(struct check *check, const char *kind, const char *name,
                         const char *operations);

#endif
