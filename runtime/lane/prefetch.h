/* Bounds what the library holds in the claims' queues. Its own limit is looked at only before a
 * fetch and counts only values, which leaves three ways for memory to follow the backlog:
 *
 * - One fetch can decompress to hundreds of times its size, in every partition at once.
 * - Records whose bytes are in keys or headers never reach the limit.
 * - An unread message pins its whole fetch response, other partitions' records included.
 *
 * A queue that does any of these is shed: its partition is paused, which discards the queue, and
 * fetched again later. That is costly, so it never happens to an ordinary backlog. */
#ifndef WEIR_LANE_PREFETCH_H
#define WEIR_LANE_PREFETCH_H

#include "base/list.h"
#include "core/record.h"
#include "kafka/fetch_counter.h"

struct lane;
struct claim;

enum intake_state {
    INTAKE_FETCHING,
    INTAKE_NOT_BEGUN, /* paused until the claim first reads, since its records' size is unknown */
    INTAKE_SHED,
};

/* A claim's part. */
struct intake {
    enum intake_state state;
    struct list link; /* in `fetching` or `shed` */
    int64_t reads;
    int64_t record_bytes, value_bytes; /* moving averages */
    int64_t queued_bytes;              /* an estimate, as of the last look */

    /* The queue has turned over when `reads` gets there. */
    int64_t turnover_reads;
    int64_t turnover_from_read, turnover_from_fetched; /* the lane's bytes when that began */

    int64_t buffered_when_shed; /* bytes */
};

struct prefetch {
    struct list fetching, shed;         /* each the longest there first */
    int64_t limit_bytes, limit_records; /* the library's, for each queue */
    int64_t read_bytes;
    struct traffic traffic;
    int64_t fetched_at_look;
    int64_t look_at_ms, resumed_at_ms;
};

void prefetch_init(struct lane *lane);
void prefetch_turn(struct lane *lane);

/* Before the claim's partition is assigned, when it may read, and after it is unassigned. */
void prefetch_enter(struct claim *claim);
void prefetch_begin(struct claim *claim);
void prefetch_leave(struct claim *claim);
/* Drops its queue, and fetches nothing until it begins again. */
void prefetch_stop(struct claim *claim);

/* Takes a record as it was read, with all its headers, and returns its size. */
size_t prefetch_note_read(struct claim *claim, const struct record *record);

#endif
