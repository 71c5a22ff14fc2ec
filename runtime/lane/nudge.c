#include "lane/nudge.h"

#include "lane/claim.h"
#include "lane/lane.h"

#define TIMEOUT_MS 3000

static void ask(void *context) {
    const struct lane *lane = context;
    rd_kafka_offsets_for_times(lane->consumer, lane->nudge.partitions, TIMEOUT_MS);
}

static void on_answered(void *context) {
    struct lane *lane = context;
    rd_kafka_topic_partition_list_destroy(lane->nudge.partitions);
}

void nudge_turn(struct lane *lane) {
    struct nudge *nudge = &lane->nudge;
    if (!nudge->wanted || nudge->background.is_busy || lane->drain.phase != WINDDOWN_IDLE ||
        lane->group.closing || list_is_empty(&lane->prefetch.fetching)) {
        return;
    }
    nudge->wanted = false;
    nudge->partitions = rd_kafka_topic_partition_list_new(0);
    LIST_EACH (link, &lane->prefetch.fetching) {
        const struct topic_partition *name = &claim_by_intake(link)->name;
        rd_kafka_topic_partition_list_add(nudge->partitions, name->topic, name->partition)->offset =
            RD_KAFKA_OFFSET_END;
    }
    background_start(&nudge->background, lane->commons->loop, ask, on_answered, lane);
}
