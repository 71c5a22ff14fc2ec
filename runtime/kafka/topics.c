/* Old libraries let a broker create a topic that a metadata request names, so with them this file
 * asks for all topics. One that has topic ids honours allow.auto.create.topics. */
#include "kafka/topics.h"

#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "config/subscription.h"
#include "kafka/client.h"
#include "kafka/compat.h"

#define ASK_AGAIN_MS 100

/* Of all topics, if `only` is NULL. */
static const rd_kafka_metadata_t *fetch_metadata(rd_kafka_t *client, const char *only,
                                                 int timeout_ms, struct error *error) {
    rd_kafka_topic_t *handle = only != NULL ? rd_kafka_topic_new(client, only, NULL) : NULL;
    if (only != NULL && handle == NULL) {
        error_set(error, "topic %s: %s", only, rd_kafka_err2str(rd_kafka_last_error()));
        return NULL;
    }
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client, only == NULL, handle, &metadata, timeout_ms);
    if (handle != NULL) {
        rd_kafka_topic_destroy(handle);
    }
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        error_set(error, "no broker answered (%s)", rd_kafka_err2str(code));
        return NULL;
    }
    return metadata;
}

/* The one that answered, unless that was a bootstrap address, which has no id. */
static int32_t live_broker(const rd_kafka_metadata_t *metadata) {
    bool known = metadata->orig_broker_id >= 0 || metadata->broker_cnt == 0;
    return known ? metadata->orig_broker_id : metadata->brokers[0].id;
}

/* Keeps the lowest replica count, since a partition that is being moved lists its old and new
 * replicas. */
void topic_add_partition(struct topic_info *topic, int32_t replicas) {
    topic->replication = topic->partitions++ == 0 ? replicas : MIN(topic->replication, replicas);
}

