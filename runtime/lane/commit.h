/* Commits each claim's checkpoint, in rounds. Only one round is ever under way, since a retried
 * request could overwrite a later one. What fails is sent again in the next round.
 *
 * A checkpoint that has not changed is renewed now and then, or the broker would let it expire. */
#ifndef WEIR_LANE_COMMIT_H
#define WEIR_LANE_COMMIT_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

#include "base/background.h"
#include "core/spending.h"
#include "lane/database_commit.h"
#include "lane/transaction.h"

struct lane;
struct claim;

struct commits {
    int64_t rounds_begun, rounds_ended;
    int64_t next_at_ms;
    int64_t sent_at_ms;
    bool slow;             /* the round under way has been reported as slow */
    size_t metadata_size;  /* the most that the broker takes, as far as known */
    int64_t refused_round; /* the last whose metadata was too large */
    int64_t evicted_round; /* the last that came from an unknown member */
    char *problem;         /* why the last round failed, or NULL */
    rd_kafka_topic_partition_list_t *positions; /* of the round under way */

    int64_t renew_at_ms;
    bool renewing;      /* the round under way has every claim */
    bool starts_at_end; /* auto.offset.reset = latest */
    bool lacks_first;   /* and some claim may have no commit yet */

    /* For the modes that have to wait for the network. */
    struct background background;
    int result;
    struct error error;
    struct transaction transaction;
    struct database_commit database;
};

void commit_open(struct lane *lane);
void commit_close(struct lane *lane);
void commit_turn(struct lane *lane);
/* Takes a commit event of the consumer. */
void commit_note_result(struct lane *lane, rd_kafka_event_t *event);

/* Asks for a round no later than that, and returns its number. */
int64_t commit_request(struct lane *lane, int64_t at_ms);
bool commit_is_under_way(const struct lane *lane);

/* The claim stands where the group's commit does. */
void commit_note_start(struct claim *claim);
/* It must read once, even while closed, to learn where `auto.offset.reset = latest` put it. */
bool commit_lacks_start(const struct claim *claim);
/* Whether the group's commit is not known to be the claim's present checkpoint. */
bool commit_is_behind(const struct claim *claim);
/* The most that giving up the claim now would lose. Only at-most-once mode loses anything. */
struct losses commit_losses(const struct claim *claim);

/* The steps of a round, for the modes. */

/* Ends the round, sooner or later. */
void commit_send_to_kafka(struct lane *lane);
void commit_note_acknowledged(struct claim *claim);
/* The broker's limit is lower than the usual one. */
void commit_shrink_metadata(struct lane *lane);
/* `problem` is NULL after a success. */
void commit_end_round(struct lane *lane, const char *problem);

#endif
