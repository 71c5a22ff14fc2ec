#include "kafka/fetcher.h"

#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/background.h"
#include "base/clock.h"
#include "kafka/bad_batch.h"
#include "kafka/compat.h"

/* A turn reads this much, in slices from each partition, before the loop may do other things. */
#define RECORDS_PER_TURN 512
#define RECORDS_PER_SLICE 64
/* Small records are read up to this many at once, which spares the library a lock and two clock
 * readings for each. */
#define BURST_RECORDS 32
#define BURST_RECORD_BYTES 4096
#define HEADER_FRAME_BYTES 2
/* After a bad batch the library resets its offset, and until the pause has stopped that, it could
 * undo a seek. */
#define SETTLE_MS 2000

/* The lane's requests. */

static rd_kafka_topic_partition_list_t *list_of(const struct partition_reader *reader) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, reader->name->topic, reader->name->partition);
    return list;
}

/* The library resumes after the last message that was read. It rewinds a partition that is resumed
 * without being paused, hence the states. */
void reader_set_state(struct partition_reader *reader, enum reader_state state) {
    struct fetcher *fetcher = reader->fetcher;
    bool fetches = state == READER_FETCHING;
    if (fetches != (reader->state == READER_FETCHING)) {
        rd_kafka_topic_partition_list_t *list = list_of(reader);
        (fetches ? rd_kafka_resume_partitions : rd_kafka_pause_partitions)(fetcher->client->handle,
                                                                           list);
        rd_kafka_topic_partition_list_destroy(list);
        fetcher->has_resumed |= fetches;
    }
    reader->state = state;
    reader->estimate.turnover_reads = 0;
    list_move_to_end(&fetcher->readers[state], &reader->by_state);
}

static void set_fetching(struct partition_reader *reader, bool on) {
    if (on == (reader->state == READER_STOPPED)) {
        reader_set_state(reader, on ? READER_FETCHING : READER_STOPPED);
    }
}

struct partition_reader *fetcher_open_reader(struct fetcher *fetcher,
                                             const struct topic_partition *name,
                                             struct partition *partition) {
    struct partition_reader *reader = xmalloc(sizeof *reader);
    *reader = (struct partition_reader){fetcher, name, partition, .state = READER_FETCHING};
    /* Before the assignment, or early records would land in the consumer's queue. */
    rd_kafka_queue_t *queue =
        rd_kafka_queue_get_partition(fetcher->client->handle, name->topic, name->partition);
    rd_kafka_queue_forward(queue, NULL);
    watched_queue_open(&reader->queue, queue, &fetcher->client->cluster->wakeup);
    list_append(&fetcher->line, &reader->in_line);
    list_init(&reader->by_state);
    reader_set_state(reader, READER_STOPPED);
    return reader;
}

/* Owned by its background job, which may outlast the reader. */
struct end_search {
    struct background background;
    struct partition_reader *reader; /* for the poll thread; NULL once it is closed */
    const struct config *config;
    char topic[TOPIC_NAME_SIZE];
    int32_t partition;
    int64_t offset, end, settled_at_ms;
    bool failed;
    struct error error;
};

static void close_reader(struct partition_reader *reader) {
    reader_set_state(reader, READER_FETCHING); /* a pause would outlive the assignment */
    list_remove(&reader->by_state);
    list_remove(&reader->in_line);
    /* The library keeps the queue, and with it whole fetch responses, unless it is emptied. */
    for (rd_kafka_message_t *message;
         (message = watched_queue_next_message(&reader->queue)) != NULL;) {
        rd_kafka_message_destroy(message);
    }
    watched_queue_close(&reader->queue);
    if (reader->end_search != NULL) {
        reader->end_search->reader = NULL;
    }
    free(reader);
}

/* The library checks an epoch with the leader on a seek, but not on an assignment (librdkafka issue
 * 5158). When it finds a truncation itself, it drops the records that it had queued below it. */
void reader_seek(struct partition_reader *reader, int64_t offset, int32_t leader_epoch) {
    rd_kafka_topic_partition_list_t *list = list_of(reader);
    list->elems->offset = offset;
    compat_set_position_epoch(list->elems, leader_epoch);
    rd_kafka_error_destroy(rd_kafka_seek_partitions(reader->fetcher->client->handle, list, 0));
    rd_kafka_topic_partition_list_destroy(list);
}

static void seek(struct partition_reader *reader, int64_t offset, int32_t leader_epoch) {
    reader->is_sought = true;
    reader_seek(reader, offset, leader_epoch);
}

