/* It uses librdkafka's legacy consumer, which needs no group; see kafka/topic_reader.c. */
#include "kafka/stand_in.h"

#include "base/alloc.h"
#include "config/kafka_catalog.h"
#include "config/kafka_presets.h"
#include "kafka/compat.h"

/* Most revokes are over by the first look. */
#define LOOK_EVERY_MS 200
#define RECORDS_PER_SLICE 64
/* Under KIP-848 only the broker knows the session's timeout. By default it is 45 s, with a
 * heartbeat every 5 s. */
#define LONGEST_SILENCE_MS 15000

struct feed {
    struct list link;
    struct partition_reader *reader; /* NULL once it is given back */
    rd_kafka_topic_t *topic;
    int32_t partition;
    struct watched_queue queue;
    int64_t start, position;
    int32_t leader_epoch; /* of the last record */
};

static struct feed *feed_by_link(const struct list *link) {
    return CONTAINER_OF(link, struct feed, link);
}

void stand_in_init(struct stand_in *stand_in, struct fetcher *fetcher,
                   const struct client_watch *watch) {
    *stand_in = (struct stand_in){fetcher, watch, .look_at_ms = NEVER};
    list_init(&stand_in->feeds);
}

/* Ending. */

/* A seek of the lane's own has already said where to go on. */
static void give_back(struct feed *feed) {
    if (feed->reader == NULL) {
        return;
    }
    if (feed->position != feed->start && !feed->reader->is_sought) {
        reader_seek(feed->reader, feed->position, feed->leader_epoch);
    }
    feed->reader->has_stand_in = false;
    feed->reader = NULL;
}

static void close_client(void *context) {
    struct stand_in *stand_in = context;
    LIST_EACH (link, &stand_in->feeds) {
        struct feed *feed = feed_by_link(link);
        rd_kafka_consume_stop(feed->topic, feed->partition);
        watched_queue_close(&feed->queue);
        rd_kafka_topic_destroy(feed->topic);
        list_remove(link);
        free(feed);
    }
    rd_kafka_destroy(stand_in->client);
    stand_in->client = NULL;
}

void stand_in_end(struct stand_in *stand_in) {
    stand_in->look_at_ms = NEVER;
    if (stand_in->closing.is_busy || stand_in->client == NULL) {
        return;
    }
    LIST_EACH (link, &stand_in->feeds) {
        give_back(feed_by_link(link));
    }
    background_start(&stand_in->closing, stand_in->fetcher->client->cluster->loop, close_client,
                     NULL, stand_in);
}

/* Beginning. */

static void note_heartbeat(struct stand_in *stand_in) {
    const struct config *config = stand_in->fetcher->client->cluster->config;
    stand_in->member_until_ms = stand_in->watch->heartbeat_at_ms +
                                MIN(kafka_number(config, "session.timeout.ms"), LONGEST_SILENCE_MS);
}

void stand_in_begin(struct stand_in *stand_in) {
    stand_in->look_at_ms = stand_in->fetcher->client->cluster->now_ms + LOOK_EVERY_MS;
    note_heartbeat(stand_in);
}

/* Nothing sheds these queues, so they are short; but see kafka/topic_reader.c. */
static bool open_client(struct stand_in *stand_in) {
    const struct group_client *group = stand_in->fetcher->client;
    bool pauses_long = kafka_catalog_find("fetch.queue.backoff.ms") == NULL;
    // clang-format off
    const char *const settings[] = {
        "auto.offset.reset", "error",
        "enable.partition.eof", "false",
        "queued.min.messages", pauses_long ? "10000" : "100",
        NULL,
    };
    // clang-format on
    struct error error;
    stand_in->client = client_open_with(group->cluster->config, CLIENT_BROWSER, settings, &error);
    if (stand_in->client == NULL) {
        log_warn(&group->about, "the partitions that stay wait for the revoke: %s", error.text);
    }
    return stand_in->client != NULL;
}

