#include "lane/confirm.h"

#include <string.h>
#include <xxhash.h>

#include "kafka/client.h"
#include "kafka/compat.h"
#include "kafka/convert.h"
#include "lane/claim.h"
#include "lane/continuity.h"
#include "lane/lane.h"

#define TIMEOUT_MS 5000
#define AGAIN_AFTER_MS 500

static uint64_t digest_of(const rd_kafka_topic_partition_t *position) {
    return XXH3_64bits_withSeed(position->metadata, position->metadata_size,
                                (uint64_t)position->offset);
}

void confirm_soon(struct claim *claim, const rd_kafka_topic_partition_t *position) {
    claim->stage = CLAIM_UNCONFIRMED;
    claim->tentative = (struct tentative_start){digest_of(position), RD_KAFKA_OFFSET_INVALID};
    claim->lane->group.confirmation.wanted = claim->lane->group.membership != MEMBERSHIP_NONE;
    claim->lane->group.confirmation.next_at_ms = 0;
}

static bool is_waiting(const struct claim *claim) {
    return claim != NULL && claim->stage == CLAIM_UNCONFIRMED && !claim->revoking;
}

/* A seek fails until the library has begun with the partition, and is undone by a late answer to
 * its question where the log begins or ends. So the leader is first asked another, which comes
 * after. */
static int seek_moved_starts(const struct lane *lane, struct confirmation *confirmation) {
    rd_kafka_topic_partition_list_t *moved =
        rd_kafka_topic_partition_list_copy(confirmation->positions);
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (int i = moved->cnt - 1; i >= 0 && code == RD_KAFKA_RESP_ERR_NO_ERROR; i--) {
        const rd_kafka_topic_partition_t *position = &moved->elems[i];
        int64_t low, high;
        if (position->offset == RD_KAFKA_OFFSET_INVALID) {
            rd_kafka_topic_partition_list_del_by_idx(moved, i);
        } else {
            code = rd_kafka_query_watermark_offsets(lane->consumer, position->topic,
                                                    position->partition, &low, &high, TIMEOUT_MS);
        }
    }
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR && moved->cnt > 0) {
        rd_kafka_error_t *error = rd_kafka_seek_partitions(lane->consumer, moved, TIMEOUT_MS);
        code = positions_error(rd_kafka_error_code(error), moved);
        rd_kafka_error_destroy(error);
    }
    rd_kafka_topic_partition_list_destroy(moved);
    return code == RD_KAFKA_RESP_ERR_NO_ERROR
               ? 0
               : error_set(&confirmation->error, "cannot seek: %s", rd_kafka_err2str(code));
}

/* Offsets are read over the heartbeats' connection, and a broker answers in order. That misses only
 * a heartbeat that has failed and is waiting to be sent again. */
static int await_earlier_heartbeats(const struct lane *lane, struct confirmation *confirmation) {
    struct offset_source kafka = {.consumer = lane->consumer};
    rd_kafka_topic_partition_list_t *unused =
        rd_kafka_topic_partition_list_copy(confirmation->positions);
    int result = offset_source_read(&kafka, unused, &confirmation->error);
    rd_kafka_topic_partition_list_destroy(unused);
    return result;
}

static void keep_only(rd_kafka_topic_partition_list_t *positions,
                      const rd_kafka_topic_partition_list_t *share) {
    for (int i = positions->cnt - 1; i >= 0; i--) {
        const rd_kafka_topic_partition_t *position = &positions->elems[i];
        if (share == NULL || rd_kafka_topic_partition_list_find(share, position->topic,
                                                                position->partition) == NULL) {
            rd_kafka_topic_partition_list_del_by_idx(positions, i);
        }
    }
}

/* A broker describes a group only to a client that may describe the topics of all its members. */
static int keep_those_listed(const struct lane *lane, struct confirmation *confirmation) {
    struct group_info group;
    struct group_member *members;
    if (group_describe_members(lane->consumer, lane->group_name, &group, &members, TIMEOUT_MS,
                               &confirmation->error) != 0) {
        confirmation->refused = group.error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                                group.error == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
                                client_is_on_mock(lane->consumer, 0);
        return confirmation->refused ? 0 : -1;
    }
    char *id = rd_kafka_memberid(lane->consumer);
    const rd_kafka_topic_partition_list_t *share = NULL;
    for (size_t i = 0; id != NULL && i < group.members; i++) {
        if (strcmp(members[i].id, id) == 0) {
            share = members[i].assignment;
        }
    }
    keep_only(confirmation->positions, share);
    rd_kafka_mem_free(lane->consumer, id);
    group_members_free(members, group.members);
    return 0;
}

