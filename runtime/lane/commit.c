#include "lane/commit.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lane/claim.h"
#include "lane/lane.h"

#define SLOW_AFTER_MS 5000
/* A broker may keep an offset for as little as a minute after its commit. */
#define RENEW_AFTER_MS 10000
#define FIRST_COMMIT_MS 100
/* No checkpoint has this digest. */
#define UNKNOWN_DIGEST 0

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

/* In at-most-once mode a commit passes every record that is about to start, and so also some that
 * wait for their key. A claim at rest gives those back. */
static struct checkpoint present_checkpoint(const struct claim *claim) {
    const struct lane *lane = claim->lane;
    const struct progress *progress = &claim->partition.progress;
    if (lane->config->commit_mode == COMMIT_TRANSACTION) {
        return progress_staged_checkpoint(progress, lane_now_ms(lane));
    }
    if (lane->config->commit_mode == COMMIT_AT_MOST_ONCE) {
        return spending_checkpoint(progress, claim->partition.open ? claim->spent_offset : 0,
                                   lane->commits.metadata_size);
    }
    return progress_checkpoint(progress, lane_now_ms(lane));
}

static uint64_t present_digest(const struct claim *claim) {
    struct checkpoint checkpoint = present_checkpoint(claim);
    uint64_t digest = digest_of(&checkpoint);
    checkpoint_clear(&checkpoint);
    return digest;
}

void commit_note_start(struct claim *claim) {
    struct commits *commits = &claim->lane->commits;
    claim->committed_offset = claim->partition.progress.position;
    claim->committed_digest = present_digest(claim);
    commits->renew_at_ms = 0; /* the commit that it found may be of any age */
    commits->renewing = false;
    commits->lacks_first |= commits->starts_at_end && claim->committed_offset < 0;
}

bool commit_lacks_start(const struct claim *claim) {
    return claim->lane->commits.starts_at_end && claim->partition.progress.position < 0 &&
           claim->stage == CLAIM_RUNNING && !claim->revoking;
}

/* The log no longer has these records, so only this owner can write what came of them. */
static bool has_staged_detached(const struct claim *claim) {
    LIST_EACH (link, &claim->partition.progress.detached) {
        if (task_by_offset(link)->state == TASK_STAGED) {
            return true;
        }
    }
    return false;
}

bool commit_is_behind(const struct claim *claim) {
    return claim->partition.progress.position >= 0 &&
           (present_digest(claim) != claim->committed_digest || has_staged_detached(claim));
}

struct losses commit_losses(const struct claim *claim) {
    if (claim->lane->config->commit_mode != COMMIT_AT_MOST_ONCE) {
        return (struct losses){0};
    }
    int64_t committed = claim->committed_offset;
    if (commit_is_behind(claim)) {
        committed = MAX(committed, MAX(claim->sent_offset, claim->spent_offset));
    }
    return spending_losses(&claim->partition.progress, committed);
}

static void add_if_due(struct claim *claim, bool renew) {
    struct lane *lane = claim->lane;
    if (claim->lost || claim->stage == CLAIM_UNCONFIRMED ||
        claim->partition.progress.position < 0) {
        return;
    }
    struct checkpoint checkpoint = present_checkpoint(claim);
    uint64_t digest = digest_of(&checkpoint);

    /* The retry lane repeats itself: were its last commit overwritten by an old owner's late one,
     * the main lane would wait for ever to release a key. */
    if (digest != claim->committed_digest || checkpoint.note_count > 0 || lane->id == LANE_RETRY ||
        renew || !list_is_empty(&claim->partition.progress.detached)) {
        checkpoint_to_position(&checkpoint, lane->commits.metadata_size,
                               rd_kafka_topic_partition_list_add(lane->commits.positions,
                                                                 claim->name.topic,
                                                                 claim->name.partition));
        claim->commit_sent = true;
        claim->sent_offset = checkpoint.offset;
        claim->sent_digest = digest;

        /* Until it is acknowledged, the broker may hold either commit. */
        claim->cleared_offset = MIN(claim->cleared_offset, checkpoint.offset);
        if (digest != claim->committed_digest) {
            claim->committed_digest = UNKNOWN_DIGEST;
        }
    }
    checkpoint_clear(&checkpoint);
}

void commit_note_acknowledged(struct claim *claim) {
    claim->committed_offset = claim->sent_offset;
    claim->committed_digest = claim->sent_digest;
    if (claim->lane->config->commit_mode == COMMIT_AT_MOST_ONCE) {
        claim->cleared_offset = claim->sent_offset;
        calls_note_commit(claim);
    }
}

void commit_end_round(struct lane *lane, const char *problem) {
    struct commits *commits = &lane->commits;
    if (commits->positions != NULL && commits->positions->cnt > 0) {
        lane->metrics.commits_total++;
        lane->metrics.commit_failures_total += problem != NULL;
        histogram_add(&lane->metrics.commit_duration_seconds,
                      (lane_now_ms(lane) - commits->sent_at_ms) * 1000);
        if (problem != NULL) {
            log_warn(&lane->about,
                     "a commit failed (%s); it is sent again while the partition is ours", problem);
        } else if (commits->slow || commits->problem != NULL) {
            log_info(&lane->about, "commits are getting through again");
        }
    }
    if (commits->positions != NULL) {
        rd_kafka_topic_partition_list_destroy(commits->positions);
        commits->positions = NULL;
    }
    if (commits->renewing && problem == NULL) {
        commits->renew_at_ms = commits->sent_at_ms + RENEW_AFTER_MS;
    }
    task_set_text(&commits->problem, problem);
    commits->slow = false;
    commits->rounds_ended = commits->rounds_begun;
    LIST_EACH (link, &lane->scheduler.partitions) {
        claim_by_link(link)->commit_sent = false;
    }
}

