/* Reads topics' settings, and creates the retry and dead-letter topics so that they can hold
 * whatever the sources do, at least as safely and as long. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "config/units.h"
#include "kafka/request.h"
#include "kafka/topics.h"

#define FOR_EVER (-1)
/* A retry backlog should outlast a long weekend, however briefly the sources keep records. */
#define LEAST_RETRY_RETENTION_MS (7 * DAY)
/* A copy has more headers, and may compress far worse than the original did in its batch. */
#define SIZE_HEADROOM_FACTOR 2
#define LEAST_MESSAGE_BYTES (8 * MEGABYTE)

static void take_setting(struct topic_settings *settings, const char *name, const char *value) {
    int64_t number = strtoll(value, NULL, 10);
    if (strcmp(name, "retention.ms") == 0) {
        settings->retention_ms = number;
    } else if (strcmp(name, "retention.bytes") == 0) {
        settings->retention_bytes = number;
    } else if (strcmp(name, "max.message.bytes") == 0) {
        settings->max_message_bytes = number;
    } else if (strcmp(name, "min.insync.replicas") == 0) {
        settings->min_insync_replicas = number;
    } else if (strcmp(name, "cleanup.policy") == 0) {
        settings->compacts = strstr(value, "compact") != NULL;
        settings->deletes = strstr(value, "delete") != NULL;
    }
}

static int take_settings(struct topic_settings *settings, const rd_kafka_ConfigResource_t *resource,
                         struct error *error) {
    rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(resource);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error_set(error, "%s: %s", rd_kafka_ConfigResource_name(resource),
                         rd_kafka_err2str(code));
    }
    *settings = (struct topic_settings){
        .retention_ms = FOR_EVER, .retention_bytes = FOR_EVER, .min_insync_replicas = 1};
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++) {
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        if (value != NULL) {
            take_setting(settings, rd_kafka_ConfigEntry_name(entries[i]), value);
        }
    }
    return 0;
}

/* The library lists the answers in the order of the request. */
static int take_all_settings(struct topic_settings *settings, size_t count,
                             rd_kafka_event_t *answer, struct error *error) {
    size_t answered = 0;
    const rd_kafka_ConfigResource_t **resources = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(answer), &answered);
    if (answered != count) {
        return error_set(error, "the broker described %zu of %zu topics", answered, count);
    }
    for (size_t i = 0; i < count; i++) {
        if (take_settings(&settings[i], resources[i], error) != 0) {
            return -1;
        }
    }
    return 0;
}

int topics_read_settings(rd_kafka_t *client, const struct topics *survey,
                         const struct topic_info *const *topics, struct topic_settings *settings,
                         size_t count, int timeout_ms, struct error *error) {
    rd_kafka_ConfigResource_t **resources = xcalloc(count, sizeof(rd_kafka_ConfigResource_t *));
    for (size_t i = 0; i < count; i++) {
        resources[i] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topics[i]->name);
    }
    struct request request = request_begin(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, timeout_ms);
    request_address(&request, survey->broker);
    rd_kafka_DescribeConfigs(client, resources, count, request.options, request.queue);
    int result = request_wait(&request, error);
    if (result == 0) {
        result = take_all_settings(settings, count, request.answer, error);
    }
    request_end(&request);
    rd_kafka_ConfigResource_destroy_array(resources, count);
    free(resources);
    return result == 0 ? 0 : error_wrap(error, "cannot read topic settings (DescribeConfigs)");
}

static void widen(struct topic_plan *plan, const struct topic_info *source,
                  const struct topic_settings *settings) {
    plan->partitions = MAX(plan->partitions, source->partitions);
    plan->replication = MAX(plan->replication, source->replication);
    plan->min_insync_replicas =
        MAX(plan->min_insync_replicas, MIN(settings->min_insync_replicas, source->replication));
    plan->max_message_bytes =
        MAX(plan->max_message_bytes,
            MIN(settings->max_message_bytes * SIZE_HEADROOM_FACTOR, INT32_MAX));
    plan->source_message_bytes = MAX(plan->source_message_bytes, settings->max_message_bytes);
    if (settings->retention_ms < 0 || !settings->deletes) {
        plan->retention_ms = FOR_EVER;
    } else if (plan->retention_ms != FOR_EVER) {
        plan->retention_ms = MAX(plan->retention_ms, settings->retention_ms);
    }
}

