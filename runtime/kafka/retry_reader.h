/* The main lane's port to the retry topic: what the retry lane has committed, and which keys have
 * unfinished records there. It never joins the retry group. Each request is a background job, which
 * owns all of this while it runs. */
#ifndef WEIR_KAFKA_RETRY_READER_H
#define WEIR_KAFKA_RETRY_READER_H

#include "base/background.h"
#include "kafka/cluster.h"
#include "kafka/convert.h"
#include "kafka/offsets.h"
#include "lane/ports.h"

/* Where a retry partition ended, as its newest leader has told. */
struct retry_end {
    int32_t leader_epoch;  /* -1 until known */
    int64_t first, latest; /* of that leader's answers */
    bool was_cut; /* it ends sooner than under the leader before, which is not reported yet */
};

/* The dead letters, where they hold keys. */
struct letter_source {
    /* Adds to the news, which only counts after a success. */
    int (*look)(struct letter_source *, struct error *);
    void (*clear)(struct letter_source *);
    struct letter_news news;
};

struct kafka_retry_reader {
    struct retry_reader port;
    struct lane *lane;
    struct ev_loop *loop;
    const struct config *config;
    rd_kafka_t *client;
    struct offset_source offsets;
    struct header_space headers;
    struct letter_source *letters;      /* NULL, unless it is set after opening */
    char known_topic_id[TOPIC_ID_SIZE]; /* to the client */
    int64_t ends_due_at_ms;

    /* The request. */
    struct background background;
    enum retry_request request;
    int32_t wanted_partitions;
    char topic_id[TOPIC_ID_SIZE];
    bool failed;
    struct error error;

    /* By retry partition. */
    int32_t partition_count;
    struct checkpoint *commits;
    struct retry_end *ends;
    int64_t *scan_ends; /* 0 once the scan has got there */

    int32_t partitions_to_scan;
    struct pending_retry *found; /* by the latest part of the scan */
    size_t found_count;
};

int retry_reader_open(struct kafka_retry_reader *reader, const struct cluster *cluster,
                      struct lane *lane, struct error *error);
/* Also takes one that is zeroed. */
void retry_reader_close(struct kafka_retry_reader *reader);

#endif
