#include "lane/confirm.h"

#include <string.h>
#include <xxhash.h>

#include "kafka/client.h"
#include "lane/claim.h"
#include "lane/lane.h"

#define TIMEOUT_MS 5000
#define AGAIN_AFTER_MS 500

static uint64_t digest_of(const rd_kafka_topic_partition_t *position) {
    return XXH3_64bits_withSeed(position->metadata, position->metadata_size,
                                (uint64_t)position->offset);
}

void confirm_soon(struct claim *claim, const rd_kafka_topic_partition_t *position) {
    claim->stage = CLAIM_UNCONFIRMED;
    claim->start_digest = digest_of(position);
    claim->lane->group.confirmation.wanted = true;
    claim->lane->group.confirmation.next_at_ms = 0;
}

static bool is_waiting(const struct claim *claim) {
    return claim != NULL && claim->stage == CLAIM_UNCONFIRMED && !claim->revoking;
}

/* Offsets are read over the heartbeats' connection, and a broker answers in order. */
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
    confirmation->failed = await_earlier_heartbeats(lane, confirmation) != 0 ||
                           keep_those_listed(lane, confirmation) != 0 ||
                           (confirmation->positions->cnt > 0 &&
                            offset_source_read(&lane->group.lookup.offsets, confirmation->positions,
                                               &confirmation->error) != 0);
}

/* A partition may also have gone to another member and come back, with no word from the library. */
static void take_answer(struct lane *lane, rd_kafka_topic_partition_list_t *positions) {
    for (int i = positions->cnt - 1; i >= 0; i--) {
        const rd_kafka_topic_partition_t *position = &positions->elems[i];
        struct claim *claim = claim_find(lane, position->topic, position->partition);
        if (!is_waiting(claim)) {
            rd_kafka_topic_partition_list_del_by_idx(positions, i);
        } else if (digest_of(position) != claim->start_digest) {
            group_join_afresh(lane, "another member has committed for a new partition");
            return;
        }
    }
    group_start_claims(lane, positions);
}

static void on_asked(void *context) {
    struct lane *lane = context;
    struct group *group = &lane->group;
    struct confirmation *confirmation = &group->confirmation;
    confirmation->next_at_ms = lane_now_ms(lane) + AGAIN_AFTER_MS;
    if (group->membership == MEMBERSHIP_NONE) {
        /* Every claim is about to be revoked. */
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
        task_set_text(&group->problem, NULL);
        take_answer(lane, confirmation->positions);
    }
    rd_kafka_topic_partition_list_destroy(confirmation->positions);
}

void confirm_turn(struct lane *lane) {
    struct group *group = &lane->group;
    struct confirmation *confirmation = &group->confirmation;
    if (!confirmation->wanted || group->lookup.errand.is_out ||
        group->membership == MEMBERSHIP_NONE || !lane_reached(lane, confirmation->next_at_ms)) {
        return;
    }
    confirmation->positions = rd_kafka_topic_partition_list_new(0);
    LIST_EACH (link, &lane->scheduler.partitions) {
        const struct claim *claim = claim_by_link(link);
        if (is_waiting(claim)) {
            rd_kafka_topic_partition_list_add(confirmation->positions, claim->name.topic,
                                              claim->name.partition);
        }
    }
    confirmation->wanted = confirmation->positions->cnt > 0;
    if (confirmation->wanted) {
        errand_start(&group->lookup.errand, lane->commons->loop, ask, on_asked, lane);
    } else {
        rd_kafka_topic_partition_list_destroy(confirmation->positions);
    }
}