static void open_feed(struct stand_in *stand_in, struct partition_reader *reader) {
    rd_kafka_topic_t *topic = rd_kafka_topic_new(stand_in->client, reader->name->topic, NULL);
    if (topic == NULL) {
        return;
    }
    int64_t position = reader->partition->progress.position;
    struct feed *feed = xmalloc(sizeof *feed);
    *feed = (struct feed){.reader = reader,
                          .topic = topic,
                          .partition = reader->name->partition,
                          .start = position,
                          .position = position};
    watched_queue_open(&feed->queue, rd_kafka_queue_new(stand_in->client),
                       &stand_in->fetcher->client->cluster->wakeup);
    list_append(&stand_in->feeds, &feed->link);
    reader->has_stand_in = true;
    if (rd_kafka_consume_start_queue(topic, feed->partition, position, feed->queue.queue) != 0) {
        give_back(feed);
    }
}

/* The lane's position must be the reader's own, and not one that the leader has yet to confirm. */
static bool can_stand_in_for(const struct partition_reader *reader) {
    const struct partition *partition = reader->partition;
    return partition->open && partition->progress.has_read && partition->progress.position >= 0 &&
           !reader->is_sought;
}

static void open_feeds(struct stand_in *stand_in) {
    static const enum reader_state states[] = {READER_FETCHING, READER_SHED};
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        LIST_EACH (link, &stand_in->fetcher->readers[states[i]]) {
            struct partition_reader *reader = reader_by_state(link);
            if (!can_stand_in_for(reader)) {
                continue;
            }
            if (stand_in->client == NULL && !open_client(stand_in)) {
                stand_in_end(stand_in);
                return;
            }
            open_feed(stand_in, reader);
        }
    }
}

/* The time is checked first: after a long silence, an answer may well be a refusal. */
void stand_in_look(struct stand_in *stand_in) {
    const struct group_client *group = stand_in->fetcher->client;
    if (group->cluster->now_ms < stand_in->look_at_ms) {
        return;
    }
    if (group->cluster->now_ms >= stand_in->member_until_ms ||
        !client_has_member_id(group->handle)) {
        log_warn(&group->about, "this member may have lost its place in the group; the partitions "
                                "that stay wait for the revoke");
        stand_in_end(stand_in);
        return;
    }
    stand_in_begin(stand_in);
    if (stand_in_is_idle(stand_in)) {
        open_feeds(stand_in);
    }
}

/* Reading. */

static bool take(struct feed *feed, const rd_kafka_message_t *message) {
    struct partition_reader *reader = feed->reader;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR || message->offset < feed->position ||
        reader->partition->progress.position != feed->position || !can_stand_in_for(reader) ||
        !reader_hand_over(reader, message)) {
        return false;
    }
    feed->position = message->offset + 1;
    feed->leader_epoch = compat_message_epoch(message);
    return true;
}

/* Returns whether it was a whole slice. */
static bool read_slice(struct feed *feed) {
    for (int count = 0; count < RECORDS_PER_SLICE; count++) {
        const struct partition_reader *reader = feed->reader;
        rd_kafka_message_t *message =
            reader != NULL && watched_queue_is_readable(&feed->queue) &&
                    lane_wants_records(reader->fetcher->client->lane, reader->partition)
                ? watched_queue_next_message(&feed->queue)
                : NULL;
        if (message == NULL) {
            return false;
        }
        if (!take(feed, message)) {
            give_back(feed);
        }
        rd_kafka_message_destroy(message);
    }
    return true;
}

bool stand_in_read(struct stand_in *stand_in) {
    if (stand_in->look_at_ms == NEVER || stand_in->closing.is_busy ||
        list_is_empty(&stand_in->feeds)) {
        return false;
    }
    bool more = false;
    LIST_EACH (link, &stand_in->feeds) {
        more |= read_slice(feed_by_link(link));
    }
    /* The first gets the next free room. */
    list_move_to_end(&stand_in->feeds, stand_in->feeds.next);
    return more;
}
