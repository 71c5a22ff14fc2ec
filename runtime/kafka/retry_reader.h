/* The main lane's view of the retry topic: what the retry lane has committed, and which keys have
 * unfinished records there. It never joins the retry group. Every call but open waits for the
 * network, so they belong in an errand. */
#ifndef WEIR_KAFKA_RETRY_READER_H
#define WEIR_KAFKA_RETRY_READER_H

#include "config/config.h"
#include "kafka/convert.h"
#include "kafka/offsets.h"
#include "kafka/topics.h"

/* A scan reports in parts, so that its memory does not grow with the retry topic. */
#define RETRY_READER_MAX_FINDINGS 4096

/* An unfinished record of the retry topic. */
struct finding {
    char *topic; /* where it came from */
    int32_t partition;
    uint64_t key_hash;
    struct retry_position at;
};

/* Where a retry partition ended, as its newest leader has told. */
struct retry_end {
    int32_t leader_epoch;  /* -1 until known */
    int64_t first, latest; /* of that leader's answers */
    bool was_cut; /* it ends sooner than under the leader before; for the caller to clear */
};

struct retry_reader {
    const struct config *config;
    rd_kafka_t *client;
    struct offset_source offsets;
    struct header_space headers;
    char topic_id[TOPIC_ID_SIZE]; /* commits for an earlier topic of that name count as none */
    char known_topic_id[TOPIC_ID_SIZE]; /* to the client */
    int64_t ends_due_at_ms;

    /* By retry partition. */
    int32_t partition_count;
    struct checkpoint *commits;
    struct retry_end *ends;
    int64_t *scan_ends; /* 0 once the scan has got there */

    int32_t partitions_to_scan;
    struct finding *findings; /* the latest part */
    size_t finding_count;
};

int retry_reader_open(struct retry_reader *reader, const struct config *config,
                      struct error *error);
void retry_reader_close(struct retry_reader *reader);

/* Refreshes `commits`, for at least that many partitions. */
int retry_reader_read_commits(struct retry_reader *reader, int32_t partition_count,
                              struct error *error);

/* Starts a scan from the retry lane's commits to where the topic ends now. */
int retry_reader_begin_scan(struct retry_reader *reader, struct error *error);
/* Replaces `findings` with the next part. The scan is over when no partitions are left to scan. */
int retry_reader_scan(struct retry_reader *reader, struct error *error);

#endif
