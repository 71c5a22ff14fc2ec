/* A seeded simulation of the core and the retry policy: two members in each lane, a model broker, a
 * fake clock, and a random order of steps and faults. The model keeps books of its own, and checks
 * the guarantees against them. It is harsher than Kafka: a dead member's writes and commits may
 * land at any later time. */
#ifndef WEIR_TESTS_SIM_H
#define WEIR_TESTS_SIM_H

#include "retry/router.h"

#define SIM_PARTITIONS 3
#define SIM_EVENTS 120
#define SIM_LOG_SIZE 2048
#define SIM_MEMBERS 2
#define SIM_PENDING 1024
#define SIM_GROUP "g"
#define SIM_TOPIC "orders"

enum sim_lane {
    SIM_MAIN,
    SIM_RETRY,
    SIM_LANES,
};

/* A source record, its script, and what has truly happened to it. */
struct sim_event {
    int32_t partition;
    int64_t offset;
    int key;      /* -1 is null */
    int failures; /* attempts that fail before one succeeds */
    bool rejected, too_big;
    size_t size;

    int failed_calls;
    bool succeeded, dead_lettered, in_retry_topic;
};

struct sim_entry {
    struct sim_event *event; /* NULL is a hole in the log */
    struct task *copy;       /* the record as written */
};

struct sim_commit {
    int64_t offset;
    char text[CHECKPOINT_TEXT_SIZE];
    bool finished[SIM_LOG_SIZE]; /* what its owner had finished, by the model's books */
};

struct sim_claim {
    struct partition partition;
    struct sim_member *owner; /* NULL while unassigned */
    enum {
        SIM_STARTED,
        SIM_ENDS_READ,
        SIM_RUNNING,
        SIM_REVOKING
    } stage;
    int64_t scan_ends[SIM_PARTITIONS];
    int64_t cursor;
    bool finished[SIM_LOG_SIZE];
};

struct sim_log {
    struct sim_entry entries[SIM_LOG_SIZE];
    int64_t end;
    struct sim_commit commit;
    struct sim_claim claim;
};

struct sim_member {
    enum sim_lane lane;
    struct scheduler scheduler;
    struct router router;
    struct metrics metrics;

    /* Different records unavailable since the last success. */
    const struct task *unavailable[BREAKER_UNAVAILABLE_LIMIT];
    int unavailable_count;
};

struct sim_write {
    struct sim_member *member;
    struct task *task; /* NULL once its owner is gone or has given up */
    struct sim_entry entry;
    enum destination destination;
    struct retry_position at; /* the offset is -1 until it lands */
};

/* How often the seeds reached what the simulation is meant to cover. */
struct sim_coverage {
    int64_t parked, followed, already_finished, crashes, revokes, breaker_opens, late_writes;
};

struct sim {
    unsigned seed, random;
    int64_t now_ms;
    struct scheduler_settings scheduling;
    struct router_settings routing;
    size_t metadata_size;

    struct sim_event events[SIM_EVENTS];
    struct sim_log logs[SIM_LANES][SIM_PARTITIONS];
    int32_t partition_counts[SIM_LANES];
    struct sim_member members[SIM_LANES][SIM_MEMBERS];
    struct sim_write writes[SIM_PENDING];
    int write_count;
    struct sim_commit late_commit;
    struct sim_log *late_commit_log;

    bool calm; /* no more faults */
    bool outage;
    int outages_left;
    struct sim_coverage *coverage;
};

/* Runs one seed to its end, and fails the Check test if a guarantee breaks. */
void sim_run(unsigned seed, struct sim_coverage *coverage);

/* How often the seeds of the second simulation, in sim/logs.c, reached what it is meant to cover.
 */
struct sim_log_coverage {
    int64_t truncations, new_topics, mirrors, doubts, outdated_ranges, spared;
};

/* One partition whose log is truncated, replaced and mirrored under its readers. */
void sim_run_logs(unsigned seed, struct sim_log_coverage *coverage);

/* Between the simulation's own files. */

int sim_below(struct sim *sim, int limit);
void sim_open_member(struct sim *sim, struct sim_member *member, enum sim_lane lane);
void sim_release(struct sim *sim, struct sim_claim *claim);
void sim_step(struct sim *sim);
struct sim_log *sim_log_of(const struct task *task);
struct sim_event *sim_event_of(const struct task *task);

void sim_check_call(struct sim *sim, struct sim_member *member, const struct task *task);
void sim_check_commit(struct sim *sim, enum sim_lane lane, const struct sim_log *log,
                      const struct sim_commit *commit);
void sim_check_dead_letter(struct sim *sim, const struct sim_entry *entry);
void sim_check_bounds(struct sim *sim);
bool sim_is_finished(const struct sim *sim);

#endif
