/* A round of commits, and its state machine. Only one round is ever under way, since a retried
 * request could overwrite a later one. What fails is sent again in the next round.
 *
 * lane/commit.c says when a round begins. The commit mode says what it commits and what an answer
 * means, and is made of the steps below. */
#ifndef WEIR_LANE_ROUND_H
#define WEIR_LANE_ROUND_H

#include "core/spending.h"
#include "lane/owned.h"

enum round_state {
    ROUND_IDLE,
    ROUND_WRITING,    /* rows to the database, or records into a transaction that may yet abort */
    ROUND_COMMITTING, /* offsets to Kafka */
    ROUND_RESOLVING,  /* the offsets are read back, to learn how a transaction has ended */
};

/* See lane/suspects.h. */
struct suspects {
    bool exist;    /* or may */
    bool on_trial; /* the round under way, or else the last */
    int doublings; /* of the next trial's size */
    int64_t retrial_at_ms;
};

struct transaction {
    struct list deliveries; /* of the round under way */
    struct suspects suspects;
    bool is_impossible; /* the producer is gone */
    /* Of the commit, while the round is resolving. */
    struct error failure;
    bool metadata_too_large;
};

struct round {
    struct lane_context *context;
    struct owned_set *partitions;
    const struct commit_rules *rules;

    enum round_state state;
    int64_t number; /* of the round under way, or else the last */
    struct positions positions;
    int64_t began_at_ms, next_at_ms;
    bool is_slow;  /* the round under way has been reported as slow */
    char *problem; /* why the last round failed, or NULL */

    size_t metadata_size;  /* the most that the broker takes, as far as known */
    int64_t partial_round; /* the last whose metadata was too large, or that left out due writes */
    int64_t evicted_round; /* the last that came from an unknown member */

    int64_t renew_at_ms;
    bool renews_all;  /* the round under way has every partition */
    bool lacks_first; /* `auto.offset.reset = latest`, and some partition may have no commit yet */

    struct transaction transaction;
};

/* A commit mode. Each is a file, lane/mode_NAME.c. */
struct commit_rules {
    const char *also_waits_for; /* follows "the coordinator of group G" */
    bool never_twice;           /* as in the router's settings */
    bool transactional;
    bool in_database; /* where no mirroring tool translates the offsets */

    /* What to commit now. The caller clears it. */
    struct checkpoint (*checkpoint)(const struct round *, const struct owned_partition *);
    /* Takes a round that has positions out of ROUND_IDLE, or ends it. */
    void (*send)(struct round *);
    void (*take_answer)(struct round *, const struct commit_answer *);

    /* The rest may be NULL. */
    void (*start)(struct round *); /* as the first round */
    bool (*is_urgent)(const struct round *);
    void (*plan)(struct round *); /* before the positions are chosen */
    /* If not, the task waits at the gate, and this is asked again after each round. */
    bool (*lets_start)(const struct task *);
    void (*note_rewind)(struct owned_partition *, int64_t offset);
    /* The most that giving up the partition now would lose. */
    struct losses (*losses)(const struct round *, const struct owned_partition *);
};

extern const struct commit_rules watermark_rules, at_most_once_rules, postgres_rules,
    transaction_rules;

/* Asks for a round no later than that, and returns its number. */
int64_t round_request(struct round *round, int64_t at_ms);
bool round_has_ended(const struct round *round, int64_t number);

/* Leaves out the notes' waits, which change by themselves. */
uint64_t checkpoint_digest(const struct checkpoint *checkpoint);
/* The partition stands where the group's commit does. */
void round_note_start(struct round *round, struct owned_partition *owned);
/* The log was replaced from that offset on. What was committed for the old records says nothing of
 * the new ones, even where the offsets are the same. */
void round_note_rewind(struct round *round, struct owned_partition *owned, int64_t offset);
/* Whether the group's commit is not known to be the partition's present checkpoint. */
bool round_is_behind(const struct round *round, const struct owned_partition *owned);
/* Whether it has carried out an order to retry, and no commit that was sent says so. */
bool round_has_newly_obeyed(const struct round *round, const struct owned_partition *owned);

/* The steps of a round. */

void round_move(struct round *round, enum round_state state, const char *reason);
/* Adds the partition's checkpoint, if that has changed or `anyway`. */
void round_add(struct round *round, struct owned_partition *owned, bool anyway);
/* The owner of that position. NULL if it has gone since the round began. */
struct owned_partition *round_owner(const struct round *round, size_t index);
struct checkpoint round_watermark(const struct round *round, const struct owned_partition *owned);
void round_send_to_kafka(struct round *round);
/* Ends the round. */
void round_take_kafka_answer(struct round *round, const struct commit_answer *answer);
void round_set_metadata_size(struct round *round, size_t size);
/* The broker's limit is lower than was thought. */
void round_shrink_metadata(struct round *round);
/* `problem` is NULL after a success. */
void round_end(struct round *round, const char *problem);

#endif
