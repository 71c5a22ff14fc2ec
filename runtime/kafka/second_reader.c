/* It uses librdkafka's legacy consumer, which needs no group; see kafka/topic_reader.c.
 *
 * To call a record gone is to drop it, so that needs the leader to pass over its offset twice. The
 * library voids what a stopped stream had fetched, and queues a bad batch's error before any later
 * record. An offset out of range goes to the log's start, which is past it only if it has expired.
 * The isolation level and checksums are those of the lane's own consumer. */
#include "kafka/second_reader.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "kafka/client.h"

#define STREAMS_AT_ONCE 16
#define FOUND_BYTES_MAX ((size_t)16 * 1024 * 1024)
/* A request ends early with what it has, so that one slow partition holds up no other for long. */
#define ENOUGH_MS 500
#define TIMEOUT_MS 10000
#define POLL_MS 50
#define START_MS 2
/* A fetch brings about a megabyte, so reading past less than a few is quicker than starting anew.
 */
#define SEEK_BEYOND_BYTES (INT64_C(4) * 1024 * 1024)

struct refetch_stream {
    struct refetch_order order; /* its own copy */
    size_t next;                /* among the offsets */
    rd_kafka_topic_t *topic;    /* while it is open */
    int64_t passed_below;       /* an earlier opening went past the wanted offsets up to here */
};

struct refetched {
    const struct refetch_stream *stream;
    int64_t offset;
    struct arrival arrival;
    void *block; /* that holds the record; NULL if the log has none there */
};

/* The job. */

static int open_client(struct kafka_second_reader *reader) {
    // clang-format off
    const char *const settings[] = {
        "auto.offset.reset", "earliest",
        "client.rack", "", /* a follower has its own retention */
        "queued.min.messages", "20000",
        "queued.max.messages.kbytes", "4096",
        "fetch.queue.backoff.ms", "1",
        "fetch.wait.max.ms", "20",
        NULL,
    };
    // clang-format on
    reader->client = client_open_with(reader->config, CLIENT_BROWSER, settings, &reader->error);
    reader->queue = reader->client != NULL ? rd_kafka_queue_new(reader->client) : NULL;
    return reader->client != NULL ? 0 : -1;
}

static void close_client(struct kafka_second_reader *reader) {
    if (reader->client != NULL) {
        rd_kafka_queue_destroy(reader->queue);
        rd_kafka_destroy(reader->client);
        reader->client = NULL;
    }
}

static void note_failure(struct kafka_second_reader *reader, const struct refetch_stream *stream,
                         const char *cause) {
    reader->has_failed = true;
    error_set(&reader->error, "%s[%d]: %s", stream->order.name.topic, stream->order.name.partition,
              cause);
}

static void open_stream(struct kafka_second_reader *reader, struct refetch_stream *stream) {
    const struct refetch_order *order = &stream->order;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(reader->client, order->name.topic, NULL);
    if (topic != NULL &&
        rd_kafka_consume_start_queue(topic, order->name.partition, order->offsets[stream->next],
                                     reader->queue) == 0) {
        stream->topic = topic;
        reader->open_count++;
        reader->has_started = true;
        return;
    }
    note_failure(reader, stream, rd_kafka_err2str(rd_kafka_last_error()));
    if (topic != NULL) {
        rd_kafka_topic_destroy(topic);
    }
}

static void close_stream(struct kafka_second_reader *reader, struct refetch_stream *stream) {
    if (stream->topic != NULL) {
        rd_kafka_consume_stop(stream->topic, stream->order.name.partition);
        rd_kafka_topic_destroy(stream->topic);
        stream->topic = NULL;
        reader->open_count--;
    }
}

static struct refetch_stream *stream_of(const struct kafka_second_reader *reader,
                                        const rd_kafka_message_t *message) {
    for (size_t i = reader->opened; i-- > 0;) {
        struct refetch_stream *stream = &reader->streams[i];
        if (stream->topic != NULL && stream->topic == message->rkt &&
            stream->order.name.partition == message->partition) {
            return stream;
        }
    }
    return NULL;
}

/* A copy, since a message keeps its whole fetch in memory. */
static void keep(struct kafka_second_reader *reader, struct refetch_stream *stream,
                 const rd_kafka_message_t *message) {
    struct refetched found = {stream, .offset = stream->order.offsets[stream->next++]};
    if (message != NULL) {
        found.arrival = arrival_from_message(message, stream->order.name.topic, &reader->headers);
        size_t size = record_copy_size(&found.arrival.record);
        found.arrival.headers = found.block = xmalloc(size);
        record_copy_into(&found.arrival.record, found.block);
        reader->found_bytes += size;
    }
    builder_add(&reader->found, &found, sizeof found);
}

