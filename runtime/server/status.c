#include "server/status.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>
#include <unistd.h>

#include "admin/describe.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "lane/claim.h"
#include "server/server.h"

/* A shorter queue is no news. */
#define HOT_KEY_RECORDS 10

void status_add_problem(json_t *problems, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(problems, describe_text(text));
}

static char *copy_or_null(const char *text) {
    return text != NULL ? xstrdup(text) : NULL;
}

static struct key_excerpt excerpt_key(const struct task *task) {
    const struct bytes *key = &task->record.key;
    struct key_excerpt excerpt = {.is_null = key->data == NULL};
    if (key->data != NULL) {
        excerpt.size = MIN(key->size, sizeof excerpt.bytes);
        memcpy(excerpt.bytes, key->data, excerpt.size);
    }
    return excerpt;
}

static struct holder view_holder(const struct lane *lane, const struct task *task) {
    return (struct holder){
        .offset = task->offset,
        .origin_topic = lane->id == LANE_RETRY ? xstrdup(task->record.topic) : NULL,
        .origin_partition = task->record.partition,
        .origin_offset = task->record.offset,
        .key = excerpt_key(task),
        .state = task->state,
        .destination = task->destination,
        .attempts = task->attempts,
        .setbacks = task->setbacks,
        .age_ms = lane_now_ms(lane) - task->read_at_ms,
        .due_in_ms = MAX(task->due_ms, task->read_at_ms) - lane_now_ms(lane),
        .error = copy_or_null(task->error),
        .obstacle = copy_or_null(task->obstacle),
    };
}

/* `task` is the first of its key. */
static void rank_key(struct lane_view *view, const struct task *task) {
    int64_t records = task->key != NULL ? task->key->load.records : 0;
    size_t place = view->hot_key_count;
    while (place > 0 && view->hot_keys[place - 1].records < records) {
        place--;
    }
    if (records < HOT_KEY_RECORDS || place == HOT_KEYS_SHOWN) {
        return;
    }
    view->hot_key_count = MIN(view->hot_key_count + 1, HOT_KEYS_SHOWN);
    memmove(&view->hot_keys[place + 1], &view->hot_keys[place],
            (view->hot_key_count - place - 1) * sizeof *view->hot_keys);
    view->hot_keys[place] = (struct hot_key){view->partition_count, excerpt_key(task), records};
}

/* A key with a long queue is either running or holds the watermark, so no others are looked at. */
static void view_keys(struct lane_view *view, const struct partition *partition) {
    const struct task *oldest = progress_oldest(&partition->progress);
    int64_t behind = 0;
    LIST_EACH (link, &partition->running) {
        const struct task *task = task_by_state(link);
        behind += task->key != NULL ? task->key->load.records - 1 : 0;
        if (partition->scheduler->ordering == ORDERING_KEY) {
            rank_key(view, task);
        }
    }
    if (oldest != NULL && oldest->state != TASK_RUNNING && oldest->key != NULL) {
        behind += oldest->key->load.records - 1;
        if (partition->scheduler->ordering == ORDERING_KEY) {
            rank_key(view, oldest);
        }
    }
    view->queued_behind_keys += behind;
}

static void view_claim(struct lane_view *view, const struct claim *claim) {
    const struct lane *lane = claim->lane;
    const struct partition *partition = &claim->partition;
    const struct task *oldest = progress_oldest(&partition->progress);
    int64_t log_start;
    int64_t log_end = -1;
    rd_kafka_get_watermark_offsets(lane->consumer, claim->name.topic, claim->name.partition,
                                   &log_start, &log_end);
    bool damaged = claim->damage.state != DAMAGE_NONE;
    view_keys(view, partition);
    view->partitions[view->partition_count++] = (struct partition_view){
        .topic = xstrdup(claim->name.topic),
        .partition = claim->name.partition,
        .state = claim->revoking                 ? "revoking"
                 : claim->stage == CLAIM_RUNNING ? "running"
                                                 : "starting",
        .paused = claim->paused || lane->paused || lane->drain.phase != WINDDOWN_IDLE,
        .unreadable = claim->problem != NULL || damaged,
        .damage = damaged ? xstrdup(claim->damage.cause) : NULL,
        .damaged_offset = claim->damage.offset,
        .may_be_too_large = claim->damage.may_be_too_large,
        .full = !partition_has_room(partition),
        .fetching = partition->open && claim->intake.state == INTAKE_FETCHING &&
                    !inbox_is_stirred(&claim->inbox),
        .position = partition->progress.position,
        .watermark = progress_watermark(&partition->progress),
        .committed = claim->committed_offset,
        .end = MAX(log_end, -1),
        .unfinished = partition->load.records,
        .parked_keys = partition->held_keys,
        .has_holder = oldest != NULL,
        .holder = oldest != NULL ? view_holder(lane, oldest) : (struct holder){0},
    };
}

