/* Keeps the main lane's parked keys true to the retry topic: rebuilds them for new partitions by a
 * scan, and releases them as the retry lane's commits come in. Where letters hold keys, it also
 * brings either lane the news of those. */
#ifndef WEIR_LANE_SCAN_H
#define WEIR_LANE_SCAN_H

#include "lane/owned.h"

/* Set the first two, and zero the rest. */
struct retry_scan {
    struct lane_context *context;
    struct owned_set *partitions;
    bool is_asking;
    bool is_under_way; /* a scan has begun, and has more parts */
    int64_t asked_at_ms, next_at_ms;
    uint64_t seen_digest; /* of the retry lane's commits */
    char *problem;
    char topic_id[TOPIC_ID_SIZE];
};

/* Takes the partitions that await a scan on to STAGE_ANNOUNCING, sooner or later. */
void scan_turn(struct retry_scan *scan);
void scan_note_cut(struct retry_scan *scan, struct retry_position end);
void scan_take_report(struct retry_scan *scan, const struct retry_report *report);
void scan_check_topic_id(struct retry_scan *scan, const char *topic_id);

#endif
