/* The differences between the librdkafka versions that weir builds against, 2.0.2 and later. */
#ifndef WEIR_KAFKA_COMPAT_H
#define WEIR_KAFKA_COMPAT_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

/* What the operator should know about the loaded library, or NULL if it is recent enough. */
const char *compat_warning(void);

/* Leader epochs let the next owner detect truncation. They are -1 before 2.1.0. */
int32_t compat_message_epoch(const rd_kafka_message_t *message);
int32_t compat_position_epoch(const rd_kafka_topic_partition_t *position);
void compat_set_position_epoch(rd_kafka_topic_partition_t *position, int32_t epoch);

bool compat_has_topic_ids(void);
/* In older versions a batch can move the position past a record, which a resume then skips. */
bool compat_has_batch_reads(void);

struct error;
struct topic_info;

/* Fills in the id of each named topic, and its partitions if none are known, or the reason why it
 * has none. Before 2.3.0 it does nothing. Waits for the network, and fails only if the cluster does
 * not answer. */
int compat_read_topic_ids(rd_kafka_t *client, int32_t broker, struct topic_info **topics,
                          size_t count, int timeout_ms, struct error *error);

/* Whether SCRAM fails against Kafka 4, with the words of a wrong password. */
bool compat_scram_is_broken(void);

#define EVERY_OPERATION UINT32_MAX

/* What this client may do, with bit N for the rd_kafka_AclOperation_t N. EVERY_OPERATION where
 * nobody tells, as before 2.3.0. They wait for the network; a mock cluster cannot describe groups.
 */
uint32_t compat_topic_operations(rd_kafka_t *client, int32_t broker, const char *topic,
                                 int timeout_ms);
uint32_t compat_group_operations(rd_kafka_t *client, const char *group, int timeout_ms);

#endif