static void visit_claim(const void *node, VISIT visit, void *view) {
    if (visit == postorder || visit == leaf) { /* which is the tree's sorted order */
        view_claim(view, *(struct claim *const *)node);
    }
}

/* One example of each is enough: the causes are rarely a partition's own. */
static void add_claim_problems(const struct lane *lane, struct problems *problems) {
    const struct claim *unreadable = NULL;
    const struct task *blocked = NULL;
    LIST_EACH (link, &lane->scheduler.partitions) {
        const struct claim *claim = claim_by_link(link);
        const struct task *oldest = progress_oldest(&claim->partition.progress);
        unreadable = claim->problem != NULL ? claim : unreadable;
        blocked = oldest != NULL && oldest->obstacle != NULL ? oldest : blocked;
    }
    if (unreadable != NULL) {
        problems_add(problems, PROBLEM_UNREADABLE, "%s[%d] cannot be read: %s",
                     unreadable->name.topic, unreadable->name.partition, unreadable->problem);
    }
    if (blocked != NULL) {
        const struct topic_partition *name = &claim_of(blocked->partition)->name;
        problems_add(problems, PROBLEM_FORWARD, "%s[%d] is held at offset %" PRId64 ": %s",
                     name->topic, name->partition, blocked->offset, blocked->obstacle);
    }
}

static void add_lane_problems(const struct lane *lane, struct problems *problems) {
    const struct group *group = &lane->group;
    bool unsettled = group->membership == MEMBERSHIP_JOINING || !list_is_empty(&group->events) ||
                     group->confirmation.wanted;
    struct error opening;
    bool is_opening =
        pool_problem(lane->pool) == NULL && pool_describe_opening(lane->pool, &opening);
    const char *open_breaker =
        "the breaker is open: a dependency seems to be down, and one record at a time probes it";
    const struct {
        enum problem_kind kind;
        const char *text;
    } candidates[] = {
        {PROBLEM_POOL, pool_problem(lane->pool)},
        {pool_is_serving(lane->pool) ? PROBLEM_OPENING_BESIDE : PROBLEM_OPENING,
         is_opening ? opening.text : NULL},
        {PROBLEM_SUSPECTS, pool_suspects_problem(lane->pool)},
        {PROBLEM_GROUP, unsettled ? group->problem : NULL},
        {PROBLEM_GROUP,
         group->join_is_slow ? "still waiting to join the group: " SLOW_JOIN_CAUSE : NULL},
        {PROBLEM_PARKING, lane->unparker.problem},
        {PROBLEM_STORE, lane->store_problem},
        {PROBLEM_BREAKER, lane->scheduler.breaker.state == BREAKER_OPEN ? open_breaker : NULL},
        {PROBLEM_COMMIT,
         lane->commits.slow ? "a commit is waiting for its coordinator or database" : NULL},
        {PROBLEM_COMMIT, lane->drain_failed ? "the final commit failed" : NULL},
    };
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (candidates[i].text != NULL) {
            problems_add(problems, candidates[i].kind, "%s", candidates[i].text);
        }
    }
    if (lane->commits.problem != NULL) {
        problems_add(problems, PROBLEM_COMMIT, "the last commit failed: %s", lane->commits.problem);
    }
    add_claim_problems(lane, problems);
}

