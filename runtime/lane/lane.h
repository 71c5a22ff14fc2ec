/* A lane: one consumer, its scheduler and its pool. Poll thread only.
 *
 * Callbacks only record what happened. lane_turn, called before the loop sleeps, looks at the state
 * and takes every step that has become possible, so no step depends on catching an event. */
#ifndef WEIR_LANE_LANE_H
#define WEIR_LANE_LANE_H

#include "config/config.h"
#include "kafka/convert.h"
#include "kafka/inbox.h"
#include "kafka/topics.h"
#include "lane/calls.h"
#include "lane/commit.h"
#include "lane/commons.h"
#include "lane/group.h"
#include "lane/nudge.h"
#include "lane/prefetch.h"
#include "lane/reading.h"
#include "lane/single_file.h"
#include "lane/unpark.h"
#include "lane/winddown.h"
#include "pool/generations.h"
#include "pool/pool.h"

struct lane {
    enum lane_id id;
    const char *name;
    const char *group_name; /* lasts, unlike the config */
    struct commons *commons;
    const struct config *config;
    const struct lane_config *settings;
    struct log_about about;
    struct metrics metrics;

    struct scheduler scheduler;
    struct router router;
    struct calls calls;
    struct shifts shifts;
    struct pool *pool; /* the current shift's */

    rd_kafka_t *consumer;
    struct inbox events;
    struct header_space headers;
    void *claims_by_name; /* a tsearch tree; the scheduler's partitions list the same claims */
    struct reading reading;
    struct prefetch prefetch;
    struct nudge nudge;
    struct single_file single_file;
    struct group group;
    struct commits commits;
    struct unparker unparker;
    struct winddown drain;
    bool drain_failed;
    bool paused;
    rd_kafka_topic_partition_list_t *paused_partitions; /* also those that have left */
    char *store_problem; /* why the dedup store last gave no answer, until it gives one */

    int64_t wall_ms; /* as of the last wake-up */
    int64_t poll_at_ms;
    int64_t wake_at_ms;
};

struct lane *lane_open(struct commons *commons, enum lane_id id, struct error *error);
/* Only once it is closed and idle. */
void lane_free(struct lane *lane);

/* Call it whenever the loop wakes, before anything else. */
void lane_set_time(struct lane *lane, int64_t now_ms);
/* Returns when it next needs a turn, if nothing happens before. */
int64_t lane_turn(struct lane *lane);

/* Stops dispatch, gives calls and forwards `within_ms` to end, and commits. */
void lane_drain(struct lane *lane, int64_t within_ms);
bool lane_is_drained(const struct lane *lane);
void lane_resume(struct lane *lane);

/* Of one partition or, given NULL, the whole lane; resuming that resumes every partition too.
 * Returns false if the lane knows no such partition. */
bool lane_set_paused(struct lane *lane, const struct topic_partition *name, bool paused);
/* Takes up the config that a reload has put in the commons. */
void lane_adopt_config(struct lane *lane);

/* After group_close, the consumer and then the pool have ended. */
bool lane_is_closed(const struct lane *lane);
/* It has no errand out. */
bool lane_is_idle(const struct lane *lane);

/* `asked_at_ms` is when the survey began. */
void lane_note_topics(struct lane *lane, const struct topics *topics, int64_t asked_at_ms);

/* For the lane's own parts. */

static inline int64_t lane_now_ms(const struct lane *lane) {
    return lane->scheduler.now_ms;
}

/* Whether that time has come. If not, the lane gets a turn when it does. */
bool lane_reached(struct lane *lane, int64_t time_ms);
void lane_wake_at(struct lane *lane, int64_t time_ms);

/* Any consumer that it had before is left to the caller to destroy. */
int lane_open_consumer(struct lane *lane, struct error *error);
bool lane_has_paused(const struct lane *lane, const struct topic_partition *name);
struct log_about lane_about_task(const struct lane *lane, const struct task *task);

#endif
