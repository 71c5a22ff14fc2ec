/* The partitions that a lane owns, each from its assignment to its release, and their state
 * machine. A partition that comes back is a new one, and one goes only when its calls have stopped,
 * so a result is never credited to the wrong owner. */
#ifndef WEIR_LANE_OWNED_H
#define WEIR_LANE_OWNED_H

#include "core/partition_set.h"
#include "lane/context.h"

/* How far a partition has started. Key order depends on the order of these. */
enum partition_stage {
    STAGE_LOADING,    /* its commit is being read */
    STAGE_CONFIRMING, /* it may be another member's */
    STAGE_AWAITING_SCAN,
    STAGE_SCANNING,   /* its parked keys are being looked for */
    STAGE_ANNOUNCING, /* the plugin's assigned hook is running */
    STAGE_RUNNING,
    STAGE_COUNT,
};

/* Why it starts no calls, at whatever stage. */
enum partition_stop {
    STOP_NONE,
    STOP_PAUSED, /* by itself, or with the whole lane */
    STOP_REVOKED,
    STOP_LOST,
};

/* Why a whole lane is paused. Several may hold. */
enum lane_pause {
    PAUSED_BY_OPERATOR = 1,
    PAUSED_TO_DRAIN = 2,
    PAUSED_TO_CLOSE = 4,
};

enum damage_state {
    DAMAGE_NONE,
    DAMAGE_HOLDING, /* nothing is fetched */
    DAMAGE_READING_AGAIN,
};

/* A batch that cannot be read; see lane/damage.h. */
struct damage {
    enum damage_state state;
    int64_t offset; /* the first that cannot be read */
    int64_t end;    /* of the batch, once it has been found; otherwise 0 */
    char *cause;
    bool may_be_too_large; /* once decompressed */
    bool skipped;          /* by an operator */
    bool end_is_sought;
    int64_t held_at_ms;
};

/* A checkpoint in brief. */
struct commit_mark {
    int64_t offset;
    uint64_t digest;
};

struct owned_partition {
    struct topic_partition name; /* first, for the look-up; owns the topic's name */
    struct owned_set *set;
    struct partition partition;
    struct partition_reader *reader;
    enum partition_stage stage;
    enum partition_stop stop;

    /* While it is being confirmed. */
    uint64_t loaded_digest; /* of the commit that its start was fixed from */
    int64_t seek_to;        /* OFFSET_NONE unless that differs from what was accepted */

    bool went_back;         /* its log did, at some time */
    int64_t topic_id_at_ms; /* when its topic's id was last known to be right */
    char *problem;          /* why it cannot be read */
    struct damage damage;
    int64_t refetch_at_ms,
        rests_until_ms; /* when its stubs are next worth a look, and may get one */

    struct commit_mark committed, sent; /* the last that was acknowledged, and the last of all */
    bool in_round;                      /* `sent` is on its way */
    int64_t obeyed_ms;                  /* as in the last commit that was sent */
    int64_t stored_offset; /* last read from the store or written to the database; or negative */
    /* In at-most-once mode: a task below the first has been picked to run, and one below the second
     * may start. */
    int64_t spent_offset, cleared_offset;
};

/* Set `context`, and zero the rest. */
struct owned_set {
    struct lane_context *context;
    void *by_name; /* a tsearch tree; the scheduler lists the same partitions */
    int64_t count_by_stage[STAGE_COUNT];
    unsigned pauses;             /* of enum lane_pause */
    struct partition_set paused; /* by an operator; also those that have left */
};

struct owned_partition *owned_open(struct owned_set *set, struct topic_partition name);
/* Frees its tasks without finishing them. Its calls have ended, and its reader is closed. */
void owned_free(struct owned_partition *owned);
/* NULL if the lane does not own it. */
struct owned_partition *owned_find(const struct owned_set *set, const struct topic_partition *name);
struct log_about about_partition(const struct owned_partition *owned);

void owned_move(struct owned_partition *owned, enum partition_stage stage, const char *reason);
void owned_move_all(struct owned_set *set, enum partition_stage from, enum partition_stage to,
                    const char *reason);
/* After these three, the caller withdraws the calls of the partitions that have stopped. */
void owned_stop(struct owned_partition *owned, enum partition_stop stop, const char *reason);
void owned_pause_all(struct owned_set *set, enum lane_pause why, bool paused);
/* Call it after a change to `paused`. */
void owned_apply_pauses(struct owned_set *set);

/* It must read once, even while paused, to learn where `auto.offset.reset = latest` put it. */
bool owned_lacks_start(const struct owned_partition *owned);
/* Fetches, if it should. */
void owned_fetch(struct owned_partition *owned);

static inline bool owned_is_leaving(const struct owned_partition *owned) {
    return owned->stop >= STOP_REVOKED;
}

/* Whether it has a start, and is not perhaps another member's. */
static inline bool owned_can_commit(const struct owned_partition *owned) {
    return owned->stage != STAGE_CONFIRMING && owned->partition.progress.position >= 0;
}

static inline struct owned_partition *owned_of(const struct partition *partition) {
    return CONTAINER_OF(partition, struct owned_partition, partition);
}

static inline struct owned_partition *owned_at(const struct owned_set *set,
                                               const struct list *link) {
    return link != &set->context->scheduler.partitions ? owned_of(partition_by_link(link)) : NULL;
}

/* Declares `owned` and visits every partition of the set. The body may free the current one. */
#define OWNED_EACH(owned, set)                                                                     \
    for (struct owned_partition *owned = owned_at(set, (set)->context->scheduler.partitions.next), \
                                *owned##_next = NULL;                                              \
         (owned) != NULL && (owned##_next = owned_at(set, (owned)->partition.link.next), true);    \
         (owned) = owned##_next)

#endif
