#include "lane/commit.h"

#include <inttypes.h>
#include <xxhash.h>

#include "lane/claim.h"
#include "lane/lane.h"

#define SLOW_AFTER_MS 5000

/* Leaves out the notes' waits, which change by themselves. */
static uint64_t digest_of(const struct checkpoint *checkpoint) {
    uint64_t digest = XXH3_64bits_withSeed(checkpoint->finished,
                                           checkpoint->finished_count * sizeof(struct range),
                                           (uint64_t)checkpoint->offset);
    for (size_t i = 0; i < checkpoint->note_count; i++) {
        int64_t note[] = {checkpoint->notes[i].offset, checkpoint->notes[i].attempts};
        digest = XXH3_64bits_withSeed(note, sizeof note, digest);
    }
    return digest;
}

static uint64_t present_digest(const struct claim *claim) {
    struct checkpoint checkpoint = progress_checkpoint(&claim->partition.progress, 0);
    uint64_t digest = digest_of(&checkpoint);
    checkpoint_clear(&checkpoint);
    return digest;
}

void commit_note_start(struct claim *claim) {
    claim->committed_offset = claim->partition.progress.position;
    claim->committed_digest = present_digest(claim);
}

bool commit_is_behind(const struct claim *claim) {
    return claim->partition.progress.position >= 0 &&
           present_digest(claim) != claim->committed_digest;
}

static void add_if_due(struct claim *claim, rd_kafka_topic_partition_list_t *positions) {
    struct lane *lane = claim->lane;
    if (claim->lost || claim->partition.progress.position < 0) {
        return;
    }
    struct checkpoint checkpoint =
        progress_checkpoint(&claim->partition.progress, lane_now_ms(lane));
    uint64_t digest = digest_of(&checkpoint);

    /* The retry lane repeats itself: were its last commit overwritten by an old owner's late one,
     * the main lane would wait for ever to release a key. */
    if (digest != claim->committed_digest || checkpoint.note_count > 0 || lane->id == LANE_RETRY) {
        checkpoint_to_position(
            &checkpoint, lane->commits.metadata_size,
            rd_kafka_topic_partition_list_add(positions, claim->name.topic, claim->name.partition));
        claim->commit_sent = true;
        claim->sent_offset = checkpoint.offset;
        claim->sent_digest = digest;
    }
    checkpoint_clear(&checkpoint);
}

static void end_round(struct lane *lane, rd_kafka_resp_err_t failure) {
    struct commits *commits = &lane->commits;
    lane->metrics.commits_total++;
    histogram_add(&lane->metrics.commit_duration_seconds,
                  (lane_now_ms(lane) - commits->sent_at_ms) * 1000);
    if (failure != RD_KAFKA_RESP_ERR_NO_ERROR) {
        lane->metrics.commit_failures_total++;
        log_warn(&lane->about, "a commit failed (%s); it is sent again while the partition is ours",
                 rd_kafka_err2str(failure));
    } else if (commits->slow || commits->failure != RD_KAFKA_RESP_ERR_NO_ERROR) {
        log_info(&lane->about, "commits are getting through again");
    }
    commits->failure = failure;
    task_set_text(&commits->problem,
                  failure != RD_KAFKA_RESP_ERR_NO_ERROR ? rd_kafka_err2str(failure) : NULL);
    commits->slow = false;
    commits->rounds_ended = commits->rounds_begun;
    LIST_EACH (link, &lane->scheduler.partitions) {
        claim_by_link(link)->commit_sent = false;
    }
}

static void begin_round(struct lane *lane) {
    struct commits *commits = &lane->commits;
    commits->rounds_begun++;
    commits->sent_at_ms = lane_now_ms(lane);
    commits->next_at_ms = lane_now_ms(lane) + lane->config->commit_interval_ms;

    rd_kafka_topic_partition_list_t *positions = rd_kafka_topic_partition_list_new(0);
    LIST_EACH (link, &lane->scheduler.partitions) {
        add_if_due(claim_by_link(link), positions);
    }
    if (positions->cnt == 0) {
        commits->rounds_ended = commits->rounds_begun;
        commits->failure = RD_KAFKA_RESP_ERR_NO_ERROR;
        task_set_text(&commits->problem, NULL);
    } else {
        rd_kafka_resp_err_t code =
            rd_kafka_commit_queue(lane->consumer, positions, lane->events.queue, NULL, NULL);
        if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
            end_round(lane, code);
        }
    }
    rd_kafka_topic_partition_list_destroy(positions);
}

void commit_turn(struct lane *lane) {
    struct commits *commits = &lane->commits;
    if (commits->rounds_ended < commits->rounds_begun) {
        if (!commits->slow && lane_reached(lane, commits->sent_at_ms + SLOW_AFTER_MS)) {
            commits->slow = true;
            log_warn(&lane->about, "a commit is waiting for the coordinator of group %s",
                     lane->settings->group);
        }
    } else if (lane_reached(lane, commits->next_at_ms)) {
        begin_round(lane);
        /* A round with nothing to send is over at once, and someone may be waiting for it. */
        lane_wake_at(lane, lane_now_ms(lane));
    }
}

void commit_note_result(struct lane *lane, rd_kafka_event_t *event) {
    const rd_kafka_topic_partition_list_t *positions = rd_kafka_event_topic_partition_list(event);
    rd_kafka_resp_err_t overall = rd_kafka_event_error(event);
    rd_kafka_resp_err_t failure = overall;
    for (int i = 0; positions != NULL && i < positions->cnt; i++) {
        const rd_kafka_topic_partition_t *position = &positions->elems[i];
        struct claim *claim = claim_find(lane, position->topic, position->partition);
        if (position->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
            failure = position->err;
        } else if (overall == RD_KAFKA_RESP_ERR_NO_ERROR && claim != NULL && claim->commit_sent) {
            claim->committed_offset = claim->sent_offset;
            claim->committed_digest = claim->sent_digest;
        }
    }
    end_round(lane, failure);

    /* The broker's limit is lower than the usual one. Halving finds it, or ends at no metadata. */
    if (failure == RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE && lane->commits.metadata_size > 1) {
        lane->commits.metadata_size /= 2;
        commit_request(lane, lane_now_ms(lane));
    }
}

int64_t commit_request(struct lane *lane, int64_t at_ms) {
    lane->commits.next_at_ms = MIN(lane->commits.next_at_ms, at_ms);
    lane_wake_at(lane, at_ms);
    return lane->commits.rounds_begun + 1;
}
