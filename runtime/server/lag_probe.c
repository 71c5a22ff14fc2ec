#include "server/lag_probe.h"

#include <string.h>

#include "base/alloc.h"
#include "kafka/groups.h"

#define TIMEOUT_MS 2000
#define GROUP_PERIOD_MS 3000
#define ALL_ENDS_PERIOD_MS 10000
#define LAST_WAIT_MS 100

void lookout_init(struct lookout *lookout) {
    *lookout = (struct lookout){.retry_members = -1};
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
static int64_t known_end(const struct lookout *lookout, const struct partition_view *partition) {
    if (lookout->ends == NULL) {
        return -1;
    }
    rd_kafka_topic_partition_t name = {.topic = partition->topic,
                                       .partition = partition->partition};
    const rd_kafka_topic_partition_t *found = bsearch(
        &name, lookout->ends->elems, (size_t)lookout->ends->cnt, sizeof name, compare_positions);
    return found != NULL ? found->offset : -1;
}

static void ask(void *context) {
    struct lookout *lookout = context;
    if (lookout->asked_ends != NULL) {
        /* A partition without an answer keeps its negative offset. */
        rd_kafka_offsets_for_times(lookout->client, lookout->asked_ends, TIMEOUT_MS);
    }
    if (lookout->asked_group != NULL) {
        struct group_info group;
        struct error error;
        bool known = group_describe(lookout->client, lookout->asked_group, &group, TIMEOUT_MS,
                                    &error) == 0 &&
                     group.error == RD_KAFKA_RESP_ERR_NO_ERROR;
        lookout->found_members = known ? (int64_t)group.members : -1;
    }
}

static void on_answered(void *context) {
    struct lookout *lookout = context;
    rd_kafka_topic_partition_list_t *ends = lookout->asked_ends;
    for (int i = 0; ends != NULL && i < ends->cnt; i++) {
        rd_kafka_topic_partition_t *end = &ends->elems[i];
        if (end->offset < 0) { /* an old answer is nearer the truth than none */
            end->offset = known_end(lookout, &(struct partition_view){.topic = end->topic,
                                                                      .partition = end->partition});
        }
    }
    if (ends != NULL) {
        qsort(ends->elems, (size_t)ends->cnt, sizeof *ends->elems, compare_positions);
    }
    drop_list(&lookout->ends);
    lookout->ends = ends;
    lookout->asked_ends = NULL;
    if (lookout->asked_group != NULL) {
        lookout->retry_members = lookout->found_members;
        free(lookout->asked_group);
        lookout->asked_group = NULL;
    }
}

/* A partition whose fetches fail in silence looks idle, until its leader is asked. */
static void list_unfetched(struct lookout *lookout, const struct lane_view *lane, bool all) {
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        if (all || !partition->fetching || known_end(lookout, partition) > partition->position) {
            if (lookout->asked_ends == NULL) {
                lookout->asked_ends = rd_kafka_topic_partition_list_new(0);
            }
            rd_kafka_topic_partition_list_add(lookout->asked_ends, partition->topic,
                                              partition->partition)
                ->offset = RD_KAFKA_OFFSET_END;
        }
    }
}

void lookout_ask(struct lookout *lookout, const struct commons *commons,
                 const struct snapshot *snapshot) {
    if (lookout->background.is_busy) {
        return;
    }
    bool retries_elsewhere = snapshot->retry_topic != NULL;
    bool all = snapshot->uptime_ms >= lookout->all_asked_at_ms + ALL_ENDS_PERIOD_MS;
    lookout->all_asked_at_ms = all ? snapshot->uptime_ms : lookout->all_asked_at_ms;
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        list_unfetched(lookout, &snapshot->lanes[i], all);
        retries_elsewhere &= snapshot->lanes[i].id != LANE_RETRY;
    }
    if (retries_elsewhere && snapshot->now_ms >= lookout->group_due_at_ms) {
        lookout->group_due_at_ms = snapshot->now_ms + GROUP_PERIOD_MS;
        lookout->asked_group = xstrdup(snapshot->retry_group);
    }
    if (lookout->asked_ends == NULL && lookout->asked_group == NULL) {
        drop_list(&lookout->ends);
        return;
    }
    lookout->client = commons->producer; /* whose connections wait behind no fetch */
    background_start(&lookout->background, commons->loop, ask, on_answered, lookout);
}

void lookout_tell(const struct lookout *lookout, struct snapshot *snapshot) {
    snapshot->retry_members = lookout->retry_members;
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        struct lane_view *lane = &snapshot->lanes[i];
        for (size_t j = 0; j < lane->partition_count; j++) {
            int64_t end = known_end(lookout, &lane->partitions[j]);
            lane->partitions[j].end = MAX(lane->partitions[j].end, end);
        }
    }
}

bool lookout_close(struct lookout *lookout) {
    if (!background_await(&lookout->background, LAST_WAIT_MS)) {
        return false;
    }
    drop_list(&lookout->asked_ends);
    drop_list(&lookout->ends);
    free(lookout->asked_group);
    return true;
}
