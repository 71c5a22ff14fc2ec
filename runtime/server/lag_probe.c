#include "server/lag_probe.h"

#include <string.h>

#include "base/alloc.h"
#include "kafka/groups.h"

#define TIMEOUT_MS 2000
#define GROUP_PERIOD_MS 3000
#define ALL_ENDS_PERIOD_MS 10000
#define LAST_WAIT_MS 100

void lag_probe_init(struct lag_probe *probe) {
    *probe = (struct lag_probe){.retry_members = -1};
}

static void drop_list(rd_kafka_topic_partition_list_t **list) {
    if (*list != NULL) {
        rd_kafka_topic_partition_list_destroy(*list);
        *list = NULL;
    }
}

static int compare_positions(const void *left, const void *right) {
    const rd_kafka_topic_partition_t *a = left;
    const rd_kafka_topic_partition_t *b = right;
    int order = strcmp(a->topic, b->topic);
    return order != 0 ? order : (a->partition > b->partition) - (a->partition < b->partition);
}

/* -1 when unknown. */
static int64_t known_end(const struct lag_probe *probe, const struct partition_view *partition) {
    if (probe->ends == NULL) {
        return -1;
    }
    rd_kafka_topic_partition_t name = {.topic = partition->topic,
                                       .partition = partition->partition};
    const rd_kafka_topic_partition_t *found = bsearch(
        &name, probe->ends->elems, (size_t)probe->ends->cnt, sizeof name, compare_positions);
    return found != NULL ? found->offset : -1;
}

static void ask(void *context) {
    struct lag_probe *probe = context;
    if (probe->asked_ends != NULL) {
        /* A partition without an answer keeps its negative offset. */
        rd_kafka_offsets_for_times(probe->client, probe->asked_ends, TIMEOUT_MS);
    }
    if (probe->asked_group != NULL) {
        struct group_info group;
        struct error error;
        bool known =
            group_describe(probe->client, probe->asked_group, &group, TIMEOUT_MS, &error) == 0 &&
            group.error == RD_KAFKA_RESP_ERR_NO_ERROR;
        probe->found_members = known ? (int64_t)group.members : -1;
    }
}

static void on_answered(void *context) {
    struct lag_probe *probe = context;
    rd_kafka_topic_partition_list_t *ends = probe->asked_ends;
    for (int i = 0; ends != NULL && i < ends->cnt; i++) {
        rd_kafka_topic_partition_t *end = &ends->elems[i];
        if (end->offset < 0) { /* an old answer is nearer the truth than none */
            end->offset = known_end(
                probe, &(struct partition_view){.topic = end->topic, .partition = end->partition});
        }
    }
    if (ends != NULL) {
        qsort(ends->elems, (size_t)ends->cnt, sizeof *ends->elems, compare_positions);
    }
    drop_list(&probe->ends);
    probe->ends = ends;
    probe->asked_ends = NULL;
    if (probe->asked_group != NULL) {
        probe->retry_members = probe->found_members;
        free(probe->asked_group);
        probe->asked_group = NULL;
    }
}

/* A partition whose fetches fail in silence looks idle, until its leader is asked. */
static void list_unfetched(struct lag_probe *probe, const struct lane_view *lane, bool all) {
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        if (all || !partition->fetching || known_end(probe, partition) > partition->position) {
            if (probe->asked_ends == NULL) {
                probe->asked_ends = rd_kafka_topic_partition_list_new(0);
            }
            rd_kafka_topic_partition_list_add(probe->asked_ends, partition->topic,
                                              partition->partition)
                ->offset = RD_KAFKA_OFFSET_END;
        }
    }
}

void lag_probe_ask(struct lag_probe *probe, const struct cluster *cluster,
                   const struct snapshot *snapshot) {
    if (probe->background.is_busy) {
        return;
    }
    bool retries_elsewhere = snapshot->retry_topic != NULL;
    bool all = snapshot->uptime_ms >= probe->all_asked_at_ms + ALL_ENDS_PERIOD_MS;
    probe->all_asked_at_ms = all ? snapshot->uptime_ms : probe->all_asked_at_ms;
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        list_unfetched(probe, &snapshot->lanes[i], all);
        retries_elsewhere &= snapshot->lanes[i].id != LANE_RETRY;
    }
    if (retries_elsewhere && snapshot->now_ms >= probe->group_due_at_ms) {
        probe->group_due_at_ms = snapshot->now_ms + GROUP_PERIOD_MS;
        probe->asked_group = xstrdup(snapshot->retry_group);
    }
    if (probe->asked_ends == NULL && probe->asked_group == NULL) {
        drop_list(&probe->ends);
        return;
    }
    probe->client = cluster->producer; /* whose connections wait behind no fetch */
    background_start(&probe->background, cluster->loop, ask, on_answered, probe);
}

void lag_probe_tell(const struct lag_probe *probe, struct snapshot *snapshot) {
    snapshot->retry_members = probe->retry_members;
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        struct lane_view *lane = &snapshot->lanes[i];
        for (size_t j = 0; j < lane->partition_count; j++) {
            int64_t end = known_end(probe, &lane->partitions[j]);
            lane->partitions[j].end = MAX(lane->partitions[j].end, end);
        }
    }
}

bool lag_probe_close(struct lag_probe *probe) {
    if (!background_await(&probe->background, LAST_WAIT_MS)) {
        return false;
    }
    drop_list(&probe->asked_ends);
    drop_list(&probe->ends);
    free(probe->asked_group);
    return true;
}