int topics_plan(rd_kafka_t *client, const struct config *config, const struct topics *topics,
                struct topic_plan *plan, int timeout_ms, struct error *error) {
    *plan = (struct topic_plan){
        .retention_ms = MAX(LEAST_RETRY_RETENTION_MS, 2 * config_total_backoff_ms(config)),
        .max_message_bytes = LEAST_MESSAGE_BYTES,
        .min_insync_replicas = 1,
    };
    const struct topic_info **sources =
        xcalloc(topics->source_count + 1, sizeof(struct topic_info *));
    size_t count = 0;
    for (size_t i = 0; i < topics->source_count; i++) {
        if (topics->sources[i].partitions > 0) {
            sources[count++] = &topics->sources[i];
        }
    }
    struct topic_settings *settings = xcalloc(count + 1, sizeof *settings);
    int result = 0;
    if (count > 0) {
        result = topics_read_settings(client, topics, sources, settings, count, timeout_ms, error);
    }
    for (size_t i = 0; i < count && result == 0; i++) {
        widen(plan, sources[i], &settings[i]);
    }
    free(settings);
    free(sources);
    return result;
}

static void set_number(rd_kafka_NewTopic_t *topic, const char *name, int64_t number) {
    char value[24];
    snprintf(value, sizeof value, "%" PRId64, number);
    rd_kafka_NewTopic_set_config(topic, name, value);
}

static int check_created(const struct topic_plan *plan, rd_kafka_event_t *answer,
                         struct error *error) {
    size_t count = 0;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &count);
    if (count != 1) {
        return error_set(error, "the broker's answer names %zu topics", count);
    }
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(results[0]);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        log_info(NULL, "created topic %s (partitions %" PRId32 ", replication %" PRId32 ")",
                 rd_kafka_topic_result_name(results[0]), plan->partitions, plan->replication);
    } else if (code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) {
        const char *cause = rd_kafka_topic_result_error_string(results[0]);
        return error_set(error, "%s", cause != NULL ? cause : rd_kafka_err2str(code));
    }
    return 0;
}

static int create(rd_kafka_t *client, const char *name, const struct topic_plan *plan,
                  int timeout_ms, struct error *error) {
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, plan->partitions, plan->replication,
                                                       error->text, sizeof error->text);
    if (topic == NULL) {
        return -1;
    }
    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "delete");
    set_number(topic, "retention.ms", plan->retention_ms);
    set_number(topic, "retention.bytes", FOR_EVER);
    set_number(topic, "max.message.bytes", plan->max_message_bytes);
    set_number(topic, "min.insync.replicas", plan->min_insync_replicas);

    struct request request = request_begin(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, timeout_ms);
    rd_kafka_AdminOptions_set_operation_timeout(request.options, timeout_ms, NULL, 0);
    rd_kafka_CreateTopics(client, &topic, 1, request.options, request.queue);
    int result = request_wait(&request, error);
    if (result == 0) {
        result = check_created(plan, request.answer, error);
    }
    request_end(&request);
    rd_kafka_NewTopic_destroy(topic);
    return result;
}

static bool should_create(const struct output_config *output, const struct topic_info *topic) {
    return output->topic != NULL && output->create &&
           topic->error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

static int explain(const char *name, struct error *error) {
    struct error cause = *error;
    return error_set(error,
                     "cannot create topic %s: %s; create it by hand, or see the ACLs that "
                     "`weir check` lists",
                     name, cause.text);
}

int topics_create_missing(rd_kafka_t *client, const struct config *config,
                          const struct topics *topics, int timeout_ms, struct error *error) {
    bool retry = should_create(&config->retry, &topics->retry);
    bool dlq = should_create(&config->dlq, &topics->dlq);
    if (!retry && !dlq) {
        return 0;
    }
    struct topic_plan plan;
    if (topics_plan(client, config, topics, &plan, timeout_ms, error) != 0) {
        return explain(retry ? config->retry.topic : config->dlq.topic, error);
    }
    if (plan.partitions == 0) {
        return 0;
    }
    /* A refusal of one does not stop the other. */
    int result = retry + dlq;
    if (retry && create(client, config->retry.topic, &plan, timeout_ms, error) != 0) {
        result = explain(config->retry.topic, error);
    }
    plan.retention_ms = FOR_EVER;
    if (dlq && create(client, config->dlq.topic, &plan, timeout_ms, error) != 0) {
        result = explain(config->dlq.topic, error);
    }
    return result;
}
