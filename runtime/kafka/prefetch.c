#include "kafka/prefetch.h"

#include "config/kafka_presets.h"
#include "config/units.h"

/** limits: Prefetch
 *
 * Every LOOK_PERIOD_MS weir sheds a queue that holds over ALLOWANCE times
 * `queued.max.messages.kbytes` while all together hold `buffer.bytes` more, or while its partition
 * has no room and the bytes are in keys or headers. It also sheds one that has not turned over
 * while the lane read STALE_BYTES plus twice its prefetch, so allow that much, times the
 * compression ratio, while a partition is stuck.
 *
 * One response is decompressed before weir can act. For a topic that compresses by more than 20 to
 * 1, set `[kafka] fetch.max.bytes` to what you can spare divided by the ratio. */

/* In multiples of queued.max.messages.kbytes: room for a fetch that was compressed ten to one. */
#define ALLOWANCE 4
/* A queue is stale once the lane has read or fetched this, plus twice all prefetch, during its
 * turnover. */
#define STALE_BYTES (16 * MEGABYTE)
/* In a fetch response, beside the record's own bytes: at most, for a batch of one. */
#define RECORD_FRAME_BYTES 70
#define LOOK_PERIOD_MS 20
/* While heavy queues take turns, each has this long. */
#define SLICE_MS 250
#define WAKE_TIMEOUT_MS 3000

void prefetch_init(struct prefetch *prefetch, struct fetcher *fetcher,
                   const struct client_watch *watch) {
    const struct config *config = fetcher->client->cluster->config;
    *prefetch = (struct prefetch){
        .fetcher = fetcher,
        .watch = watch,
        .limit_bytes = KILOBYTE * kafka_number(config, "queued.max.messages.kbytes"),
        .limit_records = kafka_number(config, "queued.min.messages"),
        .buffer_bytes = config->lanes[fetcher->client->id].buffer_bytes,
    };
}

static void shed(struct partition_reader *reader, const char *why) {
    struct log_about about = {reader->fetcher->client->about.lane, reader->name->topic,
                              reader->name->partition, -1, ""};
    log_debug(&about, "dropping prefetched records, which %s", why);
    reader_set_state(reader, READER_SHED);
    reader->estimate.buffered_when_shed = reader->partition->load.bytes;
    reader_sweep(reader);
}

static int64_t excess_of(const struct prefetch *prefetch, const struct partition_reader *reader) {
    return MAX(0, reader->estimate.queued_bytes - ALLOWANCE * prefetch->limit_bytes);
}

static bool is_read(const struct partition_reader *reader) {
    return reader->partition->open && partition_has_room(reader->partition);
}

/* Whether the library would go on filling the queue until it had to be shed anyway. */
static bool is_overrunning(const struct prefetch *prefetch, const struct partition_reader *reader) {
    int64_t most_records =
        MIN(prefetch->limit_records, prefetch->limit_bytes / MAX(reader->value_bytes, 1));
    return excess_of(prefetch, reader) > (is_read(reader) ? prefetch->buffer_bytes : 0) &&
           most_records * reader->record_bytes >
               ALLOWANCE * prefetch->limit_bytes + prefetch->buffer_bytes;
}

/* What has been fetched also covers records that are far larger than those read before them. */
static int64_t bytes_since_turnover(const struct prefetch *prefetch,
                                    const struct queue_estimate *estimate) {
    return MAX(prefetch->fetcher->read_bytes - estimate->turnover_from_read,
               prefetch->fetched_at_look - estimate->turnover_from_fetched);
}

static void look_at(const struct prefetch *prefetch, struct partition_reader *reader) {
    struct queue_estimate *estimate = &reader->estimate;
    int64_t length = watched_queue_is_readable(&reader->queue)
                         ? (int64_t)rd_kafka_queue_length(reader->queue.queue)
                         : 0;
    estimate->queued_bytes = length * (reader->record_bytes + RECORD_FRAME_BYTES);
    if (reader->reads >= estimate->turnover_reads ||
        reader->reads + length < estimate->turnover_reads) {
        estimate->turnover_reads = reader->reads + length;
        estimate->turnover_from_read = prefetch->fetcher->read_bytes;
        /* In a queue that is not read, all that has just piled up may be its own. */
        int64_t own = length > 0 && !is_read(reader) ? prefetch->piled_up_bytes : 0;
        estimate->turnover_from_fetched = prefetch->fetched_at_look - own;
    }
}

