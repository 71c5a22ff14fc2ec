/* A lane's port to its backlog: fetches given records again, with a client that is in no group and
 * is opened when it is first needed. Each request is a background job, which owns all of this while
 * it runs. Nothing is fetched between two. */
#ifndef WEIR_KAFKA_SECOND_READER_H
#define WEIR_KAFKA_SECOND_READER_H

#include "base/background.h"
#include "base/builder.h"
#include "kafka/cluster.h"
#include "kafka/convert.h"
#include "lane/ports.h"

struct kafka_second_reader {
    struct second_reader port;
    struct lane *lane;
    struct ev_loop *loop;
    const struct config *config;
    rd_kafka_t *client;
    rd_kafka_queue_t *queue;
    struct header_space headers;

    /* The request. */
    struct background background;
    struct refetch_stream *streams;
    size_t stream_count, opened, open_count;
    struct builder found; /* of struct refetched */
    size_t found_bytes;
    bool has_started; /* a stream, since the brokers were last woken */
    bool has_failed;
    struct error error;
};

void second_reader_open(struct kafka_second_reader *reader, const struct cluster *cluster,
                        struct lane *lane);
void second_reader_close(struct kafka_second_reader *reader);

#endif
