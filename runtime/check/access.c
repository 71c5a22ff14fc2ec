#include "check/access.h"

#include "kafka/compat.h"
#include "kafka/request.h"

#define READ (1U << RD_KAFKA_ACL_OPERATION_READ)
#define WRITE (1U << RD_KAFKA_ACL_OPERATION_WRITE)

static void report_denied(struct check *check, const char *kind, const char *name,
                          const char *operations) {
    check_report(check, FINDING_ERROR, "%s %s: access is denied for %s; grant the ACLs above", kind,
                 name, operations);
}

static void report_lacking(struct check *check, const char *kind, const char *name,
                           uint32_t lacking) {
    if (lacking != 0) {
        report_denied(check, kind, name,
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

bool check_may_create(struct check *check, rd_kafka_t *client, const char *topic,
                      const struct topic_plan *plan) {
    struct error error;
    rd_kafka_NewTopic_t *wanted = rd_kafka_NewTopic_new(topic, plan->partitions, plan->replication,
                                                        error.text, sizeof error.text);
    if (wanted == NULL) {
        return true;
    }
    struct request request =
        request_begin(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, check->timeout_ms);
    rd_kafka_AdminOptions_set_validate_only(request.options, 1, NULL, 0);
    rd_kafka_CreateTopics(client, &wanted, 1, request.options, request.queue);
    bool denied = false;
    if (request_wait(&request, &error) == 0) {
        size_t count = 0;
        const rd_kafka_topic_result_t **results = rd_kafka_CreateTopics_result_topics(
            rd_kafka_event_CreateTopics_result(request.answer), &count);
        denied = count == 1 && rd_kafka_topic_result_error(results[0]) ==
                                   RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    }
    request_end(&request);
    rd_kafka_NewTopic_destroy(wanted);
    if (denied) {
        report_denied(check, "topic", topic, "Create");
    }
    return !denied;
}
