#include "lane/unpark.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "lane/claim.h"
#include "lane/lane.h"

#define AGAIN_AFTER_FAILURE_MS 500
#define SHORTEST_PERIOD_MS 10
#define LONGEST_PERIOD_MS 250

int unpark_open(struct lane *lane, struct error *error) {
    struct unparker *unparker = &lane->unparker;
    if (lane->router.settings.retries_in_place || lane->config->ordering != ORDERING_KEY) {
        return 0;
    }
    unparker->in_use = retry_reader_open(&unparker->reader, lane->config, error) == 0;
    return unparker->in_use ? 0 : -1;
}

void unpark_close(struct lane *lane) {
    if (lane->unparker.in_use) {
        retry_reader_close(&lane->unparker.reader);
    }
    free(lane->unparker.problem);
}

static void move_claims(struct lane *lane, enum claim_stage from, enum claim_stage to) {
    LIST_EACH (link, &lane->scheduler.partitions) {
        if (claim_by_link(link)->stage == from) {
            claim_by_link(link)->stage = to;
        }
    }
    lane->group.announcing |= to == CLAIM_ANNOUNCING;
}

void unpark_scan_soon(struct lane *lane) {
    if (lane->unparker.in_use) {
        lane->unparker.scan_wanted = true;
        lane->unparker.next_at_ms = 0;
    } else {
        move_claims(lane, CLAIM_UNSCANNED, CLAIM_ANNOUNCING);
    }
}

static void read_retry_topic(void *context) {
    struct unparker *unparker = &((struct lane *)context)->unparker;
    struct retry_reader *reader = &unparker->reader;
    struct error *error = &unparker->error;
    int result = unparker->scan == SCAN_BEGINNING
                     ? retry_reader_begin_scan(reader, error)
                     : retry_reader_read_commits(reader, unparker->partition_count, error);
    if (result == 0 && unparker->scan != SCAN_NONE) {
        result = retry_reader_scan(reader, error);
    }
    unparker->failed = result != 0;
}

static void park_findings(struct lane *lane, const struct retry_reader *reader) {
    for (size_t i = 0; i < reader->finding_count; i++) {
        const struct finding *finding = &reader->findings[i];
        struct claim *claim = claim_find(lane, finding->topic, finding->partition);
        if (claim != NULL && claim->stage == CLAIM_SCANNING) {
            struct key *key = keys_get(&claim->partition.keys, finding->key_hash);
            parking_park(&lane->router.parking, &claim->partition, key, finding->at);
        }
    }
}

static void note_cuts(struct lane *lane) {
    struct unparker *unparker = &lane->unparker;
    for (int32_t i = 0; i < unparker->reader.partition_count; i++) {
        struct retry_end *end = &unparker->reader.ends[i];
        if (end->was_cut) {
            end->was_cut = false;
            struct retry_position at = {i, end->first};
            int64_t keys = parking_note_cut(&lane->router.parking, at, unparker->asked_at_ms);
            log_error(&lane->about,
                      "%s[%d] was truncated at offset %" PRId64 ", and the retries after it are "
                      "lost; %" PRId64 " parked keys go on without theirs",
                      lane->config->retry.topic, i, at.offset, keys);
        }
    }
}

static void note_failure(struct lane *lane) {
    struct unparker *unparker = &lane->unparker;
    error_wrap(&unparker->error, "%s wait for %s",
               unparker->scan == SCAN_NONE ? "parked keys" : "new partitions",
               lane->config->retry.topic);
    log_warn(&lane->about, "%s; trying again", unparker->error.text);
    task_set_text(&unparker->problem, unparker->error.text);
    unparker->next_at_ms = lane_now_ms(lane) + AGAIN_AFTER_FAILURE_MS;
    if (unparker->scan != SCAN_NONE) {
        /* Parking a key twice does no harm, so the scan simply starts over. */
        move_claims(lane, CLAIM_SCANNING, CLAIM_UNSCANNED);
        unparker->scan = SCAN_NONE;
        unparker->scan_wanted = true;
    }
}

static void on_retry_topic_read(void *context) {
    struct lane *lane = context;
    struct unparker *unparker = &lane->unparker;
    const struct retry_reader *reader = &unparker->reader;
    note_cuts(lane);
    if (unparker->failed) {
        note_failure(lane);
        return;
    }
    task_set_text(&unparker->problem, NULL);
    if (unparker->scan != SCAN_NONE) {
        park_findings(lane, reader);
        unparker->scan = SCAN_READING;
        if (reader->partitions_to_scan == 0) {
            unparker->scan = SCAN_NONE;
            move_claims(lane, CLAIM_SCANNING, CLAIM_ANNOUNCING);
        }
    }
    parking_observe(&lane->router.parking, reader->commits, (size_t)reader->partition_count);

    bool scanning = unparker->scan != SCAN_NONE || unparker->scan_wanted;
    int64_t period_ms =
        MAX(SHORTEST_PERIOD_MS, MIN(lane->config->commit_interval_ms / 4, LONGEST_PERIOD_MS));
    unparker->next_at_ms = scanning ? 0 : lane_now_ms(lane) + period_ms;
}

void unpark_turn(struct lane *lane) {
    struct unparker *unparker = &lane->unparker;
    if (unparker->background.is_busy || lane->drain.phase != WINDDOWN_IDLE) {
        return;
    }
    bool needed =
        unparker->scan_wanted || unparker->scan != SCAN_NONE || lane->router.parking.keys > 0;
    if (!needed || !lane_reached(lane, unparker->next_at_ms)) {
        return;
    }
    /* A scan serves only claims whose start was fixed before it began. Then every forward that
     * their start offsets count as finished lies below the end offsets that it reads. */
    if (unparker->scan_wanted && unparker->scan == SCAN_NONE) {
        unparker->scan_wanted = false;
        unparker->scan = SCAN_BEGINNING;
        move_claims(lane, CLAIM_UNSCANNED, CLAIM_SCANNING);
    }
    unparker->asked_at_ms = lane_now_ms(lane);
    unparker->partition_count = lane->router.partition_counts[TO_RETRY];
    memcpy(unparker->reader.topic_id, unparker->topic_id, TOPIC_ID_SIZE);
    background_start(&unparker->background, lane->commons->loop, read_retry_topic,
                     on_retry_topic_read, lane);
}

void unpark_check_topic_id(struct lane *lane, const char *topic_id) {
    char *known = lane->unparker.topic_id;
    if (topic_ids_differ(known, topic_id) && lane->router.parking.keys > 0) {
        commons_fail(lane->commons, &lane->about,
                     "the retry topic was deleted and created again while keys were parked in it; "
                     "start weir again to release them");
    }
    if (topic_id[0] != '\0') {
        snprintf(known, TOPIC_ID_SIZE, "%s", topic_id);
    }
}