bool topic_is_missing(const struct topic_info *topic) {
    return topic->error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

bool topic_is_in_doubt(const struct topic_info *topic) {
    return topic->name != NULL && topic->partitions == 0 && !topic_is_missing(topic) &&
           topic->error != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED &&
           topic->error != RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
}

static struct topic_info describe(const rd_kafka_metadata_topic_t *topic) {
    struct topic_info info = {.name = xstrdup(topic->topic), .error = topic->err};
    for (int i = 0; topic->err == RD_KAFKA_RESP_ERR_NO_ERROR && i < topic->partition_cnt; i++) {
        topic_add_partition(&info, topic->partitions[i].replica_cnt);
    }
    return info;
}

static struct topic_info look_up(const rd_kafka_metadata_t *metadata, const char *name) {
    for (int i = 0; i < metadata->topic_cnt; i++) {
        if (strcmp(metadata->topics[i].topic, name) == 0) {
            return describe(&metadata->topics[i]);
        }
    }
    return (struct topic_info){.name = xstrdup(name),
                               .error = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART};
}

static void add_source(struct topics *topics, struct topic_info source) {
    if (topics_find(topics, source.name) != NULL) {
        free(source.name);
        return;
    }
    topics->sources =
        xreallocarray(topics->sources, topics->source_count + 1, sizeof *topics->sources);
    topics->sources[topics->source_count++] = source;
}

static int add_matches(struct topics *topics, const rd_kafka_metadata_t *metadata, const char *text,
                       struct error *error) {
    regex_t pattern;
    if (pattern_compile(&pattern, text, error) != 0) {
        return -1;
    }
    for (int i = 0; i < metadata->topic_cnt; i++) {
        if (pattern_matches(&pattern, metadata->topics[i].topic)) {
            add_source(topics, describe(&metadata->topics[i]));
        }
    }
    regfree(&pattern);
    return 0;
}

static int read_metadata(struct topics *topics, const rd_kafka_metadata_t *metadata,
                         const struct config *config, struct error *error) {
    topics->broker = live_broker(metadata);
    topics->broker_count = metadata->broker_cnt;
    if (config->retry.topic != NULL) {
        topics->retry = look_up(metadata, config->retry.topic);
    }
    topics->dlq = look_up(metadata, config->dlq.topic);
    for (size_t i = 0; i < config->topics.count; i++) {
        const char *item = config->topics.items[i];
        if (!is_pattern(item)) {
            add_source(topics, look_up(metadata, item));
        } else if (add_matches(topics, metadata, item, error) != 0) {
            return -1;
        }
    }
    return 0;
}

size_t topics_count(const struct topics *topics) {
    return topics->source_count + (topics->retry.name != NULL) + 1;
}

struct topic_info *topics_at(struct topics *topics, size_t index) {
    if (index < topics->source_count) {
        return &topics->sources[index];
    }
    return index + 1 < topics_count(topics) ? &topics->retry : &topics->dlq;
}

static int read_ids(rd_kafka_t *client, struct topics *topics, int timeout_ms,
                    struct error *error) {
    size_t count = topics_count(topics);
    struct topic_info **all = xcalloc(count, sizeof(struct topic_info *));
    for (size_t i = 0; i < count; i++) {
        all[i] = topics_at(topics, i);
    }
    int result = compat_read_topic_ids(client, topics->broker, all, count, timeout_ms, error);
    free(all);
    return result;
}

/* A cluster's whole list can be many megabytes. */
static bool needs_all_topics(const struct config *config) {
    for (size_t i = 0; i < config->topics.count; i++) {
        if (is_pattern(config->topics.items[i])) {
            return true;
        }
    }
    return !compat_has_topic_ids();
}

struct topics *topics_read(rd_kafka_t *client, const struct config *config, int timeout_ms,
                           struct error *error) {
    /* Any one topic finds a live broker, which then describes the rest. */
    const char *only = needs_all_topics(config) ? NULL : config->dlq.topic;
    const rd_kafka_metadata_t *metadata = fetch_metadata(client, only, timeout_ms, error);
    if (metadata == NULL) {
        return NULL;
    }
    struct topics *topics = xcalloc(1, sizeof *topics);
    int result = read_metadata(topics, metadata, config, error);
    rd_kafka_metadata_destroy(metadata);
    if (result != 0 || read_ids(client, topics, timeout_ms, error) != 0) {
        topics_free(topics);
        return NULL;
    }
    return topics;
}

void topics_free(struct topics *topics) {
    if (topics == NULL) {
        return;
    }
    for (size_t i = 0; i < topics->source_count; i++) {
        free(topics->sources[i].name);
    }
    free(topics->sources);
    free(topics->retry.name);
    free(topics->dlq.name);
    free(topics);
}

static bool is_called(const struct topic_info *topic, const char *name) {
    return topic->name != NULL && strcmp(topic->name, name) == 0;
}

const struct topic_info *topics_find(const struct topics *topics, const char *name) {
    for (size_t i = 0; i < topics->source_count; i++) {
        if (is_called(&topics->sources[i], name)) {
            return &topics->sources[i];
        }
    }
    if (is_called(&topics->retry, name)) {
        return &topics->retry;
    }
    return is_called(&topics->dlq, name) ? &topics->dlq : NULL;
}

/* The list of all topics leaves out those that may not be seen, as if they were missing. An old
 * library's consumer creates nothing by naming a topic, except on its mock cluster. */
static bool may_ask_by_name(rd_kafka_t *client, int timeout_ms) {
    return compat_has_topic_ids() ||
           (rd_kafka_type(client) == RD_KAFKA_CONSUMER && !client_is_on_mock(client, timeout_ms));
}

int topics_describe(rd_kafka_t *client, const char *name, struct topic_info *topic, int timeout_ms,
                    struct error *error) {
    int64_t until_ms = clock_now_ms() + timeout_ms;
    const char *only = may_ask_by_name(client, timeout_ms) ? name : NULL;
    for (;; poll(NULL, 0, ASK_AGAIN_MS)) {
        const rd_kafka_metadata_t *metadata = fetch_metadata(client, only, timeout_ms, error);
        if (metadata == NULL) {
            return error_set(error, "%s; `weir check` tests the connection", error->text);
        }
        *topic = look_up(metadata, name);
        rd_kafka_metadata_destroy(metadata);
        bool in_doubt = topic_is_in_doubt(topic);
        free(topic->name);
        topic->name = NULL;
        if (!in_doubt) {
            return 0;
        }
        if (clock_now_ms() >= until_ms) {
            return error_set(error, "cannot describe topic %s (%s); check its brokers", name,
                             rd_kafka_err2str(topic->error));
        }
    }
}

int topics_count_partitions(rd_kafka_t *client, const char *name, int32_t *count, int timeout_ms,
                            struct error *error) {
    struct topic_info topic = {0};
    *count = 0;
    if (topics_describe(client, name, &topic, timeout_ms, error) != 0) {
        return -1;
    }
    if (topic.partitions == 0 && !topic_is_missing(&topic)) {
        return error_set(
            error, "cannot describe topic %s (%s); check its name, and the Describe ACL on it",
            name, rd_kafka_err2str(topic.error));
    }
    *count = topic.partitions;
    return 0;
}

int topics_read_id(rd_kafka_t *client, const char *name, char id[TOPIC_ID_SIZE], int timeout_ms,
                   struct error *error) {
    id[0] = '\0';
    if (!compat_has_topic_ids()) {
        return 0;
    }
    /* Only to find a live broker. */
    const rd_kafka_metadata_t *metadata = fetch_metadata(client, name, timeout_ms, error);
    if (metadata == NULL) {
        return error_wrap(error, "cannot read the id of topic %s", name);
    }
    struct topic_info topic = look_up(metadata, name);
    int32_t broker = live_broker(metadata);
    rd_kafka_metadata_destroy(metadata);

    struct topic_info *only = &topic;
    int result = compat_read_topic_ids(client, broker, &only, 1, timeout_ms, error);
    if (result == 0 && topic.error != RD_KAFKA_RESP_ERR_NO_ERROR && !topic_is_missing(&topic)) {
        result = error_set(error, "%s", rd_kafka_err2str(topic.error));
    }
    memcpy(id, topic.id, TOPIC_ID_SIZE);
    free(topic.name);
    return result == 0 ? 0 : error_wrap(error, "cannot read the id of topic %s", name);
}