static struct metrics view_metrics(const struct lane *lane) {
    struct metrics metrics = lane->metrics;
    struct pool_stats pool = shifts_stats(lane);
    metrics.host_restarts_total = pool.host_restarts;
    metrics.workers = lane->settings->workers;
    metrics.busy_workers = pool.busy_workers;
    metrics.buffered_records = lane->scheduler.buffer.used.records;
    metrics.buffered_bytes = lane->scheduler.buffer.used.bytes;
    metrics.buffer_limit_records = lane->scheduler.buffer.limit.records;
    metrics.buffer_limit_bytes = lane->scheduler.buffer.limit.bytes;
    metrics.parked_keys = lane->router.parking.keys;
    metrics.group_member = lane->group.membership == MEMBERSHIP_MEMBER;
    metrics.paused = lane->paused;
    LIST_EACH (link, &lane->scheduler.partitions) {
        metrics.assigned_partitions++;
    }
    return metrics;
}

static void view_rebalances(struct lane_view *view, const struct group *group) {
    memcpy(view->rebalances_by_cause, group->count_by_cause, sizeof view->rebalances_by_cause);
    view->rebalances_ever = group->past_count;
    view->rebalance_count = MIN(group->past_count, REBALANCES_REMEMBERED);
    for (size_t i = 0; i < view->rebalance_count; i++) {
        view->rebalances[i] = group->past[(group->past_count - 1 - i) % REBALANCES_REMEMBERED];
    }
}

static void view_lane(struct lane_view *view, const struct lane *lane) {
    view->id = lane->id;
    view->name = lane->name;
    view->group = xstrdup(lane->settings->group);
    view->most_calls = lane->config->dedup_store == STORE_POSTGRES
                           ? MIN(lane->settings->workers, lane->config->postgres_connections)
                           : lane->settings->workers;
    view->rate = lane->settings->rate;
    view->call_limit_ms = lane->settings->deadline_ms + lane->settings->grace_ms;
    view->breaker = lane->scheduler.breaker.state;
    view->metrics = view_metrics(lane);
    view->partitions =
        xreallocarray(NULL, (size_t)view->metrics.assigned_partitions, sizeof *view->partitions);
    twalk_r(lane->claims_by_name, visit_claim, view);
    add_lane_problems(lane, &view->problems);
    view_rebalances(view, &lane->group);
}

static void add_instance_problems(const struct instance *instance, struct problems *problems) {
    if (instance->reload_problem != NULL) {
        problems_add(problems, PROBLEM_RELOAD, "the last reload was refused: %s",
                     instance->reload_problem);
    }
    const struct survey *survey = &instance->survey;
    for (size_t i = 0; i < json_array_size(survey->problems); i++) {
        problems_add(problems, survey->unreachable ? PROBLEM_BROKER : PROBLEM_TOPICS, "%s",
                     json_string_value(json_array_get(survey->problems, i)));
    }
}

static void copy_risks(struct strings *risks, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++) {
        risks->items = xreallocarray(risks->items, risks->count + 1, sizeof *risks->items);
        risks->items[risks->count++] = xstrdup(json_string_value(json_array_get(texts, i)));
    }
}

struct snapshot *status_take(const struct instance *instance) {
    const struct config *config = instance->commons.config;
    struct snapshot *snapshot = snapshot_new();
    snapshot->now_ms = instance->now_ms;
    snapshot->wall_ms = clock_wall_ms();
    snapshot->uptime_ms = instance->now_ms - instance->started_at_ms;
    snapshot->pid = getpid();
    snapshot->state = instance_state_names[instance->state];
    snapshot->details = config->admin_details;
    snapshot->ordering = config->ordering;
    snapshot->store = config->dedup_store;
    snapshot->attempts = config->attempts;
    snapshot->most_parked_keys = config->parked_keys;
    snapshot->group = xstrdup(config->lanes[LANE_MAIN].group);
    snapshot->retry_group = copy_or_null(config->lanes[LANE_RETRY].group);
    snapshot->retry_topic = copy_or_null(config->retry.topic);
    snapshot->dlq_topic = xstrdup(config->dlq.topic);
    add_instance_problems(instance, &snapshot->problems);
    for (size_t source = 0; source < RISK_SOURCE_COUNT; source++) {
        copy_risks(&snapshot->risks, instance->commons.risks[source]);
    }
    for (size_t i = 0; i < instance->lane_count; i++) {
        view_lane(&snapshot->lanes[snapshot->lane_count++], instance->lanes[i]);
        snapshot->drain_failed |= instance->lanes[i]->drain_failed;
    }
    return snapshot;
}
