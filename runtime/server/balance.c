#include "server/balance.h"

#include <string.h>

#include "admin/diagnosis.h"
#include "kafka/group_positions.h"
#include "kafka/groups.h"
#include "kafka/topic_bounds.h"

/* A member has little to do if its lag is this many times smaller than the topic's backlog here. */
#define IDLE_DIVISOR 10

bool balance_find_busy(const struct snapshot *snapshot, const struct lane_view *lane,
                       struct busy_topic *busy) {
    *busy = (struct busy_topic){0};
    const struct partition_view *end = lane->partitions + lane->partition_count;
    for (const struct partition_view *next = lane->partitions; next < end;) {
        const char *name = next->topic;
        struct busy_topic topic = {0};
        bool is_behind = false;
        for (; next < end && strcmp(next->topic, name) == 0; next++) {
            enum partition_verdict verdict = judge_partition(snapshot, lane, next);
            is_behind |= verdict == PARTITION_LAGGING || verdict == PARTITION_STALLED;
            topic.backlog += MAX(partition_backlog(next), 0);
            topic.suspected.held++;
        }
        if (is_behind && topic.suspected.held > 1 && topic.backlog > busy->backlog) {
            snprintf(topic.suspected.topic, sizeof topic.suspected.topic, "%s", name);
            *busy = topic;
        }
    }
    return busy->backlog > lane->metrics.workers;
}

static int64_t count_of_topic(const rd_kafka_topic_partition_list_t *list, const char *topic) {
    int64_t count = 0;
    for (int i = 0; i < list->cnt; i++) {
        count += strcmp(list->elems[i].topic, topic) == 0;
    }
    return count;
}

/* An end that is unknown counts as any lag. */
static bool lags_less(const rd_kafka_topic_partition_list_t *assignment,
                      const rd_kafka_topic_partition_list_t *ends,
                      const rd_kafka_topic_partition_list_t *commits, int64_t limit) {
    for (int i = 0; i < assignment->cnt; i++) {
        const rd_kafka_topic_partition_t *own = &assignment->elems[i];
        const rd_kafka_topic_partition_t *end =
            rd_kafka_topic_partition_list_find(ends, own->topic, own->partition);
        const rd_kafka_topic_partition_t *commit =
            rd_kafka_topic_partition_list_find(commits, own->topic, own->partition);
        if (end == NULL || end->offset < 0) {
            return false;
        }
        limit -= MAX(end->offset - (commit != NULL ? MAX(commit->offset, 0) : 0), 0);
    }
    return limit >= 0;
}

/* Of those that could take a partition of the topic and still have no more than this instance. */
static int64_t count_idle(rd_kafka_t *client, const struct config *config,
                          const struct group_member *members, size_t count,
                          const struct busy_topic *busy, int timeout_ms) {
    struct error ignored;
    rd_kafka_topic_partition_list_t *commits =
        group_read_commits(config, LANE_MAIN, timeout_ms, &ignored);
    if (commits == NULL) {
        return 0;
    }
    rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_topic_partition_list_t *own = members[i].assignment;
        for (int j = 0; j < own->cnt; j++) {
            rd_kafka_topic_partition_list_add(ends, own->elems[j].topic, own->elems[j].partition);
        }
    }
    offsets_look_up(client, ends, RD_KAFKA_OFFSET_END, timeout_ms, &ignored);
    int64_t idle = 0;
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_topic_partition_list_t *own = members[i].assignment;
        idle += count_of_topic(own, busy->suspected.topic) + 1 < busy->suspected.held &&
                lags_less(own, ends, commits, busy->backlog / IDLE_DIVISOR);
    }
    rd_kafka_topic_partition_list_destroy(ends);
    rd_kafka_topic_partition_list_destroy(commits);
    return idle;
}

struct imbalance balance_examine(rd_kafka_t *client, const struct config *config,
                                 const struct busy_topic *busy, int timeout_ms) {
    struct group_info info;
    struct group_member *members = NULL;
    struct error ignored;
    if (group_describe_lane(client, config, LANE_MAIN, &info, &members, timeout_ms, &ignored) !=
        0) {
        return (struct imbalance){0};
    }
    struct imbalance found = busy->suspected;
    found.broker_assigns = strcmp(info.assignor, "uniform") == 0;
    int64_t fewest = found.held;
    for (size_t i = 0; i < info.members; i++) {
        int64_t held = count_of_topic(members[i].assignment, found.topic);
        found.partitions += held;
        fewest = MIN(fewest, held);
    }
    if (strcmp(info.state, "Stable") == 0 && strcmp(info.assignor, "range") != 0 &&
        fewest + 1 < found.held && found.held <= found.partitions) {
        found.idle_members = count_idle(client, config, members, info.members, busy, timeout_ms);
    }
    group_members_free(members, info.members);
    return found.idle_members > 0 ? found : (struct imbalance){0};
}
