#include "lane/reading.h"

#include "lane/claim.h"
#include "lane/lane.h"

/* A turn reads this much, in slices from each partition, before the loop may do other things. */
#define RECORDS_PER_TURN 512
#define RECORDS_PER_SLICE 64

static bool is_named(const struct strings *topics, const char *topic) {
    for (size_t i = 0; i < topics->count; i++) {
        if (strcmp(topics->items[i], topic) == 0) {
            return true;
        }
    }
    return false;
}

void reading_enter(struct claim *claim) {
    struct lane *lane = claim->lane;
    claim->partition.by_pattern =
        lane->id == LANE_MAIN && !is_named(&lane->config->topics, claim->name.topic);
    list_append(&lane->reading.line, &claim->in_line);
}

void reading_close(struct lane *lane) {
    json_decref(lane->reading.foreign_topics);
}

static void note_foreign_topic(struct lane *lane, const char *topic) {
    struct reading *reading = &lane->reading;
    if (reading->foreign_topics == NULL) {
        reading->foreign_topics = json_object();
    }
    if (json_object_get(reading->foreign_topics, topic) == NULL) {
        json_object_set_new(reading->foreign_topics, topic, json_true());
        log_warn(
            &lane->about,
            "passing over weir's retries, dead letters or journal entries in %s, which a "
            "pattern matches; narrow the pattern, or name the topic in [main] topics to get them",
            topic);
    }
}

static int read_slice(struct claim *claim) {
    struct lane *lane = claim->lane;
    int64_t foreign = lane->metrics.records_foreign_total;
    int count = claim_read(claim, RECORDS_PER_SLICE);
    if (claim->partition.by_pattern && lane->metrics.records_foreign_total > foreign) {
        note_foreign_topic(lane, claim->name.topic);
    }
    return count;
}

static void line_up_stirred(struct lane *lane) {
    uint64_t stirs = lane->commons->doorbell.stirs;
    if (lane->reading.stirs == stirs) {
        return;
    }
    lane->reading.stirs = stirs;
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        if (inbox_is_stirred(&claim->inbox) && list_is_empty(&claim->in_line)) {
            list_append(&lane->reading.line, &claim->in_line);
        }
    }
}

/* Returns whether any claim had a whole slice. */
static bool serve_line(struct list *line, int *budget) {
    bool more = false;
    struct list *last_served = NULL;
    LIST_EACH (link, line) {
        struct claim *claim = CONTAINER_OF(link, struct claim, in_line);
        int count = read_slice(claim);
        more |= count == RECORDS_PER_SLICE;
        if (!inbox_is_stirred(&claim->inbox)) {
            list_remove(link);
        } else if (count > 0) {
            last_served = link;
        }
        if ((*budget -= count) <= 0) {
            break;
        }
    }
    if (last_served != NULL) {
        list_rotate_past(line, last_served);
    }
    return more;
}

void reading_turn(struct lane *lane) {
    /* Records that were read further ahead would have left the processor's cache by their turn. */
    if (pool_is_racing(lane->pool) && !list_is_empty(&lane->scheduler.turns)) {
        return;
    }
    line_up_stirred(lane);
    int budget = RECORDS_PER_TURN;
    while (serve_line(&lane->reading.line, &budget) && budget > 0) {
    }
    if (budget <= 0) {
        lane_wake_at(lane, lane_now_ms(lane));
    }
}
