#include "kafka/group_positions.h"

#include "kafka/client.h"
#include "kafka/groups.h"

/* The library crashes if a client without a group.id hears, in an answer about offsets, that the
 * coordinator has moved. */
rd_kafka_t *group_positions_open_client(const struct config *config, struct error *error) {
    const char *const settings[] = {"isolation.level", "read_uncommitted", "group.id",
                                    config->lanes[LANE_MAIN].group, NULL};
    return client_open_with(config, CLIENT_BROWSER, settings, error);
}

void group_positions_close_client(rd_kafka_t *client) {
    rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

rd_kafka_topic_partition_list_t *group_read_commits(const struct config *config, enum lane_id lane,
                                                    int timeout_ms, struct error *error) {
    rd_kafka_t *client = group_positions_open_client(config, error);
    if (client == NULL) {
        return NULL;
    }
    rd_kafka_topic_partition_list_t *commits =
        group_read_offsets(client, config->lanes[lane].group, timeout_ms, error);
    group_positions_close_client(client);
    return commits;
}

void partitions_add_missing(rd_kafka_topic_partition_list_t *to,
                            const rd_kafka_topic_partition_list_t *from) {
    for (const rd_kafka_topic_partition_t *at = from->elems; at < from->elems + from->cnt; at++) {
        if (rd_kafka_topic_partition_list_find(to, at->topic, at->partition) == NULL) {
            rd_kafka_topic_partition_list_add(to, at->topic, at->partition);
        }
    }
    rd_kafka_topic_partition_list_sort(to, NULL, NULL);
}

int group_positions_read(struct group_positions *positions, rd_kafka_t *client, int timeout_ms,
                         struct error *error) {
    /* Kafka comes first, so that the row of any copy that it holds has been written. */
    positions->commits = group_read_offsets(client, positions->group, timeout_ms, error);
    if (positions->commits == NULL ||
        (positions->database != NULL &&
         position_table_list(positions->database, positions->group, &positions->rows, error) !=
             POSITIONS_OK)) {
        return error_wrap(error, "cannot read the positions of group %s", positions->group);
    }
    if (positions->rows == NULL) {
        positions->rows = rd_kafka_topic_partition_list_new(0);
    }
    partitions_add_missing(positions->commits, positions->rows);
    partitions_add_missing(positions->rows, positions->commits);
    positions->chosen = rd_kafka_topic_partition_list_copy(positions->rows);
    for (int i = 0; i < positions->chosen->cnt; i++) {
        if (group_positions_choice(positions, i) == CHOICE_COMMIT) {
            position_assign(&positions->chosen->elems[i], &positions->commits->elems[i]);
        }
    }
    return 0;
}

void group_positions_free(struct group_positions *positions) {
    rd_kafka_topic_partition_list_t *lists[] = {positions->commits, positions->rows,
                                                positions->chosen};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (lists[i] != NULL) {
            rd_kafka_topic_partition_list_destroy(lists[i]);
        }
    }
}

enum choice group_positions_choice(const struct group_positions *positions, int index) {
    return positions->database == NULL
               ? CHOICE_COMMIT
               : choose_position(positions->mode, &positions->commits->elems[index],
                                 &positions->rows->elems[index]);
}

int group_positions_explain_doubt(const struct group_positions *positions, int index,
                                  struct error *error) {
    return choice_explain_doubt(positions->group, &positions->commits->elems[index],
                                &positions->rows->elems[index], error);
}
