#include "server/control.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "lane/claim.h"
#include "server/server.h"

/* What a command is aimed at. Each part may be left out. */
struct target {
    const char *lane;
    struct topic_partition name;
    json_int_t offset;
};

static int read_target(const struct instance *instance, const json_t *request,
                       struct target *target, struct error *error) {
    *target = (struct target){.offset = -1};
    json_int_t partition = -1;
    if (json_unpack((json_t *)request, "{s?s s?s s?I s?I}", "lane", &target->lane, "topic",
                    &target->name.topic, "partition", &partition, "offset", &target->offset) != 0 ||
        (target->name.topic != NULL && (partition < 0 || partition > INT32_MAX))) {
        return error_set(error, "the request is malformed");
    }
    target->name.partition = (int32_t)partition;
    for (size_t i = 0; i < instance->lane_count; i++) {
        if (target->lane == NULL || strcasecmp(target->lane, instance->lanes[i]->name) == 0) {
            return 0;
        }
    }
    return error_set(error, "this instance runs no lane named %.40s; `weir status` lists its lanes",
                     target->lane);
}

static bool aims_at(const struct target *target, const struct lane *lane) {
    return target->lane == NULL || strcasecmp(target->lane, lane->name) == 0;
}

static json_t *set_paused(struct instance *instance, const struct target *target, bool paused,
                          struct error *error) {
    const struct topic_partition *name = target->name.topic != NULL ? &target->name : NULL;
    bool found = false;
    for (size_t i = 0; i < instance->lane_count; i++) {
        struct lane *lane = instance->lanes[i];
        if (!aims_at(target, lane) || !lane_set_paused(lane, name, paused)) {
            continue;
        }
        found = true;
        if (name != NULL && !paused && lane->paused) {
            error_set(error, "the whole %s lane is paused; run `weir resume --lane %s`", lane->name,
                      lane->name);
            return NULL;
        }
    }
    if (!found) {
        error_set(error,
                  "this instance does not hold %.249s[%d]; `weir group describe` shows who does",
                  target->name.topic, target->name.partition);
        return NULL;
    }
    return json_object();
}

static json_t *run_pause(void *context, const json_t *request, struct error *error) {
    struct target target;
    return read_target(context, request, &target, error) == 0
               ? set_paused(context, &target, true, error)
               : NULL;
}

static json_t *run_resume(void *context, const json_t *request, struct error *error) {
    struct instance *instance = context;
    struct target target;
    if (read_target(instance, request, &target, error) != 0) {
        return NULL;
    }
    if (instance->stopping) {
        error_set(error, "this instance is stopping; start another");
        return NULL;
    }
    if (instance->state == INSTANCE_DRAINING || instance->state == INSTANCE_DRAINED) {
        if (target.lane != NULL || target.name.topic != NULL) {
            error_set(error, "this instance is drained as a whole; run a plain `weir resume`");
            return NULL;
        }
        instance_resume(instance);
    }
    return set_paused(instance, &target, false, error);
}

static json_t *run_drain(void *context, const json_t *request, struct error *error) {
    (void)error;
    instance_drain(context, json_is_true(json_object_get(request, "leave")));
    return json_object();
}

/* In the retry lane a record goes by two positions: its own, and the original's. */
static bool is_named(const struct target *target, const struct task *task) {
    const struct record *record = &task->record;
    const struct topic_partition *name = &claim_of(task->partition)->name;
    return (task->offset == target->offset && name->partition == target->name.partition &&
            strcmp(name->topic, target->name.topic) == 0) ||
           (record->offset == target->offset && record->partition == target->name.partition &&
            strcmp(record->topic, target->name.topic) == 0);
}

static struct task *find_in_lane(const struct lane *lane, const struct target *target) {
    LIST_EACH (link, &lane->scheduler.partitions) {
        LIST_EACH (unfinished, &partition_by_link(link)->progress.unfinished) {
            if (is_named(target, task_by_offset(unfinished))) {
                return task_by_offset(unfinished);
            }
        }
    }
    return NULL;
}

static struct claim *find_damage(const struct instance *instance, const struct target *target) {
    for (size_t i = 0; i < instance->lane_count && target->name.topic != NULL; i++) {
        struct claim *claim =
            claim_find(instance->lanes[i], target->name.topic, target->name.partition);
        if (claim != NULL && claim->damage.state != DAMAGE_NONE &&
            claim->damage.offset == target->offset) {
            return claim;
        }
    }
    return NULL;
}

static int skip(struct task *task, struct error *error) {
    struct lane *lane = claim_of(task->partition)->lane;
    if (!router_skip(&lane->router, task)) {
        const struct record *first = &task->key->first->record;
        return task->key->held
                   ? error_set(error, "it waits for an earlier record of its key in the retry "
                                      "lane; skip that one, where that lane runs")
                   : error_set(error,
                               "it waits for an earlier record of its key; see to that one, or run "
                               "`weir skip %s %d %" PRId64 "`",
                               first->topic, first->partition, first->offset);
    }
    struct log_about about = lane_about_task(lane, task);
    log_warn(&about, "skipping this record, as an operator asked");
    if (task->state == TASK_RUNNING) {
        calls_withdraw_one(lane, task);
    }
    return 0;
}

/* With "look", it only tells what has become of the record. */
static json_t *run_skip(void *context, const json_t *request, struct error *error) {
    struct instance *instance = context;
    struct target target;
    if (read_target(instance, request, &target, error) != 0) {
        return NULL;
    }
    struct task *task = NULL;
    json_int_t skipped = 0;
    for (size_t i = 0; i < instance->lane_count && target.name.topic != NULL; i++) {
        task = task != NULL ? task : find_in_lane(instance->lanes[i], &target);
        skipped += instance->lanes[i]->metrics.records_skipped_total;
    }
    bool looks = json_is_true(json_object_get(request, "look"));
    struct claim *damaged = task == NULL ? find_damage(instance, &target) : NULL;
    if (damaged != NULL) {
        return looks || damage_skip(damaged, error) == 0
                   ? json_pack("{sb sI}", "unfinished", damaged->damage.skipped, "skipped", skipped)
                   : NULL;
    }
    if (!looks) {
        if (task == NULL) {
            error_set(error, "this instance has no such unfinished record; `weir status` shows "
                             "the one that holds each watermark");
        }
        if (task == NULL || skip(task, error) != 0) {
            return NULL;
        }
    } else if (task != NULL && !task->skipped) {
        task = NULL; /* its copy: the write to the retry topic was already under way */
    }
    const char *obstacle = task != NULL ? task->obstacle : NULL;
    return json_pack("{sb sI ss*}", "unfinished", task != NULL, "skipped", skipped, "obstacle",
                     obstacle);
}

void control_register(struct instance *instance) {
    admin_register(instance->admin, "drain", run_drain, instance);
    admin_register(instance->admin, "pause", run_pause, instance);
    admin_register(instance->admin, "resume", run_resume, instance);
    admin_register(instance->admin, "skip", run_skip, instance);
}
