/* Bounds what librdkafka holds in the readers' queues. In every version its own limit is looked at
 * only before a fetch and counts only values, which leaves three ways for memory to follow the
 * backlog:
 *
 * - One fetch can decompress to hundreds of times its size, in every partition at once.
 * - Records whose bytes are in keys or headers never reach the limit.
 * - An unread message pins its whole fetch response, other partitions' records included.
 *
 * A queue that does any of these is shed: its partition is paused, which discards the queue, and
 * fetched again later. That is costly, so it never happens to an ordinary backlog. */
#ifndef WEIR_KAFKA_PREFETCH_H
#define WEIR_KAFKA_PREFETCH_H

#include "base/background.h"
#include "kafka/client.h"
#include "kafka/fetcher.h"

struct prefetch {
    struct fetcher *fetcher;
    int64_t limit_bytes, limit_records; /* the library's, for each queue */
    int64_t buffer_bytes;               /* the lane's */
    const struct client_watch *watch;
    int64_t fetched_at_look, read_at_look; /* bytes */
    int64_t piled_up_bytes;                /* fetched but not read, between the last two looks */
    int64_t look_at_ms, resumed_at_ms;

    struct background waking;
    rd_kafka_topic_partition_list_t *to_wake; /* owned by that job */
};

void prefetch_init(struct prefetch *prefetch, struct fetcher *fetcher,
                   const struct client_watch *watch);
/* Returns when it next needs a turn. */
int64_t prefetch_turn(struct prefetch *prefetch);
/* librdkafka (up to 2.16 at least) resumes a partition without waking its broker's thread, which
 * sleeps for up to a second when it has nothing to fetch. Any request does wake it, so after a
 * resume this asks for end offsets, and ignores them. */
void prefetch_wake_brokers(struct prefetch *prefetch);

#endif
