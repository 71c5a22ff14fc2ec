/* Topics and groups as the broker sees them. Nothing here trusts or shares weir's own code. */
#ifndef WEIR_TESTS_E2E_CLUSTER_H
#define WEIR_TESTS_E2E_CLUSTER_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

/* Settings are WORDS("name=value", ...), or NULL. Changes are visible when these return. */
void create_topic(const char *topic, int partitions);
void create_topic_with(const char *topic, int partitions, const char *const *settings);
/* Settings that are not listed go back to their defaults. */
void alter_topic(const char *topic, const char *const *settings);
void grow_topic(const char *topic, int partitions);
void delete_topic(const char *topic);
void delete_records_before(const char *topic, int partition, int64_t offset);

/* 0 if the topic is missing. */
int partitions_in(const char *topic);
const char *topic_setting(const char *topic, const char *name);
int64_t end_offset(const char *topic, int partition);
/* The sum of the end offsets; 0 if the topic is missing. */
int64_t written_to(const char *topic);

/* -1 and "" if nothing is committed. */
int64_t committed_offset(const char *group, const char *topic, int partition);
const char *committed_metadata(const char *group, const char *topic, int partition);
/* Summed over the topic's partitions. One without a commit counts from 0. */
int64_t lag_of(const char *group, const char *topic);
/* The group must be empty. `metadata` may be NULL. */
void set_committed(const char *group, const char *topic, int partition, int64_t offset,
                   const char *metadata);
/* The number of members, or -1 unless the group is stable. Classic protocol only. */
int stable_members(const char *group);

/* Whether both of weir's groups have committed the whole of the.topic and the.retry_topic. */
bool all_is_committed(void);

const char *bootstrap_servers(void);
/* A client that the caller destroys. */
rd_kafka_t *new_client(rd_kafka_type_t type, const char *const *settings);
/* The next question to the cluster goes over new connections. */
void close_admin(void);

#endif
