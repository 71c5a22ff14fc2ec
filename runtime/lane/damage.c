#include "lane/damage.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "kafka/bad_batch.h"
#include "lane/claim.h"
#include "lane/lane.h"

#define READ_AGAIN_MS 5000
/* After a bad batch the library resets its offset, and until the pause has stopped that, it could
 * undo a seek. */
#define SETTLE_MS 2000

static void hold(struct claim *claim, const rd_kafka_message_t *message) {
    struct damage *damage = &claim->damage;
    int64_t offset = MAX(claim->partition.progress.position, message->offset);
    task_set_text(&damage->cause, rd_kafka_message_errstr(message));
    if (damage->state == DAMAGE_NONE || offset != damage->offset) {
        *damage = (struct damage){.offset = offset, .cause = damage->cause};
        struct log_about about = claim_about(claim);
        log_error(&about,
                  "the batch at offset %" PRId64 " cannot be read, so the partition holds there "
                  "(%s); `weir status` says what to do",
                  offset, damage->cause);
    }
    damage->state = DAMAGE_HOLDING;
    damage->may_be_too_large = bad_batch_may_be_too_large(message);
    damage->held_at_ms = lane_now_ms(claim->lane);
    prefetch_stop(claim);
    lane_wake_at(claim->lane, damage->held_at_ms);
}

bool damage_takes(struct claim *claim, const rd_kafka_message_t *message) {
    struct damage *damage = &claim->damage;
    if (damage->state == DAMAGE_HOLDING) {
        return true;
    }
    if (is_bad_batch(message->err)) {
        hold(claim, message);
        return true;
    }
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR ||
        message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        struct log_about about = claim_about(claim);
        log_info(&about, "offset %" PRId64 " can be read again", damage->offset);
        damage->state = DAMAGE_NONE;
    }
    return false;
}

/* Owned by the errand that looks for a batch's end, which the claim may not outlast. */
struct end_search {
    struct lane *lane;
    char topic[TOPIC_NAME_SIZE];
    int32_t partition;
    int64_t offset, end;
    int result;
    struct error error;
};

static void find_end(void *context) {
    struct end_search *search = context;
    search->result =
        bad_batch_find_end(search->lane->commons->first_config, search->topic, search->partition,
                           search->offset, &search->end, &search->error);
}

static void on_end_found(void *context) {
    struct end_search *search = context;
    struct claim *claim = claim_find(search->lane, search->topic, search->partition);
    if (claim != NULL && claim->damage.offset == search->offset && search->result == 0) {
        claim->damage.end = search->end;
    } else if (claim != NULL && search->result != 0) {
        struct log_about about = claim_about(claim);
        log_warn(&about, "not skipped: %s", search->error.text);
        claim->damage.skipped = false;
    }
    free(search);
}

static void look_for_end(struct claim *claim) {
    struct lane *lane = claim->lane;
    struct end_search *search = xmalloc(sizeof *search);
    *search = (struct end_search){
        .lane = lane, .partition = claim->name.partition, .offset = claim->damage.offset};
    snprintf(search->topic, sizeof search->topic, "%s", claim->name.topic);
    background_start(&lane->group.lookup.background, lane->commons->loop, find_end, on_end_found,
                     search);
}

/* The pointer is an empty record that is skipped as soon as it is read. */
static void pass_over(struct claim *claim) {
    struct lane *lane = claim->lane;
    const struct damage *damage = &claim->damage;
    struct progress *progress = &claim->partition.progress;
    struct error why;
    error_set(&why, "offsets %" PRId64 " to %" PRId64 " could not be read: %s", damage->offset,
              damage->end - 1, damage->cause);
    struct arrival arrival = {
        .record = {claim->name.topic, claim->name.partition, damage->offset, .timestamp_ms = -1},
        .leader_epoch = progress->log_epoch,
    };
    struct task *task = router_admit(&lane->router, &claim->partition, &arrival, lane->wall_ms);
    if (task != NULL) {
        task_set_error(task, why.text);
        task->as_pointer = true;
        router_skip(&lane->router, task);
    }
    progress_seek(progress, damage->end);
}

static void read_from(struct claim *claim, int64_t offset, int32_t epoch, enum damage_state state) {
    claim->damage.state = state;
    claim_seek(claim, offset, epoch);
    prefetch_begin(claim);
}

void damage_turn(struct claim *claim) {
    struct lane *lane = claim->lane;
    const struct damage *damage = &claim->damage;
    const struct progress *progress = &claim->partition.progress;
    if (!claim->partition.open) {
        return;
    }
    if (!damage->skipped) {
        if (lane_reached(lane, damage->held_at_ms + READ_AGAIN_MS)) {
            read_from(claim, progress->position >= 0 ? progress->position : damage->offset,
                      progress->log_epoch, DAMAGE_READING_AGAIN);
        }
    } else if (damage->end == 0) {
        if (!lane->group.lookup.background.is_busy) {
            look_for_end(claim);
        }
    } else if (lane_reached(lane, damage->held_at_ms + SETTLE_MS)) {
        pass_over(claim);
        read_from(claim, damage->end, -1, DAMAGE_NONE);
    }
}

int damage_skip(struct claim *claim, struct error *error) {
    if (!claim->partition.open) {
        return error_set(error, "its partition is paused or is moving; after a pause or a drain, "
                                "run `weir resume` first");
    }
    if (claim->lane->config->ordering == ORDERING_PARTITION &&
        progress_oldest(&claim->partition.progress) != NULL) {
        return error_set(error,
                         "an earlier record of its partition is unfinished; see to that one");
    }
    claim->damage.skipped = true;
    return 0;
}
