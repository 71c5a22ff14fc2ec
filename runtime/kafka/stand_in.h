/* Reads the partitions that stay while a revoke is unanswered, since librdkafka pauses them all.
 *
 * A client in no group goes on from where each reader was, and the reader is sought to where it got
 * before the answer. It deals only with a log that plainly goes on. At anything else it gives the
 * partition back, to wait for the answer.
 *
 * The library announces no loss during a revoke. So this stops for good once the coordinator has
 * been silent for long, or has disowned the member. */
#ifndef WEIR_KAFKA_STAND_IN_H
#define WEIR_KAFKA_STAND_IN_H

#include "base/background.h"
#include "kafka/client.h"
#include "kafka/fetcher.h"

struct stand_in {
    struct fetcher *fetcher;
    const struct client_watch *watch; /* of the group's client */
    int64_t look_at_ms;               /* NEVER unless a revoke is unanswered */
    int64_t member_until_ms;

    /* Owned by `closing` while that is busy. */
    rd_kafka_t *client;
    struct list feeds;
    struct background closing;
};

void stand_in_init(struct stand_in *stand_in, struct fetcher *fetcher,
                   const struct client_watch *watch);
/* A revoke has come. Nothing is opened unless it lasts. */
void stand_in_begin(struct stand_in *stand_in);
/* Before any answer, and at any other event. It does not mind being repeated. */
void stand_in_end(struct stand_in *stand_in);
/* Call it before each read, and at `look_at_ms`. */
void stand_in_look(struct stand_in *stand_in);
/* Reads a turn's worth. Returns whether it left records that the lane wants. */
bool stand_in_read(struct stand_in *stand_in);

static inline bool stand_in_is_idle(const struct stand_in *stand_in) {
    return !stand_in->closing.is_busy && stand_in->client == NULL;
}

#endif
