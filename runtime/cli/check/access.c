/* Asks the broker what this client may do, since seeing a topic or a group takes only Describe. */
#include "cli/check/check.h"
#include "kafka/compat.h"

#define READ (1U << RD_KAFKA_ACL_OPERATION_READ)
#define WRITE (1U << RD_KAFKA_ACL_OPERATION_WRITE)

void check_report_denied(struct check *check, const char *kind, const char *name,
                         const char *operations) {
    check_report(check, FINDING_ERROR, "%s %s: access is denied for %s; grant the ACLs above", kind,
                 name, operations);
}

static void report_lacking(struct check *check, const char *kind, const char *name,
                           uint32_t lacking) {
    if (lacking != 0) {
        check_report_denied(check, kind, name,
                            lacking == READ    ? "Read"
                            : lacking == WRITE ? "Write"
                                               : "Read and Write");
    }
}

static void check_topic(struct check *check, rd_kafka_t *client, int32_t broker,
                        const struct topic_info *topic, uint32_t needed) {
    if (topic->partitions > 0) {
        uint32_t allowed = compat_topic_operations(client, broker, topic->name, check->timeout_ms);
        report_lacking(check, "topic", topic->name, needed & ~allowed);
    }
}

void check_topic_access(struct check *check, rd_kafka_t *client, const struct topics *topics) {
    for (size_t i = 0; i < topics->source_count; i++) {
        check_topic(check, client, topics->broker, &topics->sources[i], READ);
    }
    check_topic(check, client, topics->broker, &topics->retry, READ | WRITE);
    check_topic(check, client, topics->broker, &topics->dlq, WRITE);
}

void check_group_access(struct check *check, rd_kafka_t *client, const char *group) {
    uint32_t allowed = compat_group_operations(client, group, check->timeout_ms);
    report_lacking(check, "group", group, READ & ~allowed);
}
