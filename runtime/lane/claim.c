#include "lane/claim.h"

#include <search.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "core/partition_set.h"
#include "kafka/compat.h"
#include "lane/continuity.h"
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
    reading_enter(claim);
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
    free(claim->damage.cause);
    free(claim);
}

struct log_about claim_about(const struct claim *claim) {
    return (struct log_about){claim->lane->name, claim->name.topic, claim->name.partition, -1, ""};
}

void claim_seek(struct claim *claim, int64_t offset, int32_t leader_epoch) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_t *position =
        rd_kafka_topic_partition_list_add(list, claim->name.topic, claim->name.partition);
    position->offset = offset;
    compat_set_position_epoch(position, leader_epoch);
    rd_kafka_error_destroy(rd_kafka_seek_partitions(claim->lane->consumer, list, 0));
    rd_kafka_topic_partition_list_destroy(list);
}

void claim_update(struct claim *claim) {
    const struct lane *lane = claim->lane;
    bool open = claim->stage == CLAIM_RUNNING && !claim->revoking && !claim->paused &&
                lane->group.parting == PARTING_NOT && !lane->paused &&
                lane->drain.phase == WINDDOWN_IDLE;
    partition_set_open(&claim->partition, open);
    if (!open) {
        calls_withdraw(claim->lane, &claim->partition);
    }
    if ((open || commit_lacks_start(claim)) && claim->damage.state != DAMAGE_HOLDING) {
        prefetch_begin(claim);
    }
}

static void take_record(struct claim *claim, const rd_kafka_message_t *message) {
    struct lane *lane = claim->lane;
    struct arrival arrival = arrival_from_message(message, claim->name.topic, &lane->headers);
    size_t size = prefetch_note_read(claim, &arrival.record);
    struct task *task = router_admit(&lane->router, &claim->partition, &arrival, lane->wall_ms);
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

static void take_error(struct claim *claim, const rd_kafka_message_t *message) {
    struct lane *lane = claim->lane;
    struct log_about about = claim_about(claim);
    struct error explanation;
    if (commons_note_error(lane->commons, lane->consumer, &about, message->err,
                           rd_kafka_message_errstr(message), &explanation)) {
        task_set_text(&claim->problem, explanation.text);
    }
}

/* Returns false if the messages that were read with this one are void. */
static bool take_message(struct claim *claim, const rd_kafka_message_t *message) {
    struct progress *progress = &claim->partition.progress;
    bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    bool is_error = message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !at_end;
    if ((is_error || claim->damage.state != DAMAGE_NONE) && damage_takes(claim, message)) {
        return false;
    }
    if (is_error) {
        take_error(claim, message);
        return true;
    }

    if (claim->problem != NULL) {
        task_set_text(&claim->problem, NULL);
    }
    if (!at_end && echo_hear(&claim->echo, message, progress->position)) {
        return true;
    }
    if (!continuity_accepts(claim, message)) {
        return false;
    }
    claim->at_end = at_end;
    if (at_end) {
        /* This carries the watermark over trailing transaction markers and aborted records. */
        progress_seek(progress, message->offset);
    } else {
        take_record(claim, message);
    }
    return true;
}

static bool claim_can_read(const struct claim *claim) {
    return inbox_is_stirred(&claim->inbox) &&
           (claim->partition.open || commit_lacks_start(claim)) &&
           partition_has_room(&claim->partition) && claim->damage.state != DAMAGE_HOLDING;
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
    return !claim->went_back && !claim->echo.possible && claim->damage.state == DAMAGE_NONE &&
           mode != COMMIT_AT_MOST_ONCE && mode != COMMIT_TRANSACTION;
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
    for (size_t i = 0; i < count && take_message(claim, messages[i]);) {
        i++;
    }
    for (size_t i = 0; i < count; i++) {
        rd_kafka_message_destroy(messages[i]);
    }
    return (int)count;
}

int claim_read(struct claim *claim, int most) {
    int count = 0;
    if (claim->damage.state == DAMAGE_HOLDING) {
        damage_turn(claim);
    }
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