/* The end of the log at a wanted offset or before proves nothing: a replica may lag. */
static void take_message(struct kafka_second_reader *reader, struct refetch_stream *stream,
                         const rd_kafka_message_t *message) {
    const struct refetch_order *order = &stream->order;
    bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !at_end) {
        note_failure(reader, stream, rd_kafka_message_errstr(message));
        close_stream(reader, stream);
        return;
    }
    size_t before = stream->next;
    while (stream->next < order->count &&
           order->offsets[stream->next] < message->offset + !at_end) {
        int64_t wanted = order->offsets[stream->next];
        if (wanted < message->offset && wanted >= stream->passed_below) {
            stream->passed_below = message->offset;
            close_stream(reader, stream);
            open_stream(reader, stream);
            return;
        }
        keep(reader, stream, wanted == message->offset ? message : NULL);
    }
    if (at_end && stream->next < order->count) {
        note_failure(reader, stream, "its log ends before a record that was read from it");
    }
    if (at_end || stream->next == order->count) {
        close_stream(reader, stream);
    } else if (stream->next > before && order->offsets[stream->next] - message->offset >
                                            SEEK_BEYOND_BYTES / (int64_t)(message->len + 100)) {
        close_stream(reader, stream);
        open_stream(reader, stream);
    }
}

/* A start does not wake its broker's thread any more than a resume; see kafka/prefetch.h. */
static void wake_brokers(struct kafka_second_reader *reader) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < reader->opened; i++) {
        const struct topic_partition *name = &reader->streams[i].order.name;
        if (reader->streams[i].topic != NULL) {
            rd_kafka_topic_partition_list_add(list, name->topic, name->partition)->offset =
                RD_KAFKA_OFFSET_END;
        }
    }
    rd_kafka_offsets_for_times(reader->client, list, POLL_MS);
    rd_kafka_topic_partition_list_destroy(list);
    reader->has_started = false;
}

static bool is_through(const struct kafka_second_reader *reader, int64_t took_ms) {
    return reader->found_bytes >= FOUND_BYTES_MAX ||
           took_ms >= (reader->found.size > 0 ? ENOUGH_MS : TIMEOUT_MS);
}

static void work(void *context) {
    struct kafka_second_reader *reader = context;
    if (reader->client == NULL && open_client(reader) != 0) {
        reader->has_failed = true;
        return;
    }
    for (int64_t started_ms = clock_now_ms(); !is_through(reader, clock_now_ms() - started_ms);) {
        while (reader->open_count < STREAMS_AT_ONCE && reader->opened < reader->stream_count) {
            open_stream(reader, &reader->streams[reader->opened++]);
        }
        if (reader->open_count == 0) {
            break;
        }
        rd_kafka_message_t *message =
            rd_kafka_consume_queue(reader->queue, reader->has_started ? START_MS : POLL_MS);
        struct refetch_stream *stream = message != NULL ? stream_of(reader, message) : NULL;
        if (stream != NULL) {
            take_message(reader, stream, message);
        }
        if (message != NULL) {
            rd_kafka_message_destroy(message);
        } else if (reader->has_started) {
            wake_brokers(reader);
        }
    }
    for (size_t i = 0; i < reader->opened; i++) {
        if (reader->streams[i].topic != NULL && reader->found.size == 0) {
            note_failure(reader, &reader->streams[i], "nothing came in time; check its brokers");
        }
        close_stream(reader, &reader->streams[i]);
    }
    /* Nothing else takes the messages that a stop has voided. */
    for (rd_kafka_message_t *rest; (rest = rd_kafka_consume_queue(reader->queue, 0)) != NULL;) {
        rd_kafka_message_destroy(rest);
    }
    /* A client never fetches from a new topic whose leader epochs are lower than the old one's. */
    if (reader->has_failed) {
        close_client(reader);
    }
}

/* The poll thread. */

static void done(void *context) {
    struct kafka_second_reader *reader = context;
    struct refetched *found = (struct refetched *)(void *)reader->found.data;
    for (size_t i = 0; i < reader->found.size / sizeof *found; i++) {
        lane_on_refetched(reader->lane, &found[i].stream->order.name, found[i].offset,
                          found[i].block != NULL ? &found[i].arrival : NULL);
        free(found[i].block);
    }
    for (size_t i = 0; i < reader->stream_count; i++) {
        free((char *)reader->streams[i].order.name.topic);
        free(reader->streams[i].order.offsets);
    }
    free(reader->streams);
    free(found);
    lane_on_refetch_ended(reader->lane, reader->has_failed ? reader->error.text : NULL);
}

static void fetch(struct second_reader *port, const struct refetch_order *orders, size_t count) {
    struct kafka_second_reader *reader = CONTAINER_OF(port, struct kafka_second_reader, port);
    reader->streams = xcalloc(count, sizeof *reader->streams);
    reader->stream_count = count;
    reader->opened = reader->found_bytes = 0;
    reader->found = (struct builder){0};
    reader->has_failed = false;
    for (size_t i = 0; i < count; i++) {
        size_t size = orders[i].count * sizeof *orders[i].offsets;
        reader->streams[i].order =
            (struct refetch_order){{xstrdup(orders[i].name.topic), orders[i].name.partition},
                                   memcpy(xmalloc(size), orders[i].offsets, size),
                                   orders[i].count};
    }
    background_start(&reader->background, reader->loop, work, done, reader);
}

void second_reader_open(struct kafka_second_reader *reader, const struct cluster *cluster,
                        struct lane *lane) {
    *reader = (struct kafka_second_reader){{fetch}, lane, cluster->loop, .config = cluster->config};
}

void second_reader_close(struct kafka_second_reader *reader) {
    close_client(reader);
    free(reader->headers.items);
}
