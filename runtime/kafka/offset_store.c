#include "kafka/offset_store.h"

#include <unistd.h>

#include "base/alloc.h"
#include "kafka/convert.h"
#include "kafka/position_choice.h"
#include "kafka/postgres_positions.h"
#include "kafka/producer.h"
#include "kafka/topics.h"

#define LOOKUP_TIMEOUT_MS 5000
#define READ_BACK_AGAIN_US 100000

static struct kafka_offset_store *store_of(struct offset_store *port) {
    return CONTAINER_OF(port, struct kafka_offset_store, port);
}

/* Loading. */

void offset_store_look_up(struct kafka_offset_store *store, rd_kafka_topic_partition_list_t *list) {
    struct start_lookup *lookup = &store->lookup;
    if (list->cnt > 0 && offset_source_take(&store->source, list, &lookup->error) != 0) {
        lookup->result = store->source.in_doubt ? LOOKUP_HOPELESS : LOOKUP_FAILED;
        return;
    }
    for (int i = 0; i < list->cnt; i++) {
        struct position *position = position_for(lookup->positions, &list->elems[i]);
        position->checkpoint = checkpoint_from_position(&list->elems[i]);
        position->accepted = true;
    }
}

static void read_starts(void *context) {
    struct kafka_offset_store *store = context;
    struct start_lookup *lookup = &store->lookup;
    struct positions *positions = lookup->positions;
    rd_kafka_t *handle = store->client->handle;
    positions_sort(positions);
    rd_kafka_topic_partition_list_t *list = list_from_positions(positions, 0);
    lookup->result = LOOKUP_DONE;
    offset_store_look_up(store, list);
    rd_kafka_topic_partition_list_destroy(list);

    positions->cluster =
        client_cluster(handle, lookup->result == LOOKUP_DONE ? LOOKUP_TIMEOUT_MS : 0);
    for (size_t i = 0; i < positions->count && lookup->result == LOOKUP_DONE; i++) {
        struct position *at = &positions->items[i];
        if (i > 0 && strcmp(at->name.topic, at[-1].name.topic) == 0) {
            memcpy(at->topic_id, at[-1].topic_id, TOPIC_ID_SIZE);
        } else if (topics_read_id(handle, at->name.topic, at->topic_id, LOOKUP_TIMEOUT_MS,
                                  &lookup->error) != 0) {
            lookup->result = LOOKUP_FAILED;
        }
    }
}

static void on_starts_read(void *context) {
    const struct kafka_offset_store *store = context;
    lane_on_loaded(store->client->lane, store->lookup.result, store->lookup.error.text);
}

static void load(struct offset_store *port, struct positions *positions) {
    struct kafka_offset_store *store = store_of(port);
    store->lookup.positions = positions;
    background_start(&store->lookup.background, store->client->cluster->loop, read_starts,
                     on_starts_read, store);
}

/* Committing. */

static void on_done(void *context) {
    struct kafka_offset_store *store = context;
    store->answer.problem = store->answer.result != COMMIT_DONE ? store->error.text : NULL;
    lane_on_committed(store->client->lane, &store->answer);
}

/* `work` sets the answer's result, unless that is COMMIT_DONE. */
static void start_job(struct kafka_offset_store *store, background_fn *work,
                      struct positions *positions, size_t metadata_size) {
    store->positions = positions;
    store->metadata_size = metadata_size;
    store->answer = (struct commit_answer){.result = COMMIT_DONE};
    background_start(&store->background, store->client->cluster->loop, work, on_done, store);
}

static void fail(void *context) {
    ((struct kafka_offset_store *)context)->answer.result = COMMIT_FAILED;
}

/* Where the mark of a copy does not fit, the broker takes no metadata at all. */
static size_t size_beside_mark(size_t metadata_size) {
    return metadata_size > strlen(COPY_MARK) ? metadata_size - strlen(COPY_MARK) : 0;
}

static void commit(struct offset_store *port, struct positions *positions, size_t metadata_size,
                   bool as_copy) {
    struct kafka_offset_store *store = store_of(port);
    size_t size = as_copy ? size_beside_mark(metadata_size) : metadata_size;
    store->positions = positions;
    positions_sort(positions);
    rd_kafka_topic_partition_list_t *list = list_from_positions(positions, MAX(size, 1));
    for (int i = 0; as_copy && size > 0 && i < list->cnt; i++) {
        position_mark_as_copy(&list->elems[i]);
    }
    rd_kafka_resp_err_t code =
        rd_kafka_commit_queue(store->client->handle, list, store->client->events.queue, NULL, NULL);
    rd_kafka_topic_partition_list_destroy(list);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        error_set(&store->error, "%s", rd_kafka_err2str(code));
        start_job(store, fail, positions, 0); /* since no answer may come from inside a request */
    }
}

void offset_store_note_event(struct kafka_offset_store *store, rd_kafka_event_t *event) {
    const rd_kafka_topic_partition_list_t *list = rd_kafka_event_topic_partition_list(event);
    rd_kafka_resp_err_t overall = rd_kafka_event_error(event);
    rd_kafka_resp_err_t failure = overall;
    for (int i = 0; list != NULL && i < list->cnt; i++) {
        if (list->elems[i].err != RD_KAFKA_RESP_ERR_NO_ERROR) {
            failure = list->elems[i].err;
        } else if (overall == RD_KAFKA_RESP_ERR_NO_ERROR) {
            position_for(store->positions, &list->elems[i])->accepted = true;
        }
    }
    bool failed = failure != RD_KAFKA_RESP_ERR_NO_ERROR;
    struct commit_answer answer = {
        .result = failed ? COMMIT_FAILED : COMMIT_DONE,
        .problem = failed ? rd_kafka_err2str(failure) : NULL,
        .metadata_too_large = failure == RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE,
        .member_unknown = failure == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID,
    };
    lane_on_committed(store->client->lane, &answer);
}

