/* Whether a topic that weir writes keeps what it is given. It does no I/O. */
#ifndef WEIR_KAFKA_TOPICS_AUDIT_H
#define WEIR_KAFKA_TOPICS_AUDIT_H

#include "kafka/topic_issues.h"
#include "kafka/topics_plan.h"

/* `topic` is the retry or the dead-letter topic, as it is or as it would be created. Its settings,
 * and those of `topics`, have been asked for. */
void topics_audit(const struct config *config, const struct topics *topics,
                  const struct topic_info *topic, enum topic_purpose purpose,
                  struct topic_issues *issues);

#endif
