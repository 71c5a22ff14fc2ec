#include "server/wind_down.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "kafka/convert.h"
#include "kafka/group_positions.h"
#include "kafka/groups.h"

#define PERIOD_MS 250
#define TIMEOUT_MS 10000

void wind_down_set(struct wind_down *wind_down, bool is_on) {
    wind_down->is_on = is_on;
    wind_down->is_done = wind_down->has_ends = false;
    wind_down->is_stale = true;
    wind_down->records_left = wind_down->retries_left = -1;
    wind_down->next_at_ms = 0;
}

void wind_down_free(struct wind_down *wind_down) {
    if (wind_down->client != NULL) {
        group_positions_close_client(wind_down->client);
    }
    topic_bounds_free(&wind_down->ends);
    free(wind_down->problem);
}

/* The background job. */

static int64_t count_unfinished(const rd_kafka_topic_partition_t *position, struct span span) {
    struct checkpoint commit =
        position != NULL ? checkpoint_from_position(position) : NO_CHECKPOINT;
    int64_t from = MAX(span.start, commit.offset);
    int64_t count = MAX(0, span.end - from);
    for (size_t i = 0; i < commit.finished_count; i++) {
        const struct range *range = &commit.finished[i];
        count -= MAX(0, MIN(range->end, span.end) - MAX(range->start, from));
    }
    checkpoint_clear(&commit);
    return count;
}

static int count_retries(struct wind_down *wind_down, const struct config *config) {
    struct topic_bounds *ends = &wind_down->ends;
    if (ends->topic == NULL && topic_bounds_read(ends, wind_down->client, config->retry.topic,
                                                 TIMEOUT_MS, &wind_down->error) != 0) {
        topic_bounds_free(ends);
        return -1;
    }
    rd_kafka_topic_partition_list_t *commits = group_read_offsets(
        wind_down->client, config->lanes[LANE_RETRY].group, TIMEOUT_MS, &wind_down->error);
    if (commits == NULL) {
        return -1;
    }
    for (int32_t i = 0; i < ends->partitions; i++) {
        wind_down->counted_retries += count_unfinished(
            rd_kafka_topic_partition_list_find(commits, ends->topic, i), ends->spans[i]);
    }
    rd_kafka_topic_partition_list_destroy(commits);
    return 0;
}

static int count_letters(struct wind_down *wind_down, const struct config *config) {
    struct topic_bounds bounds;
    int result = topic_bounds_read(&bounds, wind_down->client, config->dlq.topic, TIMEOUT_MS,
                                   &wind_down->error);
    for (int32_t i = 0; result == 0 && i < bounds.partitions; i++) {
        wind_down->counted_letters += bounds.spans[i].end - bounds.spans[i].start;
    }
    topic_bounds_free(&bounds);
    return result;
}

static void look(void *context) {
    struct wind_down *wind_down = context;
    const struct config *config = wind_down->cluster->config;
    if (wind_down->client == NULL) {
        wind_down->client = group_positions_open_client(config, &wind_down->error);
    }
    wind_down->counted_retries = wind_down->counted_letters = 0;
    wind_down->has_failed =
        wind_down->client == NULL ||
        (config->retry.topic != NULL && count_retries(wind_down, config) != 0) ||
        (wind_down->counted_retries == 0 && count_letters(wind_down, config) != 0);
    /* It would go on asking a broker that is no longer the coordinator. */
    if (wind_down->has_failed && wind_down->client != NULL) {
        group_positions_close_client(wind_down->client);
        wind_down->client = NULL;
    }
}

/* The poll thread. */

static void take_look(void *context) {
    struct wind_down *wind_down = context;
    free(wind_down->problem);
    wind_down->problem = wind_down->has_failed ? xstrdup(wind_down->error.text) : NULL;
    if (!wind_down->has_failed && !wind_down->is_stale) {
        wind_down->has_ends = true;
        wind_down->retries_left = wind_down->counted_retries;
        wind_down->letters = wind_down->counted_letters;
        wind_down->is_done = wind_down->retries_left == 0;
    }
}

int64_t wind_down_turn(struct wind_down *wind_down, int64_t now_ms) {
    if (!wind_down->is_on || wind_down->is_done) {
        return NEVER;
    }
    if (now_ms < wind_down->next_at_ms) {
        return wind_down->next_at_ms;
    }
    wind_down->next_at_ms = now_ms + PERIOD_MS;
    wind_down->records_left =
        wind_down->main_lane != NULL ? lane_count_left(wind_down->main_lane) : 0;
    if (wind_down->records_left != 0) {
        wind_down->has_ends = false;
        wind_down->is_stale = true;
    } else if (!wind_down->background.is_busy) {
        if (!wind_down->has_ends) {
            topic_bounds_free(&wind_down->ends);
        }
        wind_down->is_stale = false;
        background_start(&wind_down->background, wind_down->cluster->loop, look, take_look,
                         wind_down);
    }
    return wind_down->next_at_ms;
}

void wind_down_log_progress(const struct wind_down *wind_down) {
    if (wind_down->problem != NULL) {
        log_warn(NULL, "cannot tell whether the retries have finished: %s", wind_down->problem);
    } else if (wind_down->records_left > 0) {
        log_info(NULL, "offsets left: %" PRId64, wind_down->records_left);
    } else if (wind_down->retries_left > 0) {
        log_info(NULL, "retries left: %" PRId64, wind_down->retries_left);
    }
}

/* A transaction's markers take offsets too, so the number of letters is not told. */
void wind_down_log_end(const struct wind_down *wind_down) {
    const struct config *config = wind_down->cluster->config;
    if (wind_down->letters > 0) {
        log_warn(NULL,
                 "the range has finished, with dead letters; `weir dlq summary --topic %s --group "
                 "%s` shows them",
                 config->dlq.topic, config->lanes[LANE_MAIN].group);
    } else {
        log_info(NULL, "the range has finished, with no dead letter");
    }
}
