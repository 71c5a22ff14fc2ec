#include "kafka/confirmation.h"

#include "kafka/convert.h"
#include "kafka/groups.h"

#define TIMEOUT_MS 5000

/* A seek fails until the library has begun with the partition, and is undone by a late answer to
 * its question where the log begins or ends. So the leader is first asked another, which comes
 * after. */
static int seek_moved_starts(const struct group_client *client,
                             rd_kafka_topic_partition_list_t *list, struct start_lookup *lookup) {
    rd_kafka_topic_partition_list_t *moved = rd_kafka_topic_partition_list_copy(list);
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (int i = moved->cnt - 1; i >= 0 && code == RD_KAFKA_RESP_ERR_NO_ERROR; i--) {
        const rd_kafka_topic_partition_t *position = &moved->elems[i];
        int64_t low, high;
        if (position->offset == RD_KAFKA_OFFSET_INVALID) {
            rd_kafka_topic_partition_list_del_by_idx(moved, i);
        } else {
            code = rd_kafka_query_watermark_offsets(client->handle, position->topic,
                                                    position->partition, &low, &high, TIMEOUT_MS);
        }
    }
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR && moved->cnt > 0) {
        rd_kafka_error_t *error = rd_kafka_seek_partitions(client->handle, moved, TIMEOUT_MS);
        code = positions_error(rd_kafka_error_code(error), moved);
        rd_kafka_error_destroy(error);
    }
    rd_kafka_topic_partition_list_destroy(moved);
    return code == RD_KAFKA_RESP_ERR_NO_ERROR
               ? 0
               : error_set(&lookup->error, "cannot seek: %s", rd_kafka_err2str(code));
}

/* Offsets are read over the heartbeats' connection, and a broker answers in order. That misses only
 * a heartbeat that has failed and is waiting to be sent again. */
static int await_earlier_heartbeats(const struct group_client *client,
                                    rd_kafka_topic_partition_list_t *list,
                                    struct start_lookup *lookup) {
    struct offset_source kafka = {.consumer = client->handle};
    rd_kafka_topic_partition_list_t *unused = rd_kafka_topic_partition_list_copy(list);
    int result = offset_source_read(&kafka, unused, &lookup->error);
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
enum lookup_result keep_those_listed(const struct group_client *client,
                                     rd_kafka_topic_partition_list_t *list, int *listed_count,
                                     struct error *error) {
    struct group_info group;
    struct group_member *members;
    if (group_describe_lane(client->handle, client->cluster->config, client->id, &group, &members,
                            TIMEOUT_MS, error) != 0) {
        bool refused = group.error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                       group.error == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
                       client_is_on_mock(client->handle, 0);
        return refused ? LOOKUP_UNCHECKED : LOOKUP_FAILED;
    }
    char *id = rd_kafka_memberid(client->handle);
    const rd_kafka_topic_partition_list_t *share = NULL;
    for (size_t i = 0; id != NULL && i < group.members; i++) {
        if (strcmp(members[i].id, id) == 0) {
            share = members[i].assignment;
        }
    }
    keep_only(list, share);
    *listed_count = share != NULL ? share->cnt : 0;
    rd_kafka_mem_free(client->handle, id);
    group_members_free(members, group.members);
    return LOOKUP_DONE;
}

static void ask(void *context) {
    struct kafka_offset_store *store = context;
    struct start_lookup *lookup = &store->lookup;
    positions_sort(lookup->positions);
    rd_kafka_topic_partition_list_t *list = list_from_positions(lookup->positions, 0);
    int unused;
    bool is_ready = seek_moved_starts(store->client, list, lookup) == 0 &&
                    await_earlier_heartbeats(store->client, list, lookup) == 0;
    lookup->result =
        is_ready ? keep_those_listed(store->client, list, &unused, &lookup->error) : LOOKUP_FAILED;
    if (lookup->result != LOOKUP_FAILED) {
        offset_store_look_up(store, list);
    }
    rd_kafka_topic_partition_list_destroy(list);
}

static void on_asked(void *context) {
    const struct kafka_offset_store *store = context;
    lane_on_confirmed(store->client->lane, store->lookup.result, store->lookup.error.text);
}

void confirmation_start(struct kafka_offset_store *store, struct positions *positions) {
    store->lookup.positions = positions;
    background_start(&store->lookup.background, store->client->cluster->loop, ask, on_asked, store);
}
