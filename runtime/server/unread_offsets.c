#include "server/unread_offsets.h"

#include <string.h>

#include "base/alloc.h"
#include "config/subscription.h"
#include "kafka/convert.h"
#include "kafka/group_positions.h"
#include "kafka/topic_bounds.h"

#define TIMEOUT_MS 5000

/* A position beyond the end, or in an earlier topic of that name, says nothing of this log. */
static int64_t start_of(const struct topic_bounds *bounds, int32_t partition,
                        const rd_kafka_topic_partition_list_t *positions) {
    struct span span = bounds->spans[partition];
    const rd_kafka_topic_partition_t *position =
        rd_kafka_topic_partition_list_find(positions, bounds->topic, partition);
    if (position == NULL || position->offset > span.end) {
        return span.start;
    }
    struct checkpoint checkpoint = checkpoint_from_position(position);
    bool is_replaced = topic_ids_differ(checkpoint.topic_id, bounds->id);
    checkpoint_clear(&checkpoint);
    return is_replaced ? span.start : MAX(span.start, position->offset);
}

static void add_span(struct unread *unread, const char *topic, int32_t partition,
                     struct span span) {
    unread->spans = xreallocarray(unread->spans, unread->count + 1, sizeof *unread->spans);
    unread->spans[unread->count++] =
        (struct unread_span){xstrdup(topic), partition, span.start, span.end};
}

static int add_topic(struct unread *unread, rd_kafka_t *client, const char *topic,
                     const rd_kafka_topic_partition_list_t *positions, struct error *error) {
    struct topic_bounds bounds;
    int result = topic_bounds_read(&bounds, client, topic, TIMEOUT_MS, error);
    if (result == 0) {
        add_span(unread, topic, OTHER_PARTITIONS, (struct span){INT64_MAX, INT64_MAX});
        for (int32_t i = 0; i < bounds.partitions; i++) {
            add_span(unread, topic, i,
                     (struct span){start_of(&bounds, i, positions), bounds.spans[i].end});
        }
    }
    topic_bounds_free(&bounds);
    return result;
}

static void add_sources(struct unread *unread, rd_kafka_t *client,
                        const rd_kafka_topic_partition_list_t *positions,
                        const struct strings *others) {
    struct strings topics = {0};
    for (size_t i = 0; i < others->count; i++) {
        strings_add(&topics, others->items[i]);
    }
    for (int i = 0; i < positions->cnt; i++) {
        if (!strings_have(&topics, positions->elems[i].topic)) {
            strings_add(&topics, positions->elems[i].topic);
        }
    }
    for (size_t i = 0; i < topics.count; i++) {
        struct error error;
        if (add_topic(unread, client, topics.items[i], positions, &error) != 0) {
            log_warn(NULL, "the dedup rows of %s are kept for now: %s", topics.items[i],
                     error.text);
        }
    }
    strings_clear(&topics);
}

static int add_subscribed(struct unread *unread, rd_kafka_t *client,
                          const rd_kafka_topic_partition_list_t *positions,
                          const struct config *config, struct error *error) {
    struct topics *topics = topics_read(client, config, TIMEOUT_MS, error);
    if (topics == NULL) {
        return -1;
    }
    int result = 0;
    for (size_t i = 0; i < topics->source_count && result == 0; i++) {
        result = add_topic(unread, client, topics->sources[i].name, positions, error);
    }
    topics_free(topics);
    return result;
}

/* Without `others`, the sources are the subscribed topics. */
static int read_lanes(struct unread_offsets *offsets, const struct config *config,
                      rd_kafka_t *client, const struct strings *others, struct error *error) {
    struct position_table *database =
        config->dedup_store == STORE_POSTGRES ? position_table_open(config->postgres_url) : NULL;
    struct group_positions sources = {
        .group = config->lanes[LANE_MAIN].group, .mode = config->commit_mode, .database = database};
    struct group_positions retries = sources;
    retries.group = config->lanes[LANE_RETRY].group;

    int result = group_positions_read(&sources, client, TIMEOUT_MS, error);
    if (result == 0 && others != NULL) {
        add_sources(&offsets->sources, client, sources.chosen, others);
    } else if (result == 0) {
        result = add_subscribed(&offsets->sources, client, sources.chosen, config, error);
    }
    if (result == 0 && config->retry.topic != NULL) {
        result =
            group_positions_read(&retries, client, TIMEOUT_MS, error) != 0
                ? -1
                : add_topic(&offsets->retries, client, config->retry.topic, retries.chosen, error);
    }
    group_positions_free(&retries);
    group_positions_free(&sources);
    if (database != NULL) {
        position_table_close(database);
    }
    return result;
}

static void unread_free(struct unread *unread) {
    for (size_t i = 0; i < unread->count; i++) {
        free(unread->spans[i].topic);
    }
    free(unread->spans);
}

struct unread_offsets *unread_offsets_read(const struct config *config,
                                           const struct strings *others, struct error *error) {
    rd_kafka_t *client = group_positions_open_client(config, error);
    if (client == NULL) {
        return NULL;
    }
    struct unread_offsets *offsets = xcalloc(1, sizeof *offsets);
    if (read_lanes(offsets, config, client, others, error) != 0) {
        unread_offsets_free(offsets);
        offsets = NULL;
    }
    group_positions_close_client(client);
    return offsets;
}

struct unread_offsets *unread_offsets_read_subscribed(const struct config *config,
                                                      struct error *error) {
    return unread_offsets_read(config, NULL, error);
}

void unread_offsets_free(struct unread_offsets *offsets) {
    if (offsets != NULL) {
        unread_free(&offsets->sources);
        unread_free(&offsets->retries);
        free(offsets);
    }
}

static const struct unread_span *same_partition(const struct unread *unread,
                                                const struct unread_span *wanted) {
    for (size_t i = 0; i < unread->count; i++) {
        const struct unread_span *span = &unread->spans[i];
        if (span->partition == wanted->partition && strcmp(span->topic, wanted->topic) == 0) {
            return span;
        }
    }
    return NULL;
}

bool unread_is_finished(const struct unread *then, const struct unread *now,
                        const struct strings *topics) {
    for (size_t i = 0; i < now->count; i++) {
        const struct unread_span *new = &now->spans[i];
        const struct unread_span *old = same_partition(then, new);
        /* A log that has been cut short may never reach its old end. */
        if (old != NULL && new->start < MIN(old->end, new->end) &&
            (topics == NULL || subscription_find(topics, new->topic) != NULL)) {
            return false;
        }
    }
    return true;
}

struct prune_start *unread_lowest_starts(const struct unread *then, const struct unread *now,
                                         size_t *count) {
    struct prune_start *lowest = xcalloc(then->count + 1, sizeof *lowest);
    *count = 0;
    for (size_t i = 0; i < then->count; i++) {
        const struct unread_span *old = &then->spans[i];
        const struct unread_span *new = same_partition(now, old);
        if (new != NULL) {
            lowest[(*count)++] =
                (struct prune_start){old->topic, old->partition, MIN(old->start, new->start)};
        }
    }
    return lowest;
}
