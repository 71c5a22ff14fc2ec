/* An instance at one moment, as plain data. The poll thread copies it out, and it never changes
 * once shared, so any thread may describe or diagnose it at leisure.
 *
 * Members marked "detail" hold record keys or other people's words. The HTTP port shows them only
 * with `[admin] details`; everything else is safe to show to anyone. */
#ifndef WEIR_ADMIN_SNAPSHOT_H
#define WEIR_ADMIN_SNAPSHOT_H

#include <stdatomic.h>

#include "base/metrics.h"
#include "config/config.h"
#include "core/task.h"
#include "lane/group.h"

#define KEY_BYTES_SHOWN 128
#define HOT_KEYS_SHOWN 5
#define PROBLEMS_SHOWN 16
#define EVENTS_REMEMBERED 40

struct key_excerpt {
    bool is_null;
    size_t size;
    char bytes[KEY_BYTES_SHOWN]; /* detail */
};

/* The record that holds a watermark. */
struct holder {
    int64_t offset;
    char *origin_topic; /* where it was first read, if that was not here; or NULL */
    int32_t origin_partition;
    int64_t origin_offset;
    struct key_excerpt key;
    enum task_state state;
    enum destination destination;
    int32_t attempts, setbacks;
    int64_t age_ms;
    int64_t due_in_ms;      /* negative once its wait is over */
    char *error, *obstacle; /* detail */
};

struct partition_view {
    char *topic;
    int32_t partition;
    const char *state; /* starting, running or revoking */
    bool paused;       /* by itself, with its lane, or by a drain */
    bool unreadable;
    char *damage; /* why the batch at `damaged_offset` cannot be read, or NULL; detail */
    int64_t damaged_offset;
    bool may_be_too_large;                       /* that batch, once decompressed */
    bool full;                                   /* it has used up its share of the buffer */
    bool fetching;                               /* so the library knows where its log ends */
    int64_t position, watermark, committed, end; /* -1 when unknown */
    int64_t unfinished, parked_keys;
    int64_t moved_at_ms; /* when it last made progress, or had no reason to */
    bool has_holder;
    struct holder holder;
};

struct hot_key {
    size_t partition; /* an index into the lane's */
    struct key_excerpt key;
    int64_t records;
};

enum problem_kind {
    PROBLEM_BROKER,
    PROBLEM_TOPICS,
    PROBLEM_RELOAD,
    PROBLEM_POOL,
    PROBLEM_OPENING,        /* no host takes calls until this one has opened */
    PROBLEM_OPENING_BESIDE, /* another takes them meanwhile */
    PROBLEM_SUSPECTS,
    PROBLEM_GROUP,
    PROBLEM_PARKING,
    PROBLEM_STORE,
    PROBLEM_BREAKER,
    PROBLEM_COMMIT,
    PROBLEM_UNREADABLE,
    PROBLEM_FORWARD,
};

struct problems {
    struct problem {
        enum problem_kind kind;
        char *text; /* detail */
    } items[PROBLEMS_SHOWN];
    size_t count;
};

/* What a lane did in the last few seconds. */
struct trend {
    int64_t span_ms; /* 0 until there is something to compare with */
    int64_t calls, succeeded, failed, timed_out, finished;
    double call_seconds; /* of all those calls together */
    double busy_workers; /* on average */
    int64_t backlog_growth;
};

struct lane_view {
    enum lane_id id;
    const char *name;
    char *group;
    int64_t most_calls; /* at once: the workers, or fewer if Postgres connections limit them */
    int64_t rate, call_limit_ms; /* the latter is deadline + grace */
    enum breaker_state breaker;
    int64_t queued_behind_keys; /* records that wait for an earlier one of their key */
    struct metrics metrics;
    struct trend trend;
    int64_t dead_lettered_at_ms; /* the last time, if ever */
    struct problems problems;

    struct partition_view *partitions; /* sorted by topic, then number */
    size_t partition_count;
    struct hot_key hot_keys[HOT_KEYS_SHOWN]; /* the longest queue first */
    size_t hot_key_count;
    int64_t rebalances_by_cause[CAUSE_COUNT];
    struct past_rebalance rebalances[REBALANCES_REMEMBERED]; /* the latest first */
    size_t rebalance_count, rebalances_ever;
};

/* Something that happened once, or `count` times in quick succession. */
struct event {
    int64_t at_ms;
    const char *lane; /* NULL for the instance */
    enum log_level level;
    int64_t count;  /* 0 if it is not a counted thing */
    char text[256]; /* follows the count; "(s)" marks a plural */
};

struct events {
    struct event items[EVENTS_REMEMBERED]; /* the latest first */
    size_t count;
};

struct snapshot {
    atomic_int references;
    int64_t now_ms, wall_ms, uptime_ms;
    int pid;
    char *group;
    const char *state;
    bool drain_failed;

    /* From the config. */
    bool details;
    enum ordering ordering;
    enum dedup_store store;
    int64_t attempts, most_parked_keys;
    char *retry_group, *retry_topic, *dlq_topic; /* retry_topic may be NULL */

    int64_t retry_members; /* in any process; -1 when unknown */
    struct problems problems;
    struct strings risks; /* see commons_set_risks */
    struct lane_view lanes[LANE_COUNT];
    size_t lane_count;
    struct events events;
};

/* The names of `enum instance_state`, in order and ending in NULL; and of `enum breaker_state`. */
extern const char *const instance_state_names[];
extern const char *const breaker_state_names[];

/* Empty, with one reference. */
struct snapshot *snapshot_new(void);
struct snapshot *snapshot_share(struct snapshot *snapshot);
/* Takes NULL. */
void snapshot_release(struct snapshot *snapshot);

/* Does nothing if the list is full. */
void problems_add(struct problems *problems, enum problem_kind kind, const char *format, ...)
    PRINTF_LIKE(3);
/* The text of the first of that kind, or NULL. */
const char *problems_find(const struct problems *problems, enum problem_kind kind);

/* NULL if the lane does not hold it. */
const struct partition_view *lane_view_find(const struct lane_view *lane, const char *topic,
                                            int32_t partition);

/* Each is -1 when unknown. See PARTITION_METRICS. */
int64_t partition_lag(const struct partition_view *partition);
int64_t partition_backlog(const struct partition_view *partition);
/* Of the partitions for which it is known. */
int64_t lane_backlog(const struct lane_view *lane);

/* Whether the holder only waits out its backoff in the retry lane, which is that lane's job. */
bool waits_by_design(const struct lane_view *lane, const struct partition_view *partition);

#endif
