#include "lane/claim.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "host/assignment.h"
#include "kafka/compat.h"
#include "lane/forward.h"
#include "lane/lane.h"

#define LARGE_RECORD_BYTES 100000
/* Small records are read up to this many at once, which spares the library a lock and two clock
 * readings for each. */
#define BURST_RECORDS 32
#define BURST_RECORD_BYTES 4096

struct claim *claim_find(const struct lane *lane, const char *topic, int32_t partition) {
    struct topic_partition name = {topic, partition};
    struct claim **found = tfind(&name, &lane->claims_by_name, topic_partition_compare);
    return found != NULL ? *found : NULL;
}

struct claim *claim_open(struct lane *lane, const char *topic, int32_t partition) {
    struct claim *claim = xmalloc(sizeof *claim);
    *claim =
        (struct claim){.name = {xstrdup(topic), partition}, .lane = lane, .committed_offset = -1};
    claim->paused = lane_has_paused(lane, &claim->name);
    INVARIANT(tsearch(claim, &lane->claims_by_name, topic_partition_compare) != NULL);
    scheduler_add_partition(&lane->scheduler, &claim->partition);

    /* Before the assignment, or early records would land in the consumer's queue. */
    rd_kafka_queue_t *queue = rd_kafka_queue_get_partition(lane->consumer, topic, partition);
    rd_kafka_queue_forward(queue, NULL);
    inbox_open(&claim->inbox, queue, &lane->commons->doorbell);
    list_append(&lane->reading.line, &claim->in_line);
    prefetch_enter(claim);
    return claim;
}

static void abandon_tasks(const struct list *tasks) {
    LIST_EACH (link, tasks) {
        forward_abandon(task_by_offset(link));
        calls_end_lease(task_by_offset(link), false);
    }
}

void claim_close(struct claim *claim) {
    prefetch_leave(claim);
    list_remove(&claim->in_line);
    /* The library keeps the queue, and with it whole fetch responses, unless it is emptied. */
    for (rd_kafka_message_t *message; (message = inbox_next_message(&claim->inbox)) != NULL;) {
        rd_kafka_message_destroy(message);
    }
    inbox_close(&claim->inbox);
    abandon_tasks(&claim->partition.progress.unfinished);
    abandon_tasks(&claim->partition.progress.detached);
    router_remove_partition(&claim->lane->router, &claim->partition);
    tdelete(claim, &claim->lane->claims_by_name, topic_partition_compare);
    free((char *)claim->name.topic);
    free(claim->problem);
    free(claim);
}

struct log_about claim_about(const struct claim *claim) {
    return (struct log_about){claim->lane->name, claim->name.topic, claim->name.partition, -1, ""};
}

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