static void write_to_postgres(void *context) {
    struct kafka_offset_store *store = context;
    const struct positions *positions = store->positions;
    rd_kafka_topic_partition_list_t *list =
        list_from_positions(positions, MAX(size_beside_mark(store->metadata_size), 1));
    int64_t *previous = xcalloc(positions->count, sizeof *previous);
    for (size_t i = 0; i < positions->count; i++) {
        previous[i] = positions->items[i].previous;
    }
    enum position_table_status status =
        position_table_write(store->rows, store->source.group, list, previous, &store->error);
    if (status != POSITIONS_OK) {
        store->answer.result = status == POSITIONS_RESTORED ? COMMIT_FATAL : COMMIT_FAILED;
    }
    free(previous);
    rd_kafka_topic_partition_list_destroy(list);
}

static void write_rows(struct offset_store *port, struct positions *positions,
                       size_t metadata_size) {
    start_job(store_of(port), write_to_postgres, positions, metadata_size);
}

/* Transactions. */

static void note_failed_transaction(struct kafka_offset_store *store, enum commit_result result) {
    store->answer.result = store->transactor.producer == NULL ? COMMIT_FATAL : result;
}

static void start_transactor(void *context) {
    struct kafka_offset_store *store = context;
    if (transactor_start(&store->transactor, &store->error) != 0) {
        store->answer.result = COMMIT_FATAL;
    }
}

static void start_transactions(struct offset_store *port) {
    struct kafka_offset_store *store = store_of(port);
    transactor_init(&store->transactor, store->client->cluster->config, note_write_result);
    start_job(store, start_transactor, NULL, 0);
}

static void send_abort(void *context) {
    struct kafka_offset_store *store = context;
    transactor_abort(&store->transactor, &store->error);
    note_failed_transaction(store, COMMIT_FAILED);
}

static void abort_transaction(struct offset_store *port) {
    error_set(&store_of(port)->error, "the transaction was aborted");
    start_job(store_of(port), send_abort, NULL, 0);
}

static void send_commit(void *context) {
    struct kafka_offset_store *store = context;
    rd_kafka_topic_partition_list_t *list =
        list_from_positions(store->positions, store->metadata_size);
    if (transactor_commit(&store->transactor, list, store->member, &store->error) != 0) {
        note_failed_transaction(store, COMMIT_UNKNOWN);
        store->answer.metadata_too_large =
            strstr(store->error.text,
                   rd_kafka_err2str(RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE)) != NULL;
    }
    rd_kafka_topic_partition_list_destroy(list);
}

/* The member is noted now, while the partitions are still its own. The broker would accept the
 * offsets of an evicted member unchecked, since that has no id. */
static void commit_transaction(struct offset_store *port, struct positions *positions,
                               size_t metadata_size) {
    struct kafka_offset_store *store = store_of(port);
    rd_kafka_t *handle = store->client->handle;
    store->member = rd_kafka_consumer_group_metadata(handle);
    if (store->member != NULL && client_has_member_id(handle) &&
        !rd_kafka_assignment_lost(handle)) {
        start_job(store, send_commit, positions, metadata_size);
        return;
    }
    if (store->member != NULL) {
        rd_kafka_consumer_group_metadata_destroy(store->member);
    }
    error_set(&store->error, "this member is no longer in the group");
    start_job(store, send_abort, NULL, 0);
}

/* The consumer reads only stable offsets, so this waits until the transaction has ended. */
static void read_stable_offsets(void *context) {
    struct kafka_offset_store *store = context;
    rd_kafka_topic_partition_list_t *stored = list_from_positions(store->positions, 0);
    while (offset_source_read(&store->source, stored, &store->error) != 0) {
        usleep(READ_BACK_AGAIN_US);
    }
    for (size_t i = 0; i < store->positions->count; i++) {
        struct position *position = &store->positions->items[i];
        position->accepted = stored->elems[i].offset == position->checkpoint.offset;
    }
    rd_kafka_topic_partition_list_destroy(stored);
}

static void read_back(struct offset_store *port, struct positions *positions) {
    start_job(store_of(port), read_stable_offsets, positions, 0);
}

void offset_store_open(struct kafka_offset_store *store, struct group_client *client) {
    const struct config *config = client->cluster->config;
    *store = (struct kafka_offset_store){
        .port = {load, commit, write_rows, start_transactions, commit_transaction,
                 abort_transaction, read_back},
        .client = client,
        .source = offset_source_open(config, client->id, client->handle),
        .rows = config->commit_mode == COMMIT_POSTGRES ? position_table_open(config->postgres_url)
                                                       : NULL,
    };
}

void offset_store_close(struct kafka_offset_store *store) {
    transactor_free(&store->transactor);
    if (store->rows != NULL) {
        position_table_close(store->rows);
    }
    offset_source_close(&store->source);
}
