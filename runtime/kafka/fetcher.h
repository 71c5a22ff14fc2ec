/* Reads a lane's partitions, and hands their records to the lane.
 *
 * Each partition has a librdkafka queue of its own. Leaving that queue unread is the back-pressure:
 * the library stops fetching, nothing is thrown away, and the consumer's events are still polled. A
 * turn can be as short as one call, so it visits only the readers that may have records waiting. */
#ifndef WEIR_KAFKA_FETCHER_H
#define WEIR_KAFKA_FETCHER_H

#include "kafka/cluster.h"
#include "kafka/convert.h"
#include "kafka/redelivery_filter.h"
#include "lane/ports.h"

enum reader_state {
    READER_FETCHING,
    READER_STOPPED, /* by the lane; also at first, since its records' size is unknown */
    READER_SHED,    /* by kafka/prefetch.c */
};

/* What kafka/prefetch.c knows of a reader's queue. */
struct queue_estimate {
    int64_t queued_bytes; /* as of the last look */
    /* The queue has turned over when the reader's `reads` gets there. */
    int64_t turnover_reads;
    int64_t turnover_from_read, turnover_from_fetched; /* the lane's bytes when that began */
    int64_t buffered_when_shed;                        /* bytes */
};

struct partition_reader {
    struct fetcher *fetcher;
    const struct topic_partition *name;
    struct partition *partition;
    struct watched_queue queue;
    enum reader_state state;
    struct list by_state;
    struct list in_line;
    struct redelivery_filter filter;
    bool is_sought;    /* by the lane, which has been offered nothing since */
    bool has_stand_in; /* its own queue is left unread; see kafka/stand_in.h */
    int64_t reads;
    int64_t record_bytes, value_bytes; /* moving averages */
    struct queue_estimate estimate;
    int64_t bad_batch_at_ms;
    struct end_search *end_search; /* or NULL */
};

struct fetcher {
    struct group_client *client;
    struct list readers[READER_SHED + 1]; /* by state, the longest there first */
    struct list line;                     /* to be read; the first gets the next free room */
    uint64_t signals; /* the wakeup's, when the line last held every readable queue */
    struct header_space headers;
    int64_t read_bytes;
    bool has_resumed; /* some partition; see prefetch_wake_brokers */
};

/* Fills in the port's requests about readers, but for open_reader. */
void fetcher_open(struct fetcher *fetcher, struct group_client *client, struct consumer *port);
void fetcher_close(struct fetcher *fetcher);
struct partition_reader *fetcher_open_reader(struct fetcher *fetcher,
                                             const struct topic_partition *name,
                                             struct partition *partition);
void fetcher_note_rebalance(struct fetcher *fetcher);
/* Reads a turn's worth. Returns whether it left records that the lane wants. */
bool fetcher_read(struct fetcher *fetcher);

void reader_set_state(struct partition_reader *reader, enum reader_state state);
void reader_seek(struct partition_reader *reader, int64_t offset, int32_t leader_epoch);
/* Gives the lane a record. Returns false if the lane has sought instead. */
bool reader_hand_over(struct partition_reader *reader, const rd_kafka_message_t *message);
/* Makes the library free the messages that a pause has voided. */
void reader_sweep(struct partition_reader *reader);

static inline struct partition_reader *reader_by_state(const struct list *link) {
    return CONTAINER_OF(link, struct partition_reader, by_state);
}

#endif
