/* Commits each claim's watermark and finished ranges. Only one request is ever on its way, since a
 * retried one could overwrite a later one. What fails is sent again in the next round. */
#ifndef WEIR_LANE_COMMIT_H
#define WEIR_LANE_COMMIT_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

struct lane;
struct claim;

struct commits {
    int64_t rounds_begun, rounds_ended;
    int64_t next_at_ms;
    int64_t sent_at_ms;
    bool slow;                   /* the round under way has been reported as slow */
    size_t metadata_size;        /* the most that the broker takes, as far as known */
    rd_kafka_resp_err_t failure; /* of the last request */
    char *problem;               /* that in words, or NULL */
};

void commit_turn(struct lane *lane);
/* Takes a commit event of the consumer. */
void commit_note_result(struct lane *lane, rd_kafka_event_t *event);

/* Asks for a round no later than that, and returns its number. */
int64_t commit_request(struct lane *lane, int64_t at_ms);

/* The claim stands where the group's commit does. */
void commit_note_start(struct claim *claim);
/* Whether the claim has progress that the broker has not acknowledged. */
bool commit_is_behind(const struct claim *claim);

#endif
