#include "lane/status.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "lane/claim.h"
#include "lane/lane.h"

#define KEY_BYTES_SHOWN 128

static json_t *text_or_null(const void *data, size_t size) {
    if (data == NULL) {
        return json_null();
    }
    char *escaped = text_escape(data, size);
    json_t *text = json_string(escaped);
    free(escaped);
    return text;
}

json_t *status_text(const char *text) {
    return text_or_null(text, text != NULL ? strlen(text) : 0);
}

void status_add_problem(json_t *problems, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(problems, status_text(text));
}

static const char *task_state_name(const struct task *task) {
    static const char *const names[] = {
        [TASK_QUEUED] = "queued",   [TASK_HELD] = "parked",     [TASK_READY] = "ready",
        [TASK_RUNNING] = "running", [TASK_WAITING] = "waiting",
    };
    return task->destination != TO_NOWHERE ? "forwarding" : names[task->state];
}

static json_t *task_status(const struct lane *lane, const struct task *task) {
    if (task == NULL) {
        return json_null();
    }
    const struct bytes *key = &task->record.key;
    const char *error = task->obstacle != NULL ? task->obstacle : task->error;
    return json_pack("{sI so ss si sI so}",                                           //
                     "offset", (json_int_t)task->offset,                              //
                     "key", text_or_null(key->data, MIN(key->size, KEY_BYTES_SHOWN)), //
                     "state", task_state_name(task),                                  //
                     "attempts", task->attempts,                                      //
                     "age_ms", (json_int_t)(lane_now_ms(lane) - task->read_at_ms),    //
                     "error", status_text(error));
}

static json_t *claim_status(const struct claim *claim) {
    const struct partition *partition = &claim->partition;
    const char *state = claim->revoking                 ? "revoking"
                        : claim->stage == CLAIM_RUNNING ? "running"
                                                        : "starting";
    int64_t log_start;
    int64_t log_end = -1;
    rd_kafka_get_watermark_offsets(claim->lane->consumer, claim->name.topic, claim->name.partition,
                                   &log_start, &log_end);
    return json_pack("{ss si ss sI sI sI sI sI sI so}",                                 //
                     "topic", claim->name.topic,                                        //
                     "partition", claim->name.partition,                                //
                     "state", state,                                                    //
                     "position", (json_int_t)partition->progress.position,              //
                     "watermark", (json_int_t)progress_watermark(&partition->progress), //
                     "committed", (json_int_t)claim->committed_offset,                  //
                     "end", (json_int_t)MAX(log_end, -1),                               //
                     "unfinished", (json_int_t)partition->load.records,                 //
                     "parked_keys", (json_int_t)partition->held_keys,                   //
                     "oldest", task_status(claim->lane, progress_oldest(&partition->progress)));
}

static void add_claim_status(const void *node, VISIT visit, void *partitions) {
    if (visit == postorder || visit == leaf) { /* which is the tree's sorted order */
        json_array_append_new(partitions, claim_status(*(struct claim *const *)node));
    }
}

/* One example of each is enough: the causes are rarely a partition's own. */
static void add_claim_problems(const struct lane *lane, json_t *problems) {
    const struct claim *unreadable = NULL;
    const struct task *blocked = NULL;
    LIST_EACH (link, &lane->scheduler.partitions) {
        const struct claim *claim = claim_by_link(link);
        const struct task *oldest = progress_oldest(&claim->partition.progress);
        unreadable = claim->problem != NULL ? claim : unreadable;
        blocked = oldest != NULL && oldest->obstacle != NULL ? oldest : blocked;
    }
    if (unreadable != NULL) {
        status_add_problem(problems, "%s[%d] cannot be read: %s", unreadable->name.topic,
                           unreadable->name.partition, unreadable->problem);
    }
    if (blocked != NULL) {
        const struct topic_partition *name = &claim_of(blocked->partition)->name;
        status_add_problem(problems, "%s[%d] is held at offset %" PRId64 ": %s", name->topic,
                           name->partition, blocked->offset, blocked->obstacle);
    }
}

static json_t *lane_problems(const struct lane *lane) {
    json_t *problems = json_array();
    const struct group *group = &lane->group;
    const char *texts[] = {
        pool_problem(lane->pool),
        group->membership == MEMBERSHIP_JOINING || !list_is_empty(&group->events) ? group->problem
                                                                                  : NULL,
        group->join_is_slow ? "still waiting to join the group" : NULL,
        lane->unparker.problem,
        lane->scheduler.breaker.state == BREAKER_OPEN
            ? "the breaker is open: a dependency seems to be down, and one record at a time probes "
              "it"
            : NULL,
        lane->commits.slow ? "a commit is waiting for the group's coordinator" : NULL,
        lane->drain_failed ? "the final commit failed" : NULL,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i] != NULL) {
            status_add_problem(problems, "%s", texts[i]);
        }
    }
    if (lane->commits.problem != NULL) {
        status_add_problem(problems, "the last commit failed: %s", lane->commits.problem);
    }
    add_claim_problems(lane, problems);
    return problems;
}

static json_t *lane_metrics(const struct lane *lane) {
    struct metrics metrics = lane->metrics;
    struct pool_stats pool = pool_stats(lane->pool);
    metrics.host_restarts_total = pool.host_restarts;
    metrics.busy_workers = pool.busy_workers;
    metrics.buffered_records = lane->scheduler.buffer.used.records;
    metrics.buffered_bytes = lane->scheduler.buffer.used.bytes;
    metrics.parked_keys = lane->router.parking.keys;

    json_t *object = json_object();
#define ADD_METRIC(name, help) json_object_set_new(object, #name, json_integer(metrics.name));
    METRICS(ADD_METRIC)
    return object;
}

json_t *lane_status(const struct lane *lane) {
    static const char *const breaker_names[] = {
        [BREAKER_CLOSED] = "closed", [BREAKER_OPEN] = "open", [BREAKER_RAMPING] = "ramping"};
    json_t *partitions = json_array();
    twalk_r(lane->claims_by_name, add_claim_status, partitions);
    return json_pack("{ss so sb sI ss so so so}",                             //
                     "name", lane->name,                                      //
                     "group", status_text(lane->settings->group),             //
                     "member", lane->group.membership == MEMBERSHIP_MEMBER,   //
                     "workers", (json_int_t)lane->settings->workers,          //
                     "breaker", breaker_names[lane->scheduler.breaker.state], //
                     "problems", lane_problems(lane),                         //
                     "metrics", lane_metrics(lane),                           //
                     "partitions", partitions);
}
