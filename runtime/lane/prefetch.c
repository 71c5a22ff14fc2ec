#include "lane/prefetch.h"

#include "config/kafka_presets.h"
#include "config/units.h"
#include "lane/claim.h"
#include "lane/lane.h"

/* In multiples of queued.max.messages.kbytes: room for a fetch that was compressed ten to one. */
#define ALLOWANCE 4
/* A queue is stale once the lane has read this, plus twice all prefetch, during its turnover. */
#define STALE_BYTES (16 * MEGABYTE)

#define LOOK_PERIOD_MS 20
/* While heavy queues take turns, each has this long. */
#define SLICE_MS 250

/* The library resumes after the last message that was read. It rewinds a partition that is resumed
 * without being paused, hence the states. */
static void set_state(struct claim *claim, enum intake_state state) {
    struct intake *intake = &claim->intake;
    struct prefetch *prefetch = &claim->lane->prefetch;
    if ((state == INTAKE_FETCHING) != (intake->state == INTAKE_FETCHING)) {
        rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(list, claim->name.topic, claim->name.partition);
        (state == INTAKE_FETCHING ? rd_kafka_resume_partitions
                                  : rd_kafka_pause_partitions)(claim->lane->consumer, list);
        rd_kafka_topic_partition_list_destroy(list);
        claim->lane->nudge.wanted |= state == INTAKE_FETCHING;
    }
    intake->state = state;
    intake->turnover_reads = 0;
    list_remove(&intake->link);
    if (state != INTAKE_NOT_BEGUN) {
        list_append(state == INTAKE_SHED ? &prefetch->shed : &prefetch->fetching, &intake->link);
    }
}

void prefetch_init(struct lane *lane) {
    list_init(&lane->prefetch.fetching);
    list_init(&lane->prefetch.shed);
    lane->prefetch.allowance_bytes =
        ALLOWANCE * KILOBYTE * kafka_number(lane->config, "queued.max.messages.kbytes");
}

void prefetch_enter(struct claim *claim) {
    list_init(&claim->intake.link);
    set_state(claim, INTAKE_NOT_BEGUN);
}

void prefetch_begin(struct claim *claim) {
    if (claim->intake.state == INTAKE_NOT_BEGUN) {
        set_state(claim, INTAKE_FETCHING);
    }
}

/* A pause would outlive the assignment. */
void prefetch_leave(struct claim *claim) {
    set_state(claim, INTAKE_FETCHING);
    list_remove(&claim->intake.link);
}

static void shed(struct claim *claim, const char *why) {
    struct log_about about = claim_about(claim);
    log_debug(&about, "dropping prefetched records, which %s", why);
    set_state(claim, INTAKE_SHED);
    claim_sweep_queue(claim);
}

static int64_t excess_of(const struct claim *claim) {
    return MAX(0, claim->intake.queued_bytes - claim->lane->prefetch.allowance_bytes);
}

static void look_at(struct claim *claim) {
    struct intake *intake = &claim->intake;
    int64_t length =
        inbox_is_stirred(&claim->inbox) ? (int64_t)rd_kafka_queue_length(claim->inbox.queue) : 0;
    intake->queued_bytes = length * intake->record_bytes;
    if (intake->reads >= intake->turnover_reads ||
        intake->reads + length < intake->turnover_reads) {
        intake->turnover_reads = intake->reads + length;
        intake->turnover_from_bytes = claim->lane->metrics.bytes_consumed_total;
    }
}

/* Returns how much the queues that stay hold beyond their allowances. */
static int64_t shed_what_must_go(struct lane *lane) {
    int64_t total = 0;
    int64_t excess = 0;
    LIST_EACH (link, &lane->prefetch.fetching) {
        look_at(claim_by_intake(link));
        total += claim_by_intake(link)->intake.queued_bytes;
        excess += excess_of(claim_by_intake(link));
    }
    if (total > 0) {
        lane_wake_at(lane, lane->prefetch.look_at_ms); /* a queue that grows does not signal */
    }
    LIST_EACH (link, &lane->prefetch.fetching) {
        struct claim *claim = claim_by_intake(link);
        int64_t own = excess_of(claim);
        int64_t passed = lane->metrics.bytes_consumed_total - claim->intake.turnover_from_bytes;
        bool heavy = own > 0 && own < excess && excess > lane->settings->buffer_bytes;
        if (heavy || passed > STALE_BYTES + 2 * total) {
            shed(claim, heavy ? "are very large once decompressed" : "pin other partitions' data");
            excess -= own;
        }
    }
    return excess;
}

static void resume_next(struct lane *lane) {
    LIST_EACH (link, &lane->prefetch.shed) {
        struct claim *claim = claim_by_intake(link);
        if (claim->partition.open && partition_has_room(&claim->partition)) {
            set_state(claim, INTAKE_FETCHING);
            lane->prefetch.resumed_at_ms = lane_now_ms(lane);
            return;
        }
    }
}

void prefetch_turn(struct lane *lane) {
    struct prefetch *prefetch = &lane->prefetch;
    /* With nothing buffered, every queue that may be read is empty. */
    if ((lane->scheduler.buffer.used.records == 0 && list_is_empty(&prefetch->shed)) ||
        !lane_reached(lane, prefetch->look_at_ms)) {
        return;
    }
    prefetch->look_at_ms = lane_now_ms(lane) + LOOK_PERIOD_MS;
    if (shed_what_must_go(lane) == 0 || lane_now_ms(lane) >= prefetch->resumed_at_ms + SLICE_MS) {
        resume_next(lane);
    }
    if (!list_is_empty(&prefetch->shed)) {
        lane_wake_at(lane, prefetch->look_at_ms);
    }
}
