#include "server/lag_probe.h"

#include "kafka/convert.h"
#include "kafka/groups.h"
#include "kafka/topic_bounds.h"

#define TIMEOUT_MS 2000
#define GROUP_PERIOD_MS 3000
#define BALANCE_PERIOD_MS 5000
#define ALL_ENDS_PERIOD_MS 10000
#define LAST_WAIT_MS 100

/* -1 when unknown. */
static int64_t known_end(const struct lag_probe *probe, const struct partition_view *partition) {
    const struct position *end = positions_find(
        &probe->ends, (struct topic_partition){partition->topic, partition->partition});
    return end != NULL ? end->checkpoint.offset : -1;
}

static void ask(void *context) {
    struct lag_probe *probe = context;
    rd_kafka_t *client = probe->cluster->producer;
    struct error ignored;
    positions_sort(&probe->asked_ends);
    rd_kafka_topic_partition_list_t *list = list_from_positions(&probe->asked_ends, 0);
    offsets_look_up(client, list, RD_KAFKA_OFFSET_END, TIMEOUT_MS, &ignored);
    for (int i = 0; i < list->cnt; i++) {
        if (list->elems[i].offset >= 0) {
            position_for(&probe->asked_ends, &list->elems[i])->checkpoint.offset =
                list->elems[i].offset;
        }
    }
    rd_kafka_topic_partition_list_destroy(list);
    if (probe->asks_group) {
        struct group_info group;
        struct group_member *members;
        bool known = group_describe_lane(client, probe->cluster->config, LANE_RETRY, &group,
                                         &members, TIMEOUT_MS, &ignored) == 0 &&
                     group.error == RD_KAFKA_RESP_ERR_NO_ERROR;
        group_members_free(members, group.members);
        probe->found_members = known ? (int64_t)group.members : -1;
    }
    if (probe->asks_balance) {
        probe->found_imbalance =
            balance_examine(client, probe->cluster->config, &probe->busy, TIMEOUT_MS);
    }
}

static void on_answered(void *context) {
    struct lag_probe *probe = context;
    positions_clear(&probe->ends);
    probe->ends = probe->asked_ends;
    probe->asked_ends = (struct positions){0};
    probe->retry_members = probe->asks_group ? probe->found_members : probe->retry_members;
    if (probe->asks_balance) {
        probe->imbalance = probe->found_imbalance;
    }
}

static void plan_balance(struct lag_probe *probe, const struct snapshot *snapshot) {
    const struct lane_view *lane = &snapshot->lanes[0];
    bool is_busy = snapshot->lane_count > 0 && lane->id == LANE_MAIN &&
                   balance_find_busy(snapshot, lane, &probe->busy);
    if (!is_busy || probe->busy.suspected.held != probe->imbalance.held) {
        probe->imbalance = (struct imbalance){0};
    }
    probe->asks_balance = is_busy && snapshot->now_ms >= probe->balance_due_at_ms;
    if (probe->asks_balance) {
        probe->balance_due_at_ms = snapshot->now_ms + BALANCE_PERIOD_MS;
    }
}

/* A partition whose fetches fail in silence looks idle, until its leader is asked. */
static void list_unfetched(struct lag_probe *probe, const struct lane_view *lane, bool all) {
    for (size_t i = 0; i < lane->partition_count; i++) {
        const struct partition_view *partition = &lane->partitions[i];
        int64_t end = known_end(probe, partition);
        if (all || !partition->fetching || end > partition->position) {
            struct topic_partition name = {partition->topic, partition->partition};
            positions_add(&probe->asked_ends, name)->checkpoint.offset = end;
        }
    }
}

void lag_probe_ask(struct lag_probe *probe, const struct snapshot *snapshot) {
    if (probe->background.is_busy) {
        return;
    }
    bool all = snapshot->uptime_ms >= probe->all_asked_at_ms + ALL_ENDS_PERIOD_MS;
    probe->all_asked_at_ms = all ? snapshot->uptime_ms : probe->all_asked_at_ms;
    probe->asks_group = snapshot->retry_topic != NULL && snapshot->now_ms >= probe->group_due_at_ms;
    for (size_t i = 0; i < snapshot->lane_count; i++) {
        list_unfetched(probe, &snapshot->lanes[i], all);
        probe->asks_group &= snapshot->lanes[i].id != LANE_RETRY;
    }
    if (probe->asks_group) {
        probe->group_due_at_ms = snapshot->now_ms + GROUP_PERIOD_MS;
    }
    plan_balance(probe, snapshot);
    if (probe->asked_ends.count > 0 || probe->asks_group || probe->asks_balance) {
        background_start(&probe->background, probe->cluster->loop, ask, on_answered, probe);
    } else {
        positions_clear(&probe->ends);
    }
}

void lag_probe_tell(const struct lag_probe *probe, struct snapshot *snapshot) {
    snapshot->retry_members = probe->retry_members;
    snapshot->imbalance = probe->imbalance;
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
    positions_clear(&probe->asked_ends);
    positions_clear(&probe->ends);
    return true;
}
