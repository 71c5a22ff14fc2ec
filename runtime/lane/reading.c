#include "lane/reading.h"

#include "lane/claim.h"
#include "lane/lane.h"

/* A turn reads this much, in slices from each partition, before the loop may do other things. */
#define RECORDS_PER_TURN 512
#define RECORDS_PER_SLICE 64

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
        int count = claim_read(claim, RECORDS_PER_SLICE);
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