static struct log_bounds bounds(const struct partition_reader *reader) {
    struct log_bounds log = {
        -1, -1, reader->state == READER_FETCHING && !watched_queue_is_readable(&reader->queue)};
    rd_kafka_get_watermark_offsets(reader->fetcher->client->handle, reader->name->topic,
                                   reader->name->partition, &log.start, &log.end);
    return log;
}

static void search_for_end(void *context) {
    struct end_search *search = context;
    search->failed = bad_batch_find_end(search->config, search->topic, search->partition,
                                        search->offset, &search->end, &search->error) != 0;
    int64_t wait_ms = search->settled_at_ms - clock_now_ms();
    usleep((useconds_t)MAX(0, wait_ms) * 1000);
}

static void on_end_found(void *context) {
    struct end_search *search = context;
    struct partition_reader *reader = search->reader;
    if (reader != NULL) {
        reader->end_search = NULL;
        lane_on_batch_end(reader->fetcher->client->lane, reader->partition, search->offset,
                          search->end, search->failed ? search->error.text : NULL);
    }
    free(search);
}

static void find_batch_end(struct partition_reader *reader, int64_t offset) {
    const struct cluster *cluster = reader->fetcher->client->cluster;
    struct end_search *search = reader->end_search = xmalloc(sizeof *search);
    *search = (struct end_search){.reader = reader,
                                  .config = cluster->config,
                                  .partition = reader->name->partition,
                                  .offset = offset,
                                  .settled_at_ms = reader->bad_batch_at_ms + SETTLE_MS};
    snprintf(search->topic, sizeof search->topic, "%s", reader->name->topic);
    background_start(&search->background, cluster->loop, search_for_end, on_end_found, search);
}

void fetcher_open(struct fetcher *fetcher, struct group_client *client, struct consumer *port) {
    *fetcher = (struct fetcher){.client = client};
    for (size_t state = 0; state < COUNT_OF(fetcher->readers); state++) {
        list_init(&fetcher->readers[state]);
    }
    list_init(&fetcher->line);
    port->close_reader = close_reader;
    port->set_fetching = set_fetching;
    port->seek = seek;
    port->bounds = bounds;
    port->find_batch_end = find_batch_end;
}

void fetcher_close(struct fetcher *fetcher) {
    free(fetcher->headers.items);
}

/* One message. */

void fetcher_note_rebalance(struct fetcher *fetcher) {
    for (size_t state = 0; state < COUNT_OF(fetcher->readers); state++) {
        LIST_EACH (link, &fetcher->readers[state]) {
            reader_by_state(link)->filter.possible = true;
        }
    }
}

/* Returns the record's size. */
static size_t measure(struct partition_reader *reader, const struct record *record) {
    size_t size = record->key.size + record->value.size;
    for (size_t i = 0; i < record->header_count; i++) {
        size +=
            HEADER_FRAME_BYTES + strlen(record->headers[i].name) + record->headers[i].value.size;
    }
    if (reader->reads++ == 0) {
        reader->record_bytes = (int64_t)size;
        reader->value_bytes = (int64_t)record->value.size;
    }
    reader->record_bytes += ((int64_t)size - reader->record_bytes) / 8;
    reader->value_bytes += ((int64_t)record->value.size - reader->value_bytes) / 8;
    reader->fetcher->read_bytes += (int64_t)size;
    return size;
}

/* Of the last record or transaction marker that the library has passed. A seek makes it forget. */
static int32_t last_epoch(const struct partition_reader *reader) {
    rd_kafka_topic_partition_list_t *list = list_of(reader);
    rd_kafka_position(reader->fetcher->client->handle, list);
    int32_t epoch = list->elems->offset >= 0 ? compat_position_epoch(list->elems) : INT32_MAX;
    rd_kafka_topic_partition_list_destroy(list);
    return epoch;
}

/* These return false if the messages that were read with this one are void. */
static bool take_other(struct partition_reader *reader, const rd_kafka_message_t *message) {
    const struct group_client *client = reader->fetcher->client;
    if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        reader->is_sought = false;
        return lane_on_log_end(client->lane, reader->partition, message->offset,
                               last_epoch(reader));
    }
    const char *detail = rd_kafka_message_errstr(message);
    if (is_bad_batch(message->err)) {
        reader->bad_batch_at_ms = client->cluster->now_ms;
        lane_on_bad_batch(client->lane, reader->partition, message->offset, detail,
                          bad_batch_may_be_too_large(message));
        return false;
    }
    struct log_about about = {client->about.lane, reader->name->topic, reader->name->partition, -1,
                              ""};
    struct error explanation;
    if (cluster_note_error(client->cluster, client->handle, &about, message->err, detail,
                           &explanation)) {
        lane_on_read_problem(client->lane, reader->partition, explanation.text);
    }
    return true;
}

