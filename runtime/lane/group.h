/* The lane's membership of its group. The library waits for an answer to each rebalance event, and
 * heartbeats go on meanwhile, so both kinds are answered late: an assignment once its start offsets
 * are known, and a revoke once its claims have come to rest. */
#ifndef WEIR_LANE_GROUP_H
#define WEIR_LANE_GROUP_H

#include <jansson.h>
#include <librdkafka/rdkafka.h>

#include "base/background.h"
#include "base/error.h"
#include "base/list.h"
#include "kafka/offsets.h"
#include "kafka/topics.h"
#include "lane/confirm.h"
#include "lane/parting.h"
#include "lane/winddown.h"

struct lane;

enum membership {
    MEMBERSHIP_NONE, /* not asked for yet, or given up */
    MEMBERSHIP_JOINING,
    MEMBERSHIP_MEMBER,
};

enum rebalance_cause {
    CAUSE_OTHERS, /* the client is not told which */
    CAUSE_JOINED,
    CAUSE_LEFT,
    CAUSE_STOPPED,
    CAUSE_EVICTED,
    CAUSE_COUNT,
};

/* One word for a label, and a clause for people. */
struct cause_words {
    const char *label, *text;
};
extern const struct cause_words rebalance_causes[CAUSE_COUNT];

#define REBALANCES_REMEMBERED 16
#define SLOW_JOIN_CAUSE                                                                            \
    "its coordinator is away, or waits for a member. One that was killed is waited for until its " \
    "session.timeout.ms is over"

/* A revoke or an assignment that is over. */
struct past_rebalance {
    const char *verb; /* assigned, revoked or lost */
    char partitions[128];
    enum rebalance_cause cause;
    int64_t ended_at_ms, took_ms;
};

/* The errand that reads where newly assigned partitions start. */
struct start_lookup {
    struct background background;
    struct offset_source offsets;
    rd_kafka_topic_partition_list_t *positions;
    char (*topic_ids)[TOPIC_ID_SIZE]; /* by position */
    int64_t cluster;
    rd_kafka_t *old_consumer; /* to be destroyed, when it has been replaced */
    int64_t next_at_ms;
    bool failed;
    struct error error;
};

struct group {
    enum membership membership;
    int64_t joining_since_ms;
    bool join_is_slow;
    bool closing; /* the process is ending */
    enum parting parting;
    json_t *topic_ids;     /* by name, as this consumer has known them; or NULL */
    bool owes_unsubscribe; /* it has left, but the library has not been told */
    bool share_is_stale;   /* the first assignment is to be given back, which forces a rebalance */
    char *problem;         /* the consumer's last error since it last had an assignment */

    struct list events; /* unanswered, oldest first */
    struct start_lookup lookup;
    struct confirmation confirmation;
    struct winddown revoke;
    bool revoke_announced;
    bool announcing; /* some claim waits for the assigned hook */

    /* The rebalance under way. */
    bool rebalancing;
    bool assignment_follows; /* the revoke */
    int64_t began_at_ms;
    enum rebalance_cause cause;

    int64_t count_by_cause[CAUSE_COUNT];
    struct past_rebalance past[REBALANCES_REMEMBERED]; /* a ring */
    size_t past_count;                                 /* ever */
};

void group_init(struct group *group);
void group_join(struct lane *lane, bool share_is_stale);
/* Leaves for good, even as a static member. */
void group_leave(struct lane *lane);
bool group_has_left(const struct lane *lane);
/* It has only just asked to join, and the coordinator may yet refuse. */
bool group_may_refuse(const struct lane *lane);

/* Takes a rebalance event of the consumer. */
void group_note_event(struct lane *lane, rd_kafka_event_t *source);
/* Lets the claims go on to their scan and the assigned hook. */
void group_start_claims(struct lane *lane, rd_kafka_topic_partition_list_t *partitions);
void group_turn(struct lane *lane);

#endif
