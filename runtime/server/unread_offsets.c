#include "server/unread_offsets.h"

#include "base/alloc.h"
#include "config/subscription.h"
#include "kafka/convert.h"
#include "kafka/extent.h"
#include "kafka/group_positions.h"

#define TIMEOUT_MS 5000

/* A position beyond the end, or in an earlier topic of that name, says nothing of this log. */
static int64_t start_of(const struct extent *extent, int32_t partition,
                        const rd_kafka_topic_partition_list_t *positions) {
    struct span span = extent->spans[partition];
    const rd_kafka_topic_partition_t *position =
        rd_kafka_topic_partition_list_find(positions, extent->topic, partition);
    if (position == NULL || position->offset > span.end) {
        return span.start;
    }
    struct checkpoint checkpoint = checkpoint_from_position(position);
    bool is_replaced = topic_ids_differ(checkpoint.topic_id, extent->id);
    checkpoint_clear(&checkpoint);
    return is_replaced ? span.start : MAX(span.start, position->offset);
}

static void add_entry(struct unread *unread, const char *topic, int32_t partition,
                      struct span span) {
    rd_kafka_topic_partition_list_add(unread->starts, topic, partition)->offset = span.start;
    rd_kafka_topic_partition_list_add(unread->ends, topic, partition)->offset = span.end;
}

static int add_topic(struct unread *unread, rd_kafka_t *client, const char *topic,
                     const rd_kafka_topic_partition_list_t *positions, struct error *error) {
    struct extent extent;
    int result = extent_read(&extent, client, topic, TIMEOUT_MS, error);
    if (result == 0) {
        add_entry(unread, topic, RD_KAFKA_PARTITION_UA, (struct span){INT64_MAX, INT64_MAX});
        for (int32_t i = 0; i < extent.partitions; i++) {
            add_entry(unread, topic, i,
                      (struct span){start_of(&extent, i, positions), extent.spans[i].end});
        }
    }
    extent_free(&extent);
    return result;
}

static void add_sources(struct unread *unread, rd_kafka_t *client,
                        const rd_kafka_topic_partition_list_t *positions,
                        const rd_kafka_topic_partition_list_t *others) {
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_copy(others);
    for (int i = 0; i < positions->cnt; i++) {
        const char *topic = positions->elems[i].topic;
        if (rd_kafka_topic_partition_list_find(topics, topic, RD_KAFKA_PARTITION_UA) == NULL) {
            rd_kafka_topic_partition_list_add(topics, topic, RD_KAFKA_PARTITION_UA);
        }
    }
    for (int i = 0; i < topics->cnt; i++) {
        struct error error;
        if (add_topic(unread, client, topics->elems[i].topic, positions, &error) != 0) {
            log_warn(NULL, "the dedup rows of %s are kept for now: %s", topics->elems[i].topic,
                     error.text);
        }
    }
    rd_kafka_topic_partition_list_destroy(topics);
}

static int read_lanes(struct horizon *horizon, const struct config *config, rd_kafka_t *client,
                      const rd_kafka_topic_partition_list_t *others, struct error *error) {
    struct position_table *database = positions_open(config->postgres_url);
    struct group_positions sources = {
        .group = config->lanes[LANE_MAIN].group, .mode = config->commit_mode, .database = database};
    struct group_positions retries = sources;
    retries.group = config->lanes[LANE_RETRY].group;

    int result = group_positions_read(&sources, client, TIMEOUT_MS, error);
    if (result == 0) {
        add_sources(&horizon->sources, client, sources.chosen, others);
    }
    if (result == 0 && config->retry.topic != NULL) {
        result =
            group_positions_read(&retries, client, TIMEOUT_MS, error) != 0
                ? -1
                : add_topic(&horizon->retries, client, config->retry.topic, retries.chosen, error);
    }
    group_positions_free(&retries);
    group_positions_free(&sources);
    positions_close(database);
    return result;
}

static struct unread unread_new(void) {
    return (struct unread){rd_kafka_topic_partition_list_new(0),
                           rd_kafka_topic_partition_list_new(0)};
}

static void unread_free(struct unread *unread) {
    rd_kafka_topic_partition_list_destroy(unread->starts);
    rd_kafka_topic_partition_list_destroy(unread->ends);
}

struct horizon *horizon_read(const struct config *config,
                             const rd_kafka_topic_partition_list_t *others, struct error *error) {
    rd_kafka_t *client = group_positions_open_client(config, error);
    if (client == NULL) {
        return NULL;
    }
    struct horizon *horizon = xmalloc(sizeof *horizon);
    *horizon = (struct horizon){unread_new(), unread_new()};
    if (read_lanes(horizon, config, client, others, error) != 0) {
        horizon_free(horizon);
        horizon = NULL;
    }
    group_positions_close_client(client);
    return horizon;
}

void horizon_free(struct horizon *horizon) {
    if (horizon != NULL) {
        unread_free(&horizon->sources);
        unread_free(&horizon->retries);
        free(horizon);
    }
}

bool unread_is_finished(const struct unread *then, const struct unread *now,
                        const struct strings *topics) {
    for (int i = 0; i < now->starts->cnt; i++) {
        const rd_kafka_topic_partition_t *start = &now->starts->elems[i];
        const rd_kafka_topic_partition_t *end =
            rd_kafka_topic_partition_list_find(then->ends, start->topic, start->partition);
        /* A log that has been cut short may never reach its old end. */
        if (end != NULL && start->offset < MIN(end->offset, now->ends->elems[i].offset) &&
            (topics == NULL || subscription_find(topics, start->topic) != NULL)) {
            return false;
        }
    }
    return true;
}

rd_kafka_topic_partition_list_t *unread_lowest_starts(const struct unread *then,
                                                      const struct unread *now) {
    rd_kafka_topic_partition_list_t *lowest = rd_kafka_topic_partition_list_new(then->starts->cnt);
    for (int i = 0; i < then->starts->cnt; i++) {
        const rd_kafka_topic_partition_t *old = &then->starts->elems[i];
        const rd_kafka_topic_partition_t *new =
            rd_kafka_topic_partition_list_find(now->starts, old->topic, old->partition);
        if (new != NULL) {
            rd_kafka_topic_partition_list_add(lowest, old->topic, old->partition)->offset =
                MIN(old->offset, new->offset);
        }
    }
    return lowest;
}
