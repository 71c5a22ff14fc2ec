#include "kafka/offsets.h"

#include <inttypes.h>

#include "kafka/convert.h"
#include "kafka/position_choice.h"
#include "kafka/postgres_positions.h"

#define TIMEOUT_MS 5000

struct offset_source offset_source_open(const struct config *config, enum lane_id lane,
                                        rd_kafka_t *consumer) {
    bool has_database = config->dedup_store == STORE_POSTGRES;
    return (struct offset_source){
        .consumer = consumer,
        .group = config->lanes[lane].group,
        .database = has_database ? position_table_open(config->postgres_url) : NULL,
        .mode = config->commit_mode,
    };
}

void offset_source_close(struct offset_source *source) {
    if (source->database != NULL) {
        position_table_close(source->database);
    }
}

/* In the other modes, whoever polls a group that has yet to commit leaves the database alone. */
static bool needs_rows(const struct offset_source *source,
                       const rd_kafka_topic_partition_list_t *commits, bool polls) {
    for (int i = 0; source->database != NULL && i < commits->cnt; i++) {
        const rd_kafka_topic_partition_t *commit = &commits->elems[i];
        if (choice_needs_row(source->mode, commit) &&
            (!polls || commit->offset >= 0 || source->mode == COMMIT_POSTGRES)) {
            return true;
        }
    }
    return false;
}

/* Kafka comes first, so that the row of any copy that it holds has been written. `*rows` stays NULL
 * if the commits count. */
static int read_both(const struct offset_source *source, rd_kafka_topic_partition_list_t *commits,
                     bool polls, rd_kafka_topic_partition_list_t **rows, struct error *error) {
    rd_kafka_resp_err_t code =
        positions_error(rd_kafka_committed(source->consumer, commits, TIMEOUT_MS), commits);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        return error_set(error, "%s", rd_kafka_err2str(code));
    }
    if (!needs_rows(source, commits, polls)) {
        return 0;
    }
    *rows = rd_kafka_topic_partition_list_copy(commits);
    enum position_table_status status =
        position_table_read(source->database, source->group, *rows, error);
    if (source->mode != COMMIT_POSTGRES) {
        position_table_disconnect(source->database);
    }
    return status == POSITIONS_OK ? 0 : -1;
}

/* Turns the commits into the positions that count, and destroys the rows. */
static void choose_all(const struct offset_source *source, rd_kafka_topic_partition_list_t *list,
                       rd_kafka_topic_partition_list_t *rows) {
    for (int i = 0; i < list->cnt; i++) {
        rd_kafka_topic_partition_t *commit = &list->elems[i];
        bool commit_counts =
            rows == NULL || choose_position(source->mode, commit, &rows->elems[i]) == CHOICE_COMMIT;
        position_assign(commit, commit_counts ? commit : &rows->elems[i]);
    }
    if (rows != NULL) {
        rd_kafka_topic_partition_list_destroy(rows);
    }
}

int offset_source_read(const struct offset_source *source, rd_kafka_topic_partition_list_t *list,
                       struct error *error) {
    rd_kafka_topic_partition_list_t *rows = NULL;
    int result = read_both(source, list, true, &rows, error);
    choose_all(source, list, rows);
    return result;
}

static void log_change_of_place(const struct offset_source *source, enum choice choice,
                                const rd_kafka_topic_partition_t *commit,
                                const rd_kafka_topic_partition_t *row) {
    struct log_about about = {NULL, commit->topic, commit->partition, -1, ""};
    bool in_database = source->mode == COMMIT_POSTGRES;
    if (commit->offset == row->offset) {
        return;
    }
    if (choice == CHOICE_COMMIT && in_database) {
        log_info(&about, "going on from Kafka's commit, %" PRId64 ", which Postgres now gets",
                 commit->offset);
    } else if (choice == CHOICE_ROW &&
               (!in_database || (commit->offset >= 0 && !position_is_copy(commit)))) {
        log_info(&about,
                 "going on from the position in Postgres, %" PRId64
                 ", and not from Kafka's; `weir group reset` moves both",
                 row->offset);
    }
}

/* The rows are written before any record runs, so that every backup of its effects has them. */
static int adopt_commits(struct offset_source *source,
                         const rd_kafka_topic_partition_list_t *commits,
                         const rd_kafka_topic_partition_list_t *rows, struct error *error) {
    rd_kafka_topic_partition_list_t *adopted = rd_kafka_topic_partition_list_new(0);
    for (int i = 0; i < commits->cnt && !source->in_doubt; i++) {
        const rd_kafka_topic_partition_t *commit = &commits->elems[i];
        enum choice choice = choose_position(source->mode, commit, &rows->elems[i]);
        log_change_of_place(source, choice, commit, &rows->elems[i]);
        if (choice == CHOICE_IN_DOUBT) {
            source->in_doubt = true;
            choice_explain_doubt(source->group, commit, &rows->elems[i], error);
        } else if (choice == CHOICE_COMMIT && source->mode == COMMIT_POSTGRES) {
            position_assign(
                rd_kafka_topic_partition_list_add(adopted, commit->topic, commit->partition),
                commit);
        }
    }
    bool has_failed = source->in_doubt ||
                      (adopted->cnt > 0 && position_table_set(source->database, source->group,
                                                              adopted, error) != POSITIONS_OK);
    rd_kafka_topic_partition_list_destroy(adopted);
    return has_failed ? -1 : 0;
}

int offset_source_take(struct offset_source *source, rd_kafka_topic_partition_list_t *list,
                       struct error *error) {
    rd_kafka_topic_partition_list_t *rows = NULL;
    source->in_doubt = false;
    int result = read_both(source, list, false, &rows, error);
    if (result == 0 && rows != NULL) {
        result = adopt_commits(source, list, rows, error);
    }
    choose_all(source, list, rows);
    return result;
}
