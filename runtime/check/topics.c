/* Whether the sources exist, and whether the topics that weir writes keep what it gives them. */
#include <inttypes.h>
#include <string.h>

#include "check/access.h"
#include "check/check.h"
#include "config/kafka_presets.h"
#include "config/subscription.h"
#include "config/units.h"

static bool is_missing(const struct topic_info *topic) {
    return topic->error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

static bool report_presence(struct check *check, const struct topic_info *topic,
                            const char *remedy) {
    if (topic->partitions > 0) {
        check_report(check, FINDING_OK, "topic %s has %" PRId32 " partition%s", topic->name,
                     topic->partitions, topic->partitions == 1 ? "" : "s");
    } else if (is_missing(topic)) {
        check_report(check, FINDING_ERROR, "topic %s does not exist; create it, or %s", topic->name,
                     remedy);
    } else {
        bool denied = topic->error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        check_report(check, FINDING_ERROR, "topic %s: %s%s", topic->name,
                     rd_kafka_err2str(topic->error), denied ? "; grant the ACLs above" : "");
    }
    return topic->partitions > 0;
}

static void check_pattern(struct check *check, const struct topics *topics, const char *text) {
    regex_t pattern;
    struct error error;
    if (pattern_compile(&pattern, text, &error) != 0) {
        check_report(check, FINDING_ERROR, "%s", error.text);
        return;
    }
    bool whole_name = kafka_uses_consumer_protocol(check->config);
    bool matched = false;
    for (size_t i = 0; i < topics->source_count && !matched; i++) {
        matched = pattern_matches(&pattern, topics->sources[i].name, whole_name);
    }
    regfree(&pattern);
    if (!matched) {
        check_report(check, FINDING_WARNING, "the pattern %s matches no topic yet%s", text,
                     whole_name ? "; with group.protocol = consumer it must match a whole name"
                                : "");
    }
}

static void check_sources(struct check *check, const struct topics *topics) {
    for (size_t i = 0; i < topics->source_count; i++) {
        report_presence(check, &topics->sources[i], "correct [main] topics");
    }
    for (size_t i = 0; i < check->config->topics.count; i++) {
        if (is_pattern(check->config->topics.items[i])) {
            check_pattern(check, topics, check->config->topics.items[i]);
        }
    }
}

static void check_durability(struct check *check, const char *name, const char *verb,
                             int32_t replication, int64_t min_insync_replicas) {
    if (replication < 2 || min_insync_replicas < 2) {
        check_report(check, FINDING_WARNING,
                     "topic %s %s replication %" PRId32 " and min.insync.replicas %" PRId64 ", so "
                     "acks=all can mean one copy; in production use 3 and 2",
                     name, verb, replication, min_insync_replicas);
    }
}

static void check_retry_retention(struct check *check, const char *name,
                                  const struct topic_settings *settings) {
    int64_t backoff_ms = config_total_backoff_ms(check->config);
    int64_t with_jitter_ms = backoff_ms + backoff_ms / 10;
    if (settings->retention_ms >= 0 && settings->retention_ms < with_jitter_ms) {
        check_report(check, FINDING_WARNING,
                     "topic %s keeps records for %s, but the backoff adds up to %s and jitter, so "
                     "records can expire between attempts; raise its retention.ms",
                     name, amount_format(MEASURE_TIME, settings->retention_ms).text,
                     amount_format(MEASURE_TIME, backoff_ms).text);
    }
    if (settings->retention_bytes >= 0) {
        check_report(check, FINDING_WARNING,
                     "topic %s drops a backlog above %s a partition; set its retention.bytes to -1",
                     name, amount_format(MEASURE_SIZE, settings->retention_bytes).text);
    }
}

static void check_dlq_retention(struct check *check, const char *name,
                                const struct topic_settings *settings) {
    if (settings->retention_ms >= 0) {
        check_report(check, FINDING_WARNING,
                     "dead letters in %s expire after %s; set its retention.ms to -1 to keep them",
                     name, amount_format(MEASURE_TIME, settings->retention_ms).text);
    }
    if (settings->retention_bytes >= 0) {
        check_report(check, FINDING_WARNING,
                     "dead letters in %s expire above %s a partition; set its retention.bytes to "
                     "-1 to keep them",
                     name, amount_format(MEASURE_SIZE, settings->retention_bytes).text);
    }
}

static void check_existing(struct check *check, rd_kafka_t *client, const struct topics *topics,
                           const struct topic_info *topic, const struct topic_plan *plan) {
    struct topic_settings settings;
    struct error error;
    if (topics_read_settings(client, topics, &topic, &settings, 1, check->timeout_ms, &error) !=
        0) {
        check_report(check, FINDING_WARNING, "topic %s is unchecked: %s", topic->name, error.text);
        return;
    }
    check_durability(check, topic->name, "has", topic->replication, settings.min_insync_replicas);
    if (settings.compacts) {
        check_report(check, FINDING_WARNING,
                     "topic %s is compacted, which drops a key's earlier records and refuses null "
                     "keys; set its cleanup.policy to delete",
                     topic->name);
    }
    if (settings.deletes && topic == &topics->retry) {
        check_retry_retention(check, topic->name, &settings);
    } else if (settings.deletes) {
        check_dlq_retention(check, topic->name, &settings);
    }
    if (settings.max_message_bytes <= plan->source_message_bytes) {
        check_report(check, FINDING_WARNING,
                     "topic %s has no room for a source's largest record and weir's headers; "
                     "raise its max.message.bytes to %" PRId64,
                     topic->name, plan->max_message_bytes);
    }
}

/* `no_plan` says why the sources' settings are unknown, or is NULL. */
static void check_future(struct check *check, rd_kafka_t *client, const char *name,
                         const struct topic_plan *plan, const char *no_plan) {
    if (no_plan != NULL) {
        check_report(check, FINDING_ERROR,
                     "topic %s does not exist, and weir cannot model it on the sources: %s; create "
                     "it, or grant the ACLs above",
                     name, no_plan);
    } else if (plan->partitions == 0) {
        check_report(check, FINDING_OK, "topic %s will be created once a source exists", name);
    } else if (check_may_create(check, client, name, plan)) {
        check_report(check, FINDING_OK, "topic %s will be created with %" PRId32 " partition%s",
                     name, plan->partitions, plan->partitions == 1 ? "" : "s");
        check_durability(check, name, "will have the sources'", plan->replication,
                         plan->min_insync_replicas);
    }
}

void check_topics(struct check *check, rd_kafka_t *client, const struct topics *topics) {
    check_sources(check, topics);

    struct topic_plan plan;
    struct error error;
    bool planned =
        topics_plan(client, check->config, topics, &plan, check->timeout_ms, &error) == 0;
    const struct {
        const struct topic_info *topic;
        bool create;
        const char *remedy;
    } outputs[] = {
        {&topics->retry, check->config->retry.create, "set [retry] create = true"},
        {&topics->dlq, check->config->dlq.create, "set [dlq] create = true"},
    };
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        const struct topic_info *topic = outputs[i].topic;
        if (topic->name == NULL) {
            continue;
        }
        if (is_missing(topic) && outputs[i].create) {
            check_future(check, client, topic->name, &plan, planned ? NULL : error.text);
        } else if (report_presence(check, topic, outputs[i].remedy)) {
            check_existing(check, client, topics, topic, &plan);
        }
    }
}
