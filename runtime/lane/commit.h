/* Commits each claim's checkpoint, in rounds. Only one round is ever under way, since a retried
 * request could overwrite a later one. What fails is sent again in the next round. */
#ifndef WEIR_LANE_COMMIT_H
#define WEIR_LANE_COMMIT_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

#include "base/errand.h"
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
    char *problem;         /* why the last round failed, or NULL */
    rd_kafka_topic_partition_list_t *positions; /* of the round under way */

    /* For the modes that have to wait for the network. */
    struct errand errand;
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
/* Whether the claim has progress that has not been acknowledged. */
bool commit_is_behind(const struct claim *claim);

/* The steps of a round, for the modes. */

/* Ends the round, sooner or later. */
void commit_send_to_kafka(struct lane *lane);
void commit_note_acknowledged(struct claim *claim);
/* The broker's limit is lower than the usual one. */
void commit_shrink_metadata(struct lane *lane);
/* `problem` is NULL after a success. */
void commit_end_round(struct lane *lane, const char *problem);

#endif