static void ask(void *context) {
    struct lane *lane = context;
    struct confirmation *confirmation = &lane->group.confirmation;
    confirmation->refused = false;
    confirmation->failed = seek_moved_starts(lane, confirmation) != 0 ||
                           await_earlier_heartbeats(lane, confirmation) != 0 ||
                           keep_those_listed(lane, confirmation) != 0 ||
                           (confirmation->positions->cnt > 0 &&
                            offset_source_take(&lane->group.lookup.offsets, confirmation->positions,
                                               &confirmation->error) != 0);
}

/* A partition may also have gone to another member and come back, unannounced. */
static void fix_start_again(struct claim *claim, rd_kafka_topic_partition_t *position) {
    struct log_about about = claim_about(claim);
    log_info(&about, "its commit has changed since it was assigned; starting from the new one");
    char topic_id[TOPIC_ID_SIZE];
    memcpy(topic_id, claim->partition.progress.inherited.topic_id, sizeof topic_id);
    claim->tentative.digest = digest_of(position);
    continuity_fix_start(claim, position, claim->partition.progress.inherited.cluster, topic_id);
    claim->tentative.seek_to = position->offset;
    if (position->offset == RD_KAFKA_OFFSET_STORED) {
        commons_fail(
            claim->lane->commons, &about,
            "its commit is gone and auto.offset.reset = error; set one with `weir group reset`");
    }
}

static void take_answer(struct lane *lane, rd_kafka_topic_partition_list_t *listed) {
    int unlisted = 0;
    LIST_EACH (link, &lane->scheduler.partitions) {
        unlisted += is_waiting(claim_by_link(link));
    }
    for (int i = listed->cnt - 1; i >= 0; i--) {
        rd_kafka_topic_partition_t *position = &listed->elems[i];
        struct claim *claim = claim_find(lane, position->topic, position->partition);
        if (is_waiting(claim)) {
            unlisted--;
            if (digest_of(position) == claim->tentative.digest) {
                continue;
            }
            fix_start_again(claim, position);
        }
        rd_kafka_topic_partition_list_del_by_idx(listed, i);
    }
    group_start_claims(lane, listed);

    const char *problem = "some new partitions wait: the coordinator does not list them here";
    if (unlisted > 0 && lane->group.problem == NULL) {
        log_info(&lane->about, "%s", problem);
    }
    task_set_text(&lane->group.problem, unlisted > 0 ? problem : NULL);
}

static void on_asked(void *context) {
    struct lane *lane = context;
    struct group *group = &lane->group;
    struct confirmation *confirmation = &group->confirmation;
    confirmation->next_at_ms = lane_now_ms(lane) + AGAIN_AFTER_MS;
    if (group->membership == MEMBERSHIP_NONE) {
        /* Every claim is about to be revoked. */
    } else if (confirmation->failed && group->lookup.offsets.in_doubt) {
        commons_fail(lane->commons, &lane->about, confirmation->error.text);
    } else if (confirmation->failed) {
        error_wrap(&confirmation->error, "cannot confirm the assignment");
        log_warn(&lane->about, "%s; trying again", confirmation->error.text);
        task_set_text(&group->problem, confirmation->error.text);
    } else {
        if (confirmation->refused) {
            log_warn(&lane->about,
                     "cannot confirm the assignment (%s), so records may repeat; grant Describe on "
                     "group %s and on the topics of all its members",
                     confirmation->error.text, lane->group_name);
        }
        take_answer(lane, confirmation->positions);
    }
    rd_kafka_topic_partition_list_destroy(confirmation->positions);
}

void confirm_turn(struct lane *lane) {
    struct group *group = &lane->group;
    struct confirmation *confirmation = &group->confirmation;
    if (!confirmation->wanted || group->lookup.background.is_busy ||
        group->membership == MEMBERSHIP_NONE || !lane_reached(lane, confirmation->next_at_ms)) {
        return;
    }
    confirmation->positions = rd_kafka_topic_partition_list_new(0);
    LIST_EACH (link, &lane->scheduler.partitions) {
        const struct claim *claim = claim_by_link(link);
        if (is_waiting(claim)) {
            rd_kafka_topic_partition_t *position = rd_kafka_topic_partition_list_add(
                confirmation->positions, claim->name.topic, claim->name.partition);
            position->offset = claim->tentative.seek_to;
            compat_set_position_epoch(position, claim->partition.progress.leader_epoch);
        }
    }
    confirmation->wanted = confirmation->positions->cnt > 0;
    if (confirmation->wanted) {
        background_start(&group->lookup.background, lane->commons->loop, ask, on_asked, lane);
    } else {
        rd_kafka_topic_partition_list_destroy(confirmation->positions);
    }
}