void commit_send_to_kafka(struct lane *lane) {
    rd_kafka_resp_err_t code = rd_kafka_commit_queue(lane->consumer, lane->commits.positions,
                                                     lane->events.queue, NULL, NULL);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        commit_end_round(lane, rd_kafka_err2str(code));
    }
}

static void count_round(struct lane *lane) {
    struct commits *commits = &lane->commits;
    commits->rounds_begun++;
    commits->sent_at_ms = lane_now_ms(lane);
    commits->next_at_ms = lane_now_ms(lane) + lane->config->commit_interval_ms;
}

static void begin_round(struct lane *lane) {
    struct commits *commits = &lane->commits;
    count_round(lane);
    suspects_plan_round(lane);
    commits->positions = rd_kafka_topic_partition_list_new(0);
    bool renew = lane_now_ms(lane) >= commits->renew_at_ms;
    commits->renewing = renew;
    LIST_EACH (link, &lane->scheduler.partitions) {
        struct claim *claim = claim_by_link(link);
        commits->renewing &= claim->stage == CLAIM_RUNNING;
        add_if_due(claim, renew && claim->stage == CLAIM_RUNNING && !claim->revoking);
    }
    if (commits->positions->cnt == 0) {
        commit_end_round(lane, NULL);
    } else if (lane->config->commit_mode == COMMIT_TRANSACTION) {
        transaction_begin_round(lane);
    } else if (lane->config->commit_mode == COMMIT_POSTGRES) {
        database_commit_begin_round(lane);
    } else {
        commit_send_to_kafka(lane);
    }
}

bool commit_is_under_way(const struct lane *lane) {
    return lane->commits.rounds_ended < lane->commits.rounds_begun;
}

static const char *other_party(const struct lane *lane) {
    enum commit_mode mode = lane->config->commit_mode;
    return mode == COMMIT_POSTGRES      ? ", or for Postgres"
           : mode == COMMIT_TRANSACTION ? ", or for that of its transaction"
                                        : "";
}

/* Until a partition has a commit, its next owner would start at the end again, and skip what has
 * come meanwhile. */
static void hasten_first_commits(struct lane *lane) {
    struct commits *commits = &lane->commits;
    commits->lacks_first = false;
    LIST_EACH (link, &lane->scheduler.partitions) {
        const struct claim *claim = claim_by_link(link);
        if (claim->committed_offset < 0 && !claim->lost) {
            commits->lacks_first = true;
            if (claim->stage == CLAIM_RUNNING && claim->partition.progress.position >= 0) {
                commit_request(lane, commits->sent_at_ms + FIRST_COMMIT_MS);
            }
        }
    }
}

void commit_turn(struct lane *lane) {
    struct commits *commits = &lane->commits;
    if (commits->lacks_first && !commit_is_under_way(lane)) {
        hasten_first_commits(lane);
    }
    if (commit_is_under_way(lane)) {
        if (!commits->slow && lane_reached(lane, commits->sent_at_ms + SLOW_AFTER_MS)) {
            commits->slow = true;
            log_warn(&lane->about, "a commit is waiting for the coordinator of group %s%s",
                     lane->settings->group, other_party(lane));
        }
    } else if (lane_reached(lane, commits->next_at_ms) || transaction_is_urgent(lane)) {
        begin_round(lane);
        /* A round with nothing to send is over at once, and someone may be waiting for it. */
        lane_wake_at(lane, lane_now_ms(lane));
    }
}

static void set_metadata_size(struct lane *lane, size_t size) {
    lane->commits.metadata_size = size;
    if (lane->config->commit_mode == COMMIT_AT_MOST_ONCE) {
        lane->scheduler.give_back_size = size;
    }
}

/* Halving finds the limit, or ends at no metadata. */
void commit_shrink_metadata(struct lane *lane) {
    if (lane->commits.metadata_size > 1) {
        set_metadata_size(lane, lane->commits.metadata_size / 2);
        lane->commits.refused_round = lane->commits.rounds_begun;
        commit_request(lane, lane_now_ms(lane));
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
            commit_note_acknowledged(claim);
        }
    }
    if (failure == RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE) {
        commit_shrink_metadata(lane);
    } else if (failure == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID) {
        lane->commits.evicted_round = lane->commits.rounds_begun;
    }
    commit_end_round(lane,
                     failure != RD_KAFKA_RESP_ERR_NO_ERROR ? rd_kafka_err2str(failure) : NULL);
}

int64_t commit_request(struct lane *lane, int64_t at_ms) {
    lane->commits.next_at_ms = MIN(lane->commits.next_at_ms, at_ms);
    lane_wake_at(lane, at_ms);
    return lane->commits.rounds_begun + 1;
}

/* The library reports each choice by the first of its synonyms. */
static bool starts_at_end(rd_kafka_t *consumer) {
    char policy[32];
    size_t size = sizeof policy;
    rd_kafka_conf_get(rd_kafka_conf(consumer), "auto.offset.reset", policy, &size);
    return strcmp(policy, "largest") == 0;
}

void commit_open(struct lane *lane) {
    lane->commits.starts_at_end = starts_at_end(lane->consumer);
    set_metadata_size(lane, CHECKPOINT_TEXT_SIZE);
    if (lane->config->commit_mode == COMMIT_TRANSACTION) {
        count_round(lane);
        transaction_open(lane);
    } else if (lane->config->commit_mode == COMMIT_POSTGRES) {
        database_commit_open(lane);
    }
}

void commit_close(struct lane *lane) {
    transaction_close(lane);
    database_commit_close(lane);
    if (lane->commits.positions != NULL) {
        rd_kafka_topic_partition_list_destroy(lane->commits.positions);
    }
    free(lane->commits.problem);
}
