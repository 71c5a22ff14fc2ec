#include "lane/scan.h"

#include <inttypes.h>
#include <stdio.h>

#include "lane/round.h"

/** rules: Parked keys
 *
 * The main lane remembers the retry offset of a key's last forward, and polls the retry group's
 * commits until one shows that offset finished.
 *
 * 1. A key has at most one unacknowledged forward, and nothing later of it starts or follows
 *    meanwhile. Otherwise the first write could fail after the second had landed. An
 *    acknowledgement without an offset is a failure, since there is no telling when to release the
 *    key.
 * 2. On assignment, fix the start offset, then read the retry topic's ends, then scan it from the
 *    retry group's commit, and only then dispatch. Otherwise an old owner could forward and commit
 *    a record after the scan, and the new one would skip it without parking its key.
 * 3. A record follows only if all its key's unfinished forwards are in the partition that it would
 *    go to. Otherwise it could run first after the retry topic has grown.
 * 4. The retry lane queues a key by retry offset, not by due time, and a record finishes only at
 *    the head of its key, even as a duplicate or by a skip. Otherwise a follower would overtake, or
 * release the key early. Only a replayed letter goes ahead, of those with later original offsets.
 * 5. The retry lane commits every interval, even if nothing has changed. Otherwise an old owner's
 *    late commit could stand, and park the key for ever.
 *
 * A commit is always a little behind, so a hot key that kept following would never be seen
 * finished. When an earlier forward is seen finished, the key stops following for a few intervals.
 */

#define AGAIN_AFTER_FAILURE_MS 500
#define SHORTEST_PERIOD_MS 10
#define LONGEST_PERIOD_MS 250
#define IDLE_LOOK_MS 2000

/* When to ask next, outside a scan. */
static int64_t next_request_ms(const struct retry_scan *scan) {
    const struct lane_context *context = scan->context;
    const struct holding *holding = &context->router.holding;
    if (holding->wants_look && scan->problem == NULL) {
        return scan->asked_at_ms + SHORTEST_PERIOD_MS;
    }
    if (context->router.parking.keys > 0 || holding->unseen.count > 0 ||
        !list_is_empty(&context->scheduler.screened)) {
        return scan->next_at_ms;
    }
    return context->settings.routing.holds_keys && !list_is_empty(&context->scheduler.partitions)
               ? scan->next_at_ms + IDLE_LOOK_MS
               : NEVER;
}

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
        (!scans && !time_has_come(context, next_request_ms(scan))) ||
        (scans && scan->problem != NULL && !time_has_come(context, scan->next_at_ms))) {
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
    const char *keys = lane_parks_keys(&context->settings) ? "parked keys" : "records";
    error_set(&problem, "%s wait for %s: %s", scan->is_under_way ? "new partitions" : keys,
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
    struct router *router = &scan->context->router;
    if (owned == NULL || owned->stage != STAGE_SCANNING) {
        return;
    }
    if (retry->is_replay) {
        parking_park_replay(&router->parking, &owned->partition, retry->key_hash, retry->at,
                            retry->original_offset);
    } else {
        parking_park_hash(&router->parking, &owned->partition, retry->key_hash, retry->at);
    }
}

/* A partition that has yet to be scanned will find the replay then. */
static void park_on_replay(void *context, const struct topic_partition *origin, uint64_t key_hash,
                           struct retry_position at, int64_t original_offset) {
    struct retry_scan *scan = context;
    struct owned_partition *owned = owned_find(scan->partitions, origin);
    if (owned != NULL && owned->stage >= STAGE_SCANNING) {
        parking_park_replay(&scan->context->router.parking, &owned->partition, key_hash, at,
                            original_offset);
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
    if (report->letters != NULL) {
        holding_take_news(&context->router.holding, report->letters, scan->asked_at_ms,
                          park_on_replay, scan);
        scan->seen_digest = report->letters->closed_count > 0 ? 0 : scan->seen_digest;
    }
    for (size_t i = 0; scan->is_under_way && i < report->found_count; i++) {
        park(scan, &report->found[i]);
    }
    bool scan_ends = scan->is_under_way && report->scan_is_over;
    if (scan_ends) {
        scan->is_under_way = false;
        owned_move_all(scan->partitions, STAGE_SCANNING, STAGE_ANNOUNCING,
                       "its parked keys are known");
    }
    uint64_t digest = 1;
    for (size_t i = 0; i < report->partition_count; i++) {
        digest = 31 * digest + checkpoint_digest(&report->commits[i]);
    }
    parking_observe(&context->router.parking, report->commits, report->partition_count,
                    digest != scan->seen_digest || scan_ends);
    if (digest != scan->seen_digest) {
        holding_observe(&context->router.holding, report->commits, report->partition_count);
    }
    scheduler_screen_again(&context->scheduler);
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
