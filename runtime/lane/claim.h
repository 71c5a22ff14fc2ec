/* A claim is a lane's hold on one partition, from its assignment to its release. A partition that
 * comes back gets a new claim, and a claim goes only when its calls have stopped, so a result can
 * never be credited to the wrong owner.
 *
 * Each claim reads from a queue of its own. Leaving that queue unread is the back-pressure: the
 * library stops fetching, nothing is thrown away, and the consumer's own queue is still polled. */
#ifndef WEIR_LANE_CLAIM_H
#define WEIR_LANE_CLAIM_H

#include "base/log.h"
#include "core/scheduler.h"
#include "kafka/inbox.h"
#include "kafka/redelivery_filter.h"
#include "lane/confirm.h"
#include "lane/damage.h"
#include "lane/database_commit.h"
#include "lane/prefetch.h"
#include "pool/pool.h"

struct lane;

/* A claim goes through these in order. Key order depends on that. */
enum claim_stage {
    CLAIM_NEW,         /* its start offset is being read */
    CLAIM_UNCONFIRMED, /* it may be another member's: see confirm.h */
    CLAIM_UNSCANNED,   /* its parked keys are not known */
    CLAIM_SCANNING,
    CLAIM_ANNOUNCING, /* the plugin's assigned hook is running */
    CLAIM_RUNNING,
};

struct claim {
    struct topic_partition name; /* first, for the look-up; owns the topic's name */
    struct lane *lane;
    struct partition partition;
    struct inbox inbox;
    struct list in_line; /* of those to be read */
    struct echo echo;
    struct intake intake;
    struct damage damage;
    enum claim_stage stage;
    bool announced; /* the plugin has been told that it is assigned, and not yet otherwise */
    bool revoking;
    bool lost;
    bool paused;
    bool at_end;            /* the log had no more when it was last read */
    bool went_back;         /* the log did, at some time */
    int64_t topic_id_at_ms; /* when its topic's id was last known to be right */
    char *problem;          /* why it cannot be read */
    struct tentative_start tentative;

    /* The last commit that the broker acknowledged, and the one on its way. */
    int64_t committed_offset, sent_offset;
    uint64_t committed_digest, sent_digest;
    bool commit_sent;

    /* In at-most-once mode: a task below the first has been picked to run, and one below the second
     * may start. */
    int64_t spent_offset, cleared_offset;
    struct stored_position stored;
};

struct claim *claim_open(struct lane *lane, const char *topic, int32_t partition);
void claim_close(struct claim *claim);
/* NULL if the lane does not hold it. */
struct claim *claim_find(const struct lane *lane, const char *topic, int32_t partition);

/* Voids what the library has fetched, and reads on from that offset. Given an epoch, the library
 * asks the leader where that ends, and reads from there if it is lower. It does not wait. */
void claim_seek(struct claim *claim, int64_t offset, int32_t leader_epoch);

/* Lets its tasks start, or not, as its stage and the lane's state now demand. */
void claim_update(struct claim *claim);
/* Reads up to `most` records while there is room, and returns how many. */
int claim_read(struct claim *claim, int most);
/* Makes the library free the messages that a pause has voided. */
void claim_sweep_queue(struct claim *claim);

struct log_about claim_about(const struct claim *claim);

static inline struct claim *claim_of(const struct partition *partition) {
    return CONTAINER_OF(partition, struct claim, partition);
}

static inline struct claim *claim_by_link(const struct list *link) {
    return claim_of(partition_by_link(link));
}

static inline struct claim *claim_by_intake(const struct list *link) {
    return CONTAINER_OF(link, struct claim, intake.link);
}

#endif
