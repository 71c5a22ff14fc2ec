#include "lane/scan.h"

#include <inttypes.h>
#include <stdio.h>

#include "lane/round.h"

#define AGAIN_AFTER_FAILURE_MS 500
#define SHORTEST_PERIOD_MS 10
#define LONGEST_PERIOD_MS 250

void scan_turn(struct retry_scan *scan) {
    struct lane_context *context = scan->context;
    bool is_awaited = scan->partitions->count_by_stage[STAGE_AWAITING_SCAN] > 0;
    if (is_awaited && !lane_parks_keys(&context->settings)) {
        owned_move_all(scan->partitions, STAGE_AWAITING_SCAN, STAGE_ANNOUNCING,
                       "no keys are parked");
        return;
    }
    bool scans = is_awaited || scan->is_under_way;
    if (scan->is_asking || (scan->partitions->pauses & PAUSED_TO_DRAIN) != 0 ||
        (!scans && context->router.parking.keys == 0) ||
        ((!scans || scan->problem != NULL) && !time_has_come(context, scan->next_at_ms))) {
        return;
    }
    enum retry_request request = scan->is_under_way ? RETRIES_SCAN_ON : RETRIES_READ_COMMITS;
    /* A scan serves only partitions whose start was fixed before it began. Then every forward that
     * their start offsets count as finished lies below the end offsets that it reads. */
    if (is_awaited && !scan->is_under_way) {
        request = RETRIES_BEGIN_SCAN;
        scan->is_under_way = true;
        owned_move_all(scan->partitions, STAGE_AWAITING_SCAN, STAGE_SCANNING, "a scan begins");
    }
    scan->is_asking = true;
    scan->asked_at_ms = now_of(context);
    struct retry_reader *reader = context->ports.retries;
    reader->read(reader, request, context->router.partition_counts[TO_RETRY], scan->topic_id);
}

void scan_note_cut(struct retry_scan *scan, struct retry_position end) {
    struct lane_context *context = scan->context;
    scan->seen_digest = 0;
    int64_t keys = parking_note_cut(&context->router.parking, end, scan->asked_at_ms);
    log_error(&context->about,
              "%s[%d] was truncated at offset %" PRId64 ", and the retries after it are "
              "lost; %" PRId64 " parked keys go on without theirs",
              context->settings.retry_topic, end.partition, end.offset, keys);
}

static void note_failure(struct retry_scan *scan, const char *cause) {
    struct lane_context *context = scan->context;
    struct error problem;
    error_set(&problem, "%s wait for %s: %s", scan->is_under_way ? "new partitions" : "parked keys",
              context->settings.retry_topic, cause);
    log_warn(&context->about, "%s; trying again", problem.text);
    task_set_text(&scan->problem, problem.text);
    scan->next_at_ms = now_of(context) + AGAIN_AFTER_FAILURE_MS;
    /* Parking a key twice does no harm, so a scan simply starts over. */
    owned_move_all(scan->partitions, STAGE_SCANNING, STAGE_AWAITING_SCAN, "the scan failed");
    scan->is_under_way = false;
}

static void park(struct retry_scan *scan, const struct pending_retry *retry) {
    struct owned_partition *owned = owned_find(scan->partitions, &retry->origin);
    if (owned != NULL && owned->stage == STAGE_SCANNING) {
        parking_park_hash(&scan->context->router.parking, &owned->partition, retry->key_hash,
                          retry->at);
    }
}

void scan_take_report(struct retry_scan *scan, const struct retry_report *report) {
    struct lane_context *context = scan->context;
    scan->is_asking = false;
    if (report->problem != NULL) {
        note_failure(scan, report->problem);
        return;
    }
    task_set_text(&scan->problem, NULL);
    for (size_t i = 0; scan->is_under_way && i < report->found_count; i++) {
        park(scan, &report->found[i]);
    }
    if (scan->is_under_way && report->scan_is_over) {
        scan->is_under_way = false;
        owned_move_all(scan->partitions, STAGE_SCANNING, STAGE_ANNOUNCING,
                       "its parked keys are known");
    }
    uint64_t digest = 1;
    for (size_t i = 0; i < report->partition_count; i++) {
        digest = 31 * digest + checkpoint_digest(&report->commits[i]);
    }
    parking_observe(&context->router.parking, report->commits, report->partition_count,
                    digest != scan->seen_digest || report->scan_is_over);
    scan->seen_digest = digest;
    int64_t period_ms = context->settings.routing.commit_interval_ms / 4;
    scan->next_at_ms = now_of(context) + MAX(SHORTEST_PERIOD_MS, MIN(period_ms, LONGEST_PERIOD_MS));
}

void scan_check_topic_id(struct retry_scan *scan, const char *topic_id) {
    struct lane_context *context = scan->context;
    if (topic_ids_differ(scan->topic_id, topic_id) && context->router.parking.keys > 0) {
        health_fail(context->health, &context->about,
                    "the retry topic was deleted and created again while keys were parked in it; "
                    "start weir again to release them");
    }
    if (topic_id[0] != '\0') {
        snprintf(scan->topic_id, sizeof scan->topic_id, "%s", topic_id);
    }
}
