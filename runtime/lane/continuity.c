#include "lane/continuity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kafka/compat.h"
#include "lane/claim.h"
#include "lane/lane.h"

static void set_topic_id(struct claim *claim, const char *topic_id) {
    struct checkpoint *inherited = &claim->partition.progress.inherited;
    snprintf(inherited->topic_id, sizeof inherited->topic_id, "%s", topic_id);
    claim->topic_id_at_ms = lane_now_ms(claim->lane);
}

static void note_new_topic(const struct claim *claim) {
    struct log_about about = claim_about(claim);
    log_warn(&about, "the topic was deleted and created again; reading it from its beginning");
    claim->lane->metrics.offset_resets_total++;
}

/* What was committed for the records of the old log says nothing of the new one's, even where the
 * offsets are the same. */
static void forget_commits_from(struct claim *claim, int64_t offset) {
    claim->sent_digest = claim->committed_digest = 0;
    commit_request(claim->lane, lane_now_ms(claim->lane));
    if (claim->lane->config->commit_mode == COMMIT_AT_MOST_ONCE) {
        claim->spent_offset = MIN(claim->spent_offset, offset);
        claim->sent_offset = MIN(claim->sent_offset, offset);
        claim->cleared_offset = MIN(claim->cleared_offset, offset);
    }
}

/* Where a partition with no commit starts. Asking the library for the stored offset would let it
 * read the commit a second time, and find a later one than the claim starts from. */
static int64_t offset_without_commit(const struct lane *lane) {
    char policy[32];
    size_t size = sizeof policy;
    rd_kafka_conf_get(rd_kafka_conf(lane->consumer), "auto.offset.reset", policy, &size);
    /* The library reports each choice by the first of its synonyms. */
    if (strcmp(policy, "smallest") == 0) {
        return RD_KAFKA_OFFSET_BEGINNING;
    }
    return strcmp(policy, "largest") == 0 ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_STORED;
}

void continuity_fix_start(struct claim *claim, rd_kafka_topic_partition_t *position,
                          int64_t cluster, const char *topic_id) {
    struct lane *lane = claim->lane;
    struct log_about about = claim_about(claim);
    struct checkpoint start = checkpoint_from_position(position);
    claim->stored.offset = position->offset;
    enum log_match match = checkpoint_match_log(&start, cluster, topic_id,
                                                lane->config->commit_mode != COMMIT_POSTGRES);
    if (match == LOG_REPLACED) {
        note_new_topic(claim);
        position->offset = RD_KAFKA_OFFSET_BEGINNING;
    } else if (match == LOG_MIRRORED) {
        log_info(&about, "its commit comes from another cluster; going on from offset %" PRId64,
                 start.offset);
    } else if (start.offset < 0) {
        position->offset = offset_without_commit(lane);
    }
    compat_set_position_epoch(position, start.log_epoch);
    checkpoint_clear(&claim->partition.progress.inherited);
    progress_start(&claim->partition.progress, &start);
    set_topic_id(claim, topic_id);
    commit_note_start(claim);
    parting_note_topic_id(lane, claim->name.topic, topic_id);
}

void continuity_check_topic_id(struct claim *claim, const char *topic_id, int64_t asked_at_ms) {
    if (claim->stage == CLAIM_NEW || topic_id[0] == '\0' || asked_at_ms <= claim->topic_id_at_ms) {
        return;
    }
    struct progress *progress = &claim->partition.progress;
    if (topic_ids_differ(progress->inherited.topic_id, topic_id)) {
        /* The claim is about to be given up, and its last commit says where the next one starts. */
        note_new_topic(claim);
        progress_seek(progress, -1);
        progress_seek(progress, 0);
        forget_commits_from(claim, 0);
    }
    set_topic_id(claim, topic_id);
    parting_note_topic_id(claim->lane, claim->name.topic, topic_id);
}

static void note_rewind(struct claim *claim, int64_t offset) {
    struct log_about about = claim_about(claim);
    log_warn(&about,
             "offset reset: the log went back from %" PRId64 " to %" PRId64
             "; it was truncated, or the topic was created again",
             claim->partition.progress.position, offset);
    claim->lane->metrics.offset_resets_total++;
    if (offset == 0) {
        set_topic_id(claim, ""); /* a new topic would need no second reading */
    }
    forget_commits_from(claim, offset);
    claim->went_back = true;
}

/* Compaction and transactions leave holes all the time; but the library also jumps, in silence,
 * when the position has expired. */
static void note_hole(struct claim *claim, int64_t offset) {
    struct lane *lane = claim->lane;
    struct log_about about = claim_about(claim);
    int64_t expected = claim->partition.progress.position;
    int64_t log_start = -1;
    int64_t log_end;
    rd_kafka_get_watermark_offsets(lane->consumer, claim->name.topic, claim->name.partition,
                                   &log_start, &log_end);
    if (expected < 0 || log_start <= expected) {
        return;
    }
    int64_t expired = MIN(log_start, offset) - expected;
    log_error(&about,
              "offset reset: %" PRId64 " records from offset %" PRId64 " expired unread; going "
              "on at %" PRId64 ". Raise the topic's retention",
              expired, expected, offset);
    lane->metrics.offset_resets_total++;
    lane->metrics.records_expired_total += expired;
    if (offset > log_start && offset_without_commit(lane) == RD_KAFKA_OFFSET_END) {
        log_error(&about,
                  "auto.offset.reset = latest also skipped %" PRId64 " records that still "
                  "exist; `weir group reset` can go back to offset %" PRId64,
                  offset - log_start, log_start);
    }
}

static void note_outdated_commit(struct claim *claim, int64_t offset) {
    struct log_about about = claim_about(claim);
    log_warn(&about,
             "the log was truncated: from offset %" PRId64 " on it holds newer records than the "
             "commit called finished, and they all run",
             offset);
    claim->lane->metrics.offset_resets_total++;
    forget_commits_from(claim, offset);
}

/* Of the last record or transaction marker that the library has passed. A seek makes it forget. */
static int32_t last_epoch(const struct claim *claim) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, claim->name.topic, claim->name.partition);
    rd_kafka_position(claim->lane->consumer, list);
    int32_t epoch = list->elems->offset >= 0 ? compat_position_epoch(list->elems) : INT32_MAX;
    rd_kafka_topic_partition_list_destroy(list);
    return epoch;
}

/* The library checks an epoch with the leader on a seek, but not on an assignment (librdkafka issue
 * 5158). When it finds a truncation itself, it drops the records that it had queued below it. */
bool continuity_accepts(struct claim *claim, const rd_kafka_message_t *message) {
    struct progress *progress = &claim->partition.progress;
    int64_t offset = message->offset;
    bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    int32_t epoch = at_end ? last_epoch(claim) : compat_message_epoch(message);
    if (progress_doubts(progress, offset, epoch)) {
        claim_seek(claim, progress->position, progress->log_epoch);
        return false;
    }
    if (offset < progress->position) {
        note_rewind(claim, offset);
        return true;
    }
    if (offset > progress->position) {
        note_hole(claim, offset);
    }
    if (!at_end && progress_outdates_inherited(progress, offset, epoch)) {
        note_outdated_commit(claim, offset);
    }
    return true;
}
