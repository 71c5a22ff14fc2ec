#include "lane/prefetch.h"

#include "config/kafka_presets.h"
#include "config/units.h"
#include "lane/claim.h"
#include "lane/lane.h"

/* In multiples of queued.max.messages.kbytes: room for a fetch that was compressed ten to one. */
#define ALLOWANCE 4
/* A queue is stale once the lane has read or fetched this, plus twice all prefetch, during its
 * turnover. */
#define STALE_BYTES (16 * MEGABYTE)
/* In a fetch response, beside the record's own bytes: at most, for a batch of one. */
#define RECORD_FRAME_BYTES 70
#define HEADER_FRAME_BYTES 2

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
    lane->prefetch.limit_bytes =
        KILOBYTE * kafka_number(lane->config, "queued.max.messages.kbytes");
    lane->prefetch.limit_records = kafka_number(lane->config, "queued.min.messages");
}

size_t prefetch_note_read(struct claim *claim, const struct record *record) {
    size_t size = record->key.size + record->value.size;
    for (size_t i = 0; i < record->header_count; i++) {
        size +=
            HEADER_FRAME_BYTES + strlen(record->headers[i].name) + record->headers[i].value.size;
    }
    struct intake *intake = &claim->intake;
    if (intake->reads++ == 0) {
        intake->record_bytes = (int64_t)size;
        intake->value_bytes = (int64_t)record->value.size;
    }
    intake->record_bytes += ((int64_t)size - intake->record_bytes) / 8;
    intake->value_bytes += ((int64_t)record->value.size - intake->value_bytes) / 8;
    claim->lane->prefetch.read_bytes += (int64_t)size;
    return size;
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

void prefetch_stop(struct claim *claim) {
    set_state(claim, INTAKE_NOT_BEGUN);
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
    claim->intake.buffered_when_shed = claim->partition.load.bytes;
    claim_sweep_queue(claim);
}

static int64_t excess_of(const struct claim *claim) {
    return MAX(0, claim->intake.queued_bytes - ALLOWANCE * claim->lane->prefetch.limit_bytes);
}

/* Whether the library would go on filling the queue until it had to be shed anyway. */
static bool is_overrunning(const struct claim *claim) {
    const struct prefetch *prefetch = &claim->lane->prefetch;
    const struct intake *intake = &claim->intake;
    int64_t spare_bytes = claim->lane->settings->buffer_bytes;
    int64_t most_records =
        MIN(prefetch->limit_records, prefetch->limit_bytes / MAX(intake->value_bytes, 1));
    bool is_read = claim->partition.open && partition_has_room(&claim->partition);
    return excess_of(claim) > (is_read ? spare_bytes : 0) &&
           most_records * intake->record_bytes > ALLOWANCE * prefetch->limit_bytes + spare_bytes;
}

/* What has been fetched also covers records that are far larger than those read before them. */
static int64_t bytes_since_turnover(const struct claim *claim) {
    const struct prefetch *prefetch = &claim->lane->prefetch;
    return MAX(prefetch->read_bytes - claim->intake.turnover_from_read,
               prefetch->fetched_at_look - claim->intake.turnover_from_fetched);
}

static void look_at(struct claim *claim) {
    struct intake *intake = &claim->intake;
    int64_t length =
        inbox_is_stirred(&claim->inbox) ? (int64_t)rd_kafka_queue_length(claim->inbox.queue) : 0;
    intake->queued_bytes = length * (intake->record_bytes + RECORD_FRAME_BYTES);
    if (intake->reads >= intake->turnover_reads ||
        intake->reads + length < intake->turnover_reads) {
        intake->turnover_reads = intake->reads + length;
        intake->turnover_from_read = claim->lane->prefetch.read_bytes;
        intake->turnover_from_fetched = claim->lane->prefetch.fetched_at_look;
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
        if (is_overrunning(claim)) {
            shed(claim, "have large keys or headers");
        } else if (own > 0 && own < excess && excess > lane->settings->buffer_bytes) {
            shed(claim, "are very large once decompressed");
        } else if (bytes_since_turnover(claim) > STALE_BYTES + 2 * total) {
            shed(claim, "pin other partitions' data, or are larger than those before");
        } else {
            continue;
        }
        excess -= own;
    }
    return excess;
}

/* Fetching again for every record that finishes would be mostly waste. So a claim waits until it
 * has worked off half of what it held, or has nothing to run. */
static bool wants_records(const struct claim *claim, bool slice_is_over) {
    const struct partition *partition = &claim->partition;
    return partition->open && partition_has_room(partition) &&
           (2 * partition->load.bytes <= claim->intake.buffered_when_shed ||
            (slice_is_over && list_is_empty(&partition->ready)));
}

static void resume_next(struct lane *lane, bool slice_is_over) {
    LIST_EACH (link, &lane->prefetch.shed) {
        struct claim *claim = claim_by_intake(link);
        if (wants_records(claim, slice_is_over)) {
            set_state(claim, INTAKE_FETCHING);
            lane->prefetch.resumed_at_ms = lane_now_ms(lane);
            return;
        }
    }
}

void prefetch_turn(struct lane *lane) {
    struct prefetch *prefetch = &lane->prefetch;
    int64_t fetched = prefetch->traffic.fetched_bytes;
    /* With nothing buffered, only a queue that may not be read holds anything. */
    if ((lane->scheduler.buffer.used.records == 0 && list_is_empty(&prefetch->shed) &&
         fetched - prefetch->fetched_at_look < prefetch->limit_bytes) ||
        !lane_reached(lane, prefetch->look_at_ms)) {
        return;
    }
    prefetch->look_at_ms = lane_now_ms(lane) + LOOK_PERIOD_MS;
    prefetch->fetched_at_look = fetched;
    bool slice_is_over = lane_now_ms(lane) >= prefetch->resumed_at_ms + SLICE_MS;
    if (shed_what_must_go(lane) == 0 || slice_is_over) {
        resume_next(lane, slice_is_over);
    }
    if (!list_is_empty(&prefetch->shed)) {
        lane_wake_at(lane, prefetch->look_at_ms);
    }
}