/* The lane makes a copy of the record, since a message pins its whole fetch response. */
bool reader_hand_over(struct partition_reader *reader, const rd_kafka_message_t *message) {
    reader->is_sought = false;
    struct fetcher *fetcher = reader->fetcher;
    struct arrival arrival = arrival_from_message(message, reader->name->topic, &fetcher->headers);
    return lane_on_record(fetcher->client->lane, reader->partition, &arrival,
                          measure(reader, &arrival.record));
}

static bool take_message(struct partition_reader *reader, const rd_kafka_message_t *message) {
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return take_other(reader, message);
    }
    return is_redelivery(&reader->filter, message, reader->partition->progress.position) ||
           reader_hand_over(reader, message);
}

/* One partition. */

static bool take_next(struct partition_reader *reader) {
    rd_kafka_message_t *message = watched_queue_next_message(&reader->queue);
    if (message == NULL) {
        return false;
    }
    reader->filter.read_is_new = true;
    take_message(reader, message);
    rd_kafka_message_destroy(message);
    return true;
}

void reader_sweep(struct partition_reader *reader) {
    while (take_next(reader)) {
    }
}

/* The largest burst that is expected to fit, or 0. A burst moves the library's position only
 * forward, which is wrong for a log that went back and for a redelivery. And a burst that races a
 * pause comes again. */
static int burst_size(const struct partition_reader *reader, int most) {
    const struct partition *partition = reader->partition;
    if (reader->filter.possible || reader->reads == 0 ||
        reader->record_bytes >= BURST_RECORD_BYTES / 2 ||
        !lane_tolerates_repeats(reader->fetcher->client->lane, partition)) {
        return 0;
    }
    for (int size = MIN(BURST_RECORDS, most); size > 1; size /= 2) {
        struct load burst = {size - 1, (int64_t)size * BURST_RECORD_BYTES};
        if (buffer_has_room_after(&partition->scheduler->buffer, partition->load, burst)) {
            return size;
        }
    }
    return 0;
}

static int take_burst(struct partition_reader *reader, int size) {
    rd_kafka_message_t *messages[BURST_RECORDS];
    size_t count = watched_queue_next_messages(&reader->queue, messages, (size_t)size);
    reader->filter.read_is_new = true;
    for (size_t i = 0; i < count && take_message(reader, messages[i]);) {
        i++;
    }
    for (size_t i = 0; i < count; i++) {
        rd_kafka_message_destroy(messages[i]);
    }
    return (int)count;
}

static bool can_read(const struct partition_reader *reader) {
    return watched_queue_is_readable(&reader->queue) && !reader->has_stand_in &&
           lane_wants_records(reader->fetcher->client->lane, reader->partition);
}

static int read_slice(struct partition_reader *reader) {
    int count = 0;
    for (int size;
         can_read(reader) && (size = burst_size(reader, RECORDS_PER_SLICE - count)) > 0;) {
        int taken = take_burst(reader, size);
        count += taken;
        if (taken < size) {
            break;
        }
    }
    while (count < RECORDS_PER_SLICE && can_read(reader) && take_next(reader)) {
        count++;
    }
    return count;
}

/* A turn. */

static void line_up_readable(struct fetcher *fetcher) {
    uint64_t signals = fetcher->client->cluster->wakeup.signals;
    for (size_t state = 0; fetcher->signals != signals && state < COUNT_OF(fetcher->readers);
         state++) {
        LIST_EACH (link, &fetcher->readers[state]) {
            struct partition_reader *reader = reader_by_state(link);
            if (watched_queue_is_readable(&reader->queue) && list_is_empty(&reader->in_line)) {
                list_append(&fetcher->line, &reader->in_line);
            }
        }
    }
    fetcher->signals = signals;
}

/* Returns whether any reader had a whole slice. */
static bool serve_line(struct list *line, int *budget) {
    bool more = false;
    struct list *last_served = NULL;
    LIST_EACH (link, line) {
        struct partition_reader *reader = CONTAINER_OF(link, struct partition_reader, in_line);
        int count = read_slice(reader);
        more |= count == RECORDS_PER_SLICE;
        if (!watched_queue_is_readable(&reader->queue)) {
            list_remove(link);
        } else if (count > 0) {
            last_served = link;
        }
        if ((*budget -= count) <= 0) {
            break;
        }
    }
    if (last_served != NULL) {
        list_rotate_past(line, last_served);
    }
    return more;
}

bool fetcher_read(struct fetcher *fetcher) {
    line_up_readable(fetcher);
    int budget = RECORDS_PER_TURN;
    while (serve_line(&fetcher->line, &budget) && budget > 0) {
    }
    return budget <= 0;
}