/* Returns how much the queues that stay hold beyond their allowances, and sets what all held. */
static int64_t shed_what_must_go(const struct prefetch *prefetch, int64_t *total) {
    const struct list *fetching = &prefetch->fetcher->readers[READER_FETCHING];
    int64_t excess = 0;
    LIST_EACH (link, fetching) {
        look_at(prefetch, reader_by_state(link));
        *total += reader_by_state(link)->estimate.queued_bytes;
        excess += excess_of(prefetch, reader_by_state(link));
    }
    LIST_EACH (link, fetching) {
        struct partition_reader *reader = reader_by_state(link);
        int64_t own = excess_of(prefetch, reader);
        if (is_overrunning(prefetch, reader)) {
            shed(reader, "have large keys or headers");
        } else if (own > 0 && own < excess && excess > prefetch->buffer_bytes) {
            shed(reader, "are very large once decompressed");
        } else if (bytes_since_turnover(prefetch, &reader->estimate) > STALE_BYTES + 2 * *total) {
            shed(reader, "pin other partitions' data, or are larger than those before");
        } else {
            continue;
        }
        excess -= own;
    }
    return excess;
}

/* Fetching again for every record that finishes would be mostly waste. So a partition waits until
 * it has worked off half of what it held, or has nothing to run. */
static void resume_next(struct prefetch *prefetch, bool slice_is_over) {
    LIST_EACH (link, &prefetch->fetcher->readers[READER_SHED]) {
        struct partition_reader *reader = reader_by_state(link);
        if (is_read(reader) &&
            (2 * reader->partition->load.bytes <= reader->estimate.buffered_when_shed ||
             (slice_is_over && !partition_has_ready(reader->partition)))) {
            reader_set_state(reader, READER_FETCHING);
            prefetch->resumed_at_ms = prefetch->fetcher->client->cluster->now_ms;
            return;
        }
    }
}

/* With nothing buffered, only a queue that may not be read holds anything. */
static bool needs_look(const struct prefetch *prefetch) {
    const struct list *fetching = &prefetch->fetcher->readers[READER_FETCHING];
    return !list_is_empty(&prefetch->fetcher->readers[READER_SHED]) ||
           prefetch->watch->fetched_bytes - prefetch->fetched_at_look >= prefetch->limit_bytes ||
           (!list_is_empty(fetching) &&
            reader_by_state(fetching->next)->partition->scheduler->buffer.used.records > 0);
}

static void count_bytes(struct prefetch *prefetch) {
    int64_t unread_before = prefetch->fetched_at_look - prefetch->read_at_look;
    prefetch->fetched_at_look = prefetch->watch->fetched_bytes;
    prefetch->read_at_look = prefetch->fetcher->read_bytes;
    prefetch->piled_up_bytes =
        MAX(0, prefetch->fetched_at_look - prefetch->read_at_look - unread_before);
}

int64_t prefetch_turn(struct prefetch *prefetch) {
    int64_t now_ms = prefetch->fetcher->client->cluster->now_ms;
    if (!needs_look(prefetch)) {
        return NEVER;
    }
    if (now_ms < prefetch->look_at_ms) {
        return prefetch->look_at_ms;
    }
    prefetch->look_at_ms = now_ms + LOOK_PERIOD_MS;
    count_bytes(prefetch);
    bool slice_is_over = now_ms >= prefetch->resumed_at_ms + SLICE_MS;
    int64_t total = 0;
    if (shed_what_must_go(prefetch, &total) == 0 || slice_is_over) {
        resume_next(prefetch, slice_is_over);
    }
    /* A queue that grows does not signal. */
    return total > 0 || !list_is_empty(&prefetch->fetcher->readers[READER_SHED])
               ? prefetch->look_at_ms
               : NEVER;
}

static void ask_for_ends(void *context) {
    struct prefetch *prefetch = context;
    rd_kafka_offsets_for_times(prefetch->fetcher->client->handle, prefetch->to_wake,
                               WAKE_TIMEOUT_MS);
    rd_kafka_topic_partition_list_destroy(prefetch->to_wake);
}

void prefetch_wake_brokers(struct prefetch *prefetch) {
    struct fetcher *fetcher = prefetch->fetcher;
    if (!fetcher->has_resumed || prefetch->waking.is_busy ||
        list_is_empty(&fetcher->readers[READER_FETCHING])) {
        return;
    }
    fetcher->has_resumed = false;
    prefetch->to_wake = rd_kafka_topic_partition_list_new(0);
    LIST_EACH (link, &fetcher->readers[READER_FETCHING]) {
        const struct topic_partition *name = reader_by_state(link)->name;
        rd_kafka_topic_partition_list_add(prefetch->to_wake, name->topic, name->partition)->offset =
            RD_KAFKA_OFFSET_END;
    }
    background_start(&prefetch->waking, fetcher->client->cluster->loop, ask_for_ends, NULL,
                     prefetch);
}
