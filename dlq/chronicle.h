/* What a group's replays have done: the sum of its journal's entries, taken in order. Every reader
 * of the journal comes to the same chronicle, also about who holds the lease. It does no I/O.
 * The entries are a stored format; see docs/dead-letters.md. */
#ifndef WEIR_DLQ_CHRONICLE_H
#define WEIR_DLQ_CHRONICLE_H

#include <jansson.h>

#include "base/error.h"
#include "dlq/offset_set.h"
#include "kafka/extent.h"
#include "retry/envelope.h"

/* A run that has been silent for this long has lost its right to send. */
#define LEASE_MS 12000
#define RUN_ID_SIZE 17
/* The most that one entry holds. */
#define RECEIPTS_MAX 2000

/* A dead letter that was sent. */
struct receipt {
    int32_t partition;
    int64_t offset;
    uint64_t fingerprint;
};

/* What was sent from one partition. The highest is the last to expire, so while any of them is
 * left it can tell whether the partition is still the same. */
struct shelf {
    struct offset_set sent;
    struct receipt highest;
};

/* Set `topic`, the dead-letter topic that is asked about, and zero the rest. */
struct chronicle {
    const char *topic;
    char topic_id[TOPIC_ID_SIZE];
    struct shelf *shelves; /* by partition */
    int32_t shelf_count;

    struct lease {
        char run[RUN_ID_SIZE]; /* empty while nobody holds it */
        char owner[128];
        int64_t renewed_ms;
        int64_t renewals; /* of every run */
    } lease;

    /* A run that has not finished may have sent letters that it never noted. They are in its retry
     * topic, at or after the marks. */
    struct loose_ends {
        char topic[TOPIC_NAME_SIZE]; /* that it replayed; empty if no run is unfinished */
        char retry_topic[TOPIC_NAME_SIZE];
        int64_t *marks; /* by retry partition */
        int32_t mark_count;
    } loose;

    /* What audit_chronicle has corrected, for the next run to write to the journal. */
    struct receipt *unnoted; /* sent by the unfinished run, from the topic that it read */
    size_t unnoted_count;
    json_t *forgotten; /* partitions that are no longer the ones that were replayed */
};

enum entry_result {
    ENTRY_TAKEN,
    ENTRY_DAMAGED,
    ENTRY_TOO_NEW,
};

enum entry_result chronicle_take(struct chronicle *chronicle, struct bytes entry,
                                 int64_t timestamp_ms);
void chronicle_add(struct chronicle *chronicle, struct receipt receipt);
void chronicle_forget(struct chronicle *chronicle, int32_t partition);
bool chronicle_has(const struct chronicle *chronicle, int32_t partition, int64_t offset);
void chronicle_free(struct chronicle *chronicle);

/* The entries. Lists of partitions and of marks are JSON arrays, which these take over. */
json_t *entry_claim(const char *run, const char *owner);
json_t *entry_start(const char *run, const struct extent *letters, json_t *forgotten,
                    const struct extent *retry);
/* Sorts the receipts. A mark is [partition, offset]. */
json_t *entry_sent(const char *run, const char *topic, struct receipt *receipts, size_t count,
                   json_t *marks);
json_t *entry_finish(const char *run);

#endif