/* What was committed for the records of the old log lets none of the new one start. */
static void forget_spent_from(struct claim *claim, int64_t offset) {
    if (claim->lane->config->commit_mode == COMMIT_AT_MOST_ONCE) {
        claim->spent_offset = MIN(claim->spent_offset, offset);
        claim->sent_offset = MIN(claim->sent_offset, offset);
        claim->cleared_offset = MIN(claim->cleared_offset, offset);
        claim->sent_digest = claim->committed_digest = 0;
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

void claim_fix_start(struct claim *claim, rd_kafka_topic_partition_t *position,
                     const char *topic_id) {
    struct checkpoint start = checkpoint_from_position(position);
    claim->stored.offset = position->offset;
    if (topic_ids_differ(start.topic_id, topic_id)) {
        note_new_topic(claim);
        checkpoint_clear(&start);
        start = NO_CHECKPOINT;
        position->offset = RD_KAFKA_OFFSET_BEGINNING;
        compat_set_position_epoch(position, -1);
    } else if (start.offset < 0) {
        position->offset = offset_without_commit(claim->lane);
    }
    checkpoint_clear(&claim->partition.progress.inherited);
    progress_start(&claim->partition.progress, &start);
    set_topic_id(claim, topic_id);
    commit_note_start(claim);
}

void claim_check_topic_id(struct claim *claim, const char *topic_id, int64_t asked_at_ms) {
    if (claim->stage == CLAIM_NEW || topic_id[0] == '\0' || asked_at_ms <= claim->topic_id_at_ms) {
        return;
    }
    struct progress *progress = &claim->partition.progress;
    if (topic_ids_differ(progress->inherited.topic_id, topic_id)) {
        rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(list, claim->name.topic, claim->name.partition)->offset =
            RD_KAFKA_OFFSET_BEGINNING;
        rd_kafka_error_t *error = rd_kafka_seek_partitions(claim->lane->consumer, list, 0);
        rd_kafka_topic_partition_list_destroy(list);
        if (error != NULL) {
            rd_kafka_error_destroy(error);
            return; /* the next survey tries again */
        }
        note_new_topic(claim);
        progress_seek(progress, -1);
        forget_spent_from(claim, 0);
    }
    set_topic_id(claim, topic_id);
}

void claim_update(struct claim *claim) {
    const struct lane *lane = claim->lane;
    bool open = claim->stage == CLAIM_RUNNING && !claim->revoking && !claim->paused &&
                !lane->paused && lane->drain.phase == WINDDOWN_IDLE;
    partition_set_open(&claim->partition, open);
    if (open) {
        prefetch_begin(claim);
    } else {
        calls_withdraw(claim->lane, &claim->partition);
    }
}

/* The log goes on at another offset than expected. Compaction and transactions leave such holes
 * all the time; but the library also jumps, in silence, when the position is outside the log. */
static void note_jump(struct claim *claim, int64_t offset) {
    struct lane *lane = claim->lane;
    struct log_about about = claim_about(claim);
    int64_t expected = claim->partition.progress.position;
    if (offset < expected) {
        log_warn(&about,
                 "offset reset: the log went back from %" PRId64 " to %" PRId64
                 "; it was truncated, or the topic was created again",
                 expected, offset);
        lane->metrics.offset_resets_total++;
        set_topic_id(claim, "");
        forget_spent_from(claim, offset);
        claim->went_back = true;
        return;
    }

    int64_t log_start = -1;
    int64_t log_end;
    rd_kafka_get_watermark_offsets(lane->consumer, claim->name.topic, claim->name.partition,
                                   &log_start, &log_end);
    if (expected >= 0 && log_start > expected) {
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
}

static void take_record(struct claim *claim, const rd_kafka_message_t *message) {
    struct lane *lane = claim->lane;
    struct arrival arrival = arrival_from_message(message, claim->name.topic, &lane->headers);
    struct task *task = router_admit(&lane->router, &claim->partition, &arrival, lane->wall_ms);
    size_t size = message->key_len + message->len;
    intake_note_read(&claim->intake, (int64_t)size);
    if (task == NULL) {
        return;
    }
    calls_identify(lane, task);
    if (size > LARGE_RECORD_BYTES) {
        struct log_about about = lane_about_task(lane, task);
        log_warn(&about,
                 "a record of %zu bytes; those over 100 KB crowd the buffer, and are better "
                 "sent as a reference",
                 size);
        lane->metrics.records_large_total++;
    }
}

static void take_message(struct claim *claim, const rd_kafka_message_t *message) {
    struct lane *lane = claim->lane;
    struct progress *progress = &claim->partition.progress;
    bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !at_end) {
        struct log_about about = claim_about(claim);
        struct error explanation;
        if (commons_note_error(lane->commons, lane->consumer, &about, message->err,
                               rd_kafka_message_errstr(message), &explanation)) {
            task_set_text(&claim->problem, explanation.text);
        }
        return;
    }

    if (claim->problem != NULL) {
        task_set_text(&claim->problem, NULL);
    }
    if (!at_end && echo_hear(&claim->echo, message, progress->position)) {
        return;
    }
    if (message->offset != progress->position) {
        note_jump(claim, message->offset);
    }
    claim->at_end = at_end;
    if (at_end) {
        /* This carries the watermark over trailing transaction markers and aborted records. */
        progress_seek(progress, message->offset);
    } else {
        take_record(claim, message);
    }
}

static bool claim_can_read(const struct claim *claim) {
    return inbox_is_stirred(&claim->inbox) && claim->partition.open &&
           partition_has_room(&claim->partition);
}

static bool take_next(struct claim *claim) {
    rd_kafka_message_t *message = inbox_next_message(&claim->inbox);
    if (message == NULL) {
        return false;
    }
    /* The task is a copy, since a message pins its whole fetch response. */
    echo_begin_read(&claim->echo);
    take_message(claim, message);
    rd_kafka_message_destroy(message);
    return true;
}

/* A burst moves the library's position only forward, which is wrong for a log that went back and
 * for an echo. And a burst that races a pause comes again, which the strict modes cannot risk. */
static bool tolerates_bursts(const struct claim *claim) {
    enum commit_mode mode = claim->lane->config->commit_mode;
    return !claim->went_back && !claim->echo.possible && mode != COMMIT_AT_MOST_ONCE &&
           mode != COMMIT_TRANSACTION;
}

/* The largest burst that is expected to fit, or 0. */
static int burst_size(const struct claim *claim, int most) {
    if (!tolerates_bursts(claim) || claim->intake.reads == 0 ||
        claim->intake.record_bytes >= BURST_RECORD_BYTES / 2) {
        return 0;
    }
    for (int size = MIN(BURST_RECORDS, most); size > 1; size /= 2) {
        struct load burst = {size - 1, (int64_t)size * BURST_RECORD_BYTES};
        if (buffer_has_room_after(&claim->lane->scheduler.buffer, claim->partition.load, burst)) {
            return size;
        }
    }
    return 0;
}

static int take_burst(struct claim *claim, int size) {
    rd_kafka_message_t *messages[BURST_RECORDS];
    size_t count = inbox_next_messages(&claim->inbox, messages, (size_t)size);
    echo_begin_read(&claim->echo);
    for (size_t i = 0; i < count; i++) {
        take_message(claim, messages[i]);
    }
    for (size_t i = 0; i < count; i++) {
        rd_kafka_message_destroy(messages[i]);
    }
    return (int)count;
}

int claim_read(struct claim *claim, int most) {
    int count = 0;
    for (int size; claim_can_read(claim) && (size = burst_size(claim, most - count)) > 0;) {
        int taken = take_burst(claim, size);
        count += taken;
        if (taken < size) {
            break;
        }
    }
    while (count < most && claim_can_read(claim) && take_next(claim)) {
        count++;
    }
    return count;
}

void claim_sweep_queue(struct claim *claim) {
    while (take_next(claim)) {
    }
    claim->at_end = false;
}
