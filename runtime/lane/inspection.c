#include "lane/inspection.h"

#include "core/identity.h"
#include "lane/backlog.h"

/** rules: Routes and inspection
 *
 * - A task is an *arrival* until it and all before it in its partition know their keys. A skipped
 *   arrival stays first until its dead letter is acknowledged.
 * - The main lane drops an ignored arrival. In the retry lane it waits for its turn in its key,
 *   since the main lane takes the end of a retry for the end of all before it.
 * - A retry carries its key's hash and a stamp of the `ordering` that gave it, since the scan for
 *   parked keys cannot decode. Under another stamp the key is worked out again.
 * - A reload that changes the rules takes the route from every task, and leaves its key. A call
 *   that has started ends on its old route, so a route outlives its place in the config.
 * - Decoded forms may take as much as the buffer, and each partition's oldest task may pass that.
 *   Leaving records unread cannot bound what those in the buffer expand to. */

/* So 95% of the records must lack an id. */
#define IDS_FOUND_LIMIT 10
#define IDS_MISSED_LIMIT 190
/* While no record has had one. */
#define FIRST_IDS_MISSED_LIMIT 5

/* `why` is NULL if the record has an id. */
static void count_id(struct inspections *inspections, const struct error *why) {
    struct id_counts *ids = &inspections->ids;
    bool missed = why != NULL;
    int limit = ids->has_verdict || ids->found > 0 ? IDS_MISSED_LIMIT : FIRST_IDS_MISSED_LIMIT;
    if (missed ? ++ids->missed < limit : ++ids->found < IDS_FOUND_LIMIT) {
        return;
    }
    if (missed != ids->at_risk) {
        struct strings risks = {0};
        if (missed) {
            strings_add_format(
                &risks,
                "[dedup] id finds nothing in nearly any record (%s), so a producer's copies "
                "are not recognised. `weir try` shows the id of a sample record.",
                why->text);
        }
        health_set_risks(inspections->context->health, RISKS_OF_IDS, risks);
    }
    *ids = (struct id_counts){.has_verdict = true, .at_risk = missed};
}

static void note_id(struct inspections *inspections, const struct task *task,
                    const struct error *why) {
    struct lane_context *context = inspections->context;
    if (why != NULL) {
        struct log_about about = about_task(context, task);
        log_warn(&about, "deduplicated by position alone: %s", why->text);
        context->metrics.dedup_fallbacks_total++;
    }
    if (context->settings.id == LANE_MAIN) { /* the retry lane sees no fair sample */
        count_id(inspections, why);
    }
}

static void find_key(struct lane_context *context, struct task *task, struct field_reader *reader) {
    const struct field *field = NULL;
    reader->has_lacked = false;
    const char *problem =
        classify_order(context->settings.classifier, reader, &task->order, &field);
    task->knows_key = !reader->has_lacked;
    if (task->knows_key && problem != NULL) {
        struct log_about about = about_task(context, task);
        log_warn(&about, "ordered by its Kafka key: %s: %s", field->name, problem);
        context->metrics.ordering_fallbacks_total++;
    }
}

/* `must_be_decoded` is whether a part may be framed, and the inspector has yet to see it. */
static void find_route(struct inspections *inspections, struct task *task,
                       struct field_reader *reader, bool must_be_decoded) {
    struct lane_context *context = inspections->context;
    const struct classifier *classifier = context->settings.classifier;
    reader->has_lacked = false;
    size_t index = classify_route(classifier, reader);
    struct route *route = context->scheduler.current_routes[index];
    bool is_called = !route->settings.ignores;
    struct tenant room;
    const struct tenant *tenant = is_called ? classify_tenant(classifier, reader, &room) : NULL;
    if (reader->has_lacked || (is_called && must_be_decoded)) {
        return;
    }
    task->record.identity = (struct identity){0};
    if (is_called && classifier->routes[index].id.count > 0) {
        struct error why;
        bool found = classify_identity(classifier, index, reader, &task->record.identity, &why);
        if (reader->has_lacked) {
            return;
        }
        note_id(inspections, task, found ? NULL : &why);
    }
    task_set_route(task, route, tenant);
}

/* One that waits for the registry goes by its key alone, so that it holds up no others, unless only
 * its flow can tell whether it is finished. */
static bool can_let_in(const struct task *task) {
    return task->knows_key &&
           (task->has_route || (task->state == TASK_UNDECODED && !task->may_be_finished));
}

/* In the retry lane even an ignored record waits for its key, since the main lane takes its end for
 * that of all before it. */
static bool needs_no_key(const struct lane_context *context, const struct task *task) {
    return task->has_route && task->route->settings.ignores &&
           task->route != context->scheduler.undecodable && context->settings.id == LANE_MAIN;
}

static bool is_inspected(const struct lane_context *context, const struct task *task) {
    return task->has_route && (task->knows_key || needs_no_key(context, task));
}

static bool has_earlier_of_key(const struct partition *partition, const struct task *arrival) {
    if (!arrival->order.is_ordered) {
        return false;
    }
    const struct key *key = keys_find(&partition->keys, arrival->order.hash);
    return (key != NULL && key->first != NULL) ||
           map_find(&partition->progress.stubs.ranks, arrival->order.hash) != NULL;
}

/* Nothing goes on in a closed partition, whose last commit may have been made. */
static void let_arrivals_in(struct lane_context *context, struct partition *partition) {
    struct progress *progress = &partition->progress;
    for (struct task *task; (task = partition->first_arrival) != NULL && partition->open &&
                            !task->skipped && (needs_no_key(context, task) || can_let_in(task));) {
        bool is_known = task->has_route && task->route != context->scheduler.undecodable;
        if (task->may_be_finished && is_known && task->knows_key &&
            progress_inherits_finish(progress, task)) {
            context->metrics.records_already_finished_total++;
            progress_note_finished(progress, task, !has_earlier_of_key(partition, task));
            partition_drop_arrival(partition);
        } else if (needs_no_key(context, task)) {
            COUNT_FOR_ROUTE(&context->metrics, task->route, records_ignored_total);
            partition_drop_arrival(partition);
        } else if (task->follows_cut_stubs && task->order.is_ordered) {
            withdraw_inquiry(context, task);
            partition_drop_arrival(partition);
        } else if (progress->stubs.count == 0 || !backlog_takes_arrival(context, partition)) {
            router_let_in(&context->router, partition);
        }
    }
}

/* Does what can be done on this thread. */
static void inspect_here(struct inspections *inspections, struct task *task) {
    struct lane_context *context = inspections->context;
    const struct classifier *classifier = context->settings.classifier;
    struct inspector *inspector = context->ports.inspector;
    struct field_reader reader;
    field_reader_open(&reader, &classifier->fields, &task->record);
    bool is_framed = false;
    for (enum record_part part = 0; part < PART_COUNT; part++) {
        bool may_be_framed =
            context->settings.decodes && inspector->may_be_framed(inspector, &task->record, part);
        is_framed |= may_be_framed;
        reader.is_out_of_reach[part] =
            may_be_framed || record_part(&task->record, part).size > LARGE_RECORD_BYTES;
    }
    if (!task->knows_key) {
        find_key(context, task, &reader);
    }
    find_route(inspections, task, &reader, is_framed);
    field_reader_close(&reader);
}

static void go_on(struct inspections *inspections, struct task *task) {
    task_await_inspection(task, is_inspected(inspections->context, task) ? TASK_QUEUED
                                                                         : TASK_UNINSPECTED);
    let_arrivals_in(inspections->context, task->partition);
}

void inspection_begin(struct inspections *inspections, struct task *task) {
    struct lane_context *context = inspections->context;
    if (context->settings.classifier == NULL) {
        router_classify_plainly(task);
        let_arrivals_in(context, task->partition);
        return;
    }
    inspect_here(inspections, task);
    go_on(inspections, task);
}

static void ask(struct inspections *inspections, struct task *task) {
    struct lane_context *context = inspections->context;
    if (context->settings.classifier == NULL) {
        task->record.identity = (struct identity){0};
        task_set_route(task, context->scheduler.current_routes[0], NULL);
    } else if (task->route_is_stale) {
        inspect_here(inspections, task);
    }
    task->route_is_stale = false;
    if (is_inspected(context, task)) {
        go_on(inspections, task);
        wake_at(context, now_of(context)); /* that may have made room in the buffer */
        return;
    }
    task_await_inspection(task, TASK_INSPECTING);
    task->inquiry = context->ports.inspector->inspect(context->ports.inspector, task,
                                                      context->settings.classifier);
}

/* The task that the oldest in the list waits for, which is mostly itself, or NULL. A replay may
 * have passed it, and after a second truncation the oldest detached task was not the first read. */
static struct task *find_awaited(const struct list *tasks) {
    if (list_is_empty(tasks)) {
        return NULL;
    }
    struct task *oldest = task_by_offset(tasks->next);
    struct task *arrival = oldest->partition->first_arrival;
    if (oldest->is_arriving && oldest->is_detached && arrival->is_detached) {
        return arrival;
    }
    return oldest->key != NULL ? oldest->key->first : oldest;
}

/* Leaving records unread cannot bound what those in the buffer decode to, so that has a limit of
 * its own. The tasks that everything else may be waiting for are let past it. */
static bool may_grow(const struct scheduler *scheduler, const struct task *task) {
    const struct progress *progress = &task->partition->progress;
    return scheduler->decoded_bytes < scheduler->buffer.limit.bytes ||
           task == find_awaited(&progress->unfinished) || task == find_awaited(&progress->detached);
}

static void ask_for_awaited(struct inspections *inspections, const struct list *tasks) {
    struct task *task = find_awaited(tasks);
    if (task != NULL && task->state == TASK_UNINSPECTED) {
        ask(inspections, task);
    }
}

void inspection_turn(struct inspections *inspections) {
    struct scheduler *scheduler = &inspections->context->scheduler;
    struct inspector *inspector = inspections->context->ports.inspector;

    if (scheduler->has_freed_arrivals) {
        scheduler->has_freed_arrivals = false;
        LIST_EACH (link, &scheduler->partitions) {
            let_arrivals_in(inspections->context, partition_by_link(link));
        }
        wake_at(inspections->context, now_of(inspections->context));
    }
    while (!list_is_empty(&scheduler->uninspected) && inspector->has_room(inspector)) {
        if (scheduler->decoded_bytes >= scheduler->buffer.limit.bytes) {
            LIST_EACH (link, &scheduler->partitions) {
                ask_for_awaited(inspections, &partition_by_link(link)->progress.detached);
                ask_for_awaited(inspections, &partition_by_link(link)->progress.unfinished);
            }
            break;
        }
        ask(inspections, task_by_state(scheduler->uninspected.next));
    }
    if (scheduler->unplaced_count == 0 && inspections->problem != NULL) {
        task_set_text(&inspections->problem, NULL); /* those that waited were skipped or revoked */
    }
}

static void take_findings(struct inspections *inspections, struct task *task,
                          const struct inspection_answer *answer) {
    struct lane_context *context = inspections->context;
    struct field_reader reader;
    field_reader_open(&reader, &context->settings.classifier->fields, &task->record);
    for (size_t part = 0; part < PART_COUNT; part++) {
        reader.decoded[part] = answer->decoded[part];
        reader.findings[part] = &answer->findings[part];
    }
    if (!task->knows_key) {
        find_key(context, task, &reader);
    }
    if (!task->has_route) {
        find_route(inspections, task, &reader, false);
    }
    field_reader_close(&reader);
    if (context->settings.delivers_decoded && !task->route->settings.ignores) {
        task_set_decoded(task, answer->decoded);
        /* A host would take it from the decoded form, which another release may spell otherwise. */
        if (context->settings.classifier->routes[task->route->index].id.count == 0) {
            task->record.identity = identity_of_position(&task->record);
        }
    }
}

static void use_kafka_key(struct task *task) {
    if (!task->knows_key) {
        task->order = (struct order_key){0};
        task->order.is_ordered = key_of(&task->record, ORDERING_KEY, &task->order.hash);
        task->knows_key = true;
    }
}

void inspection_take_answer(struct inspections *inspections, struct task *task,
                            const struct inspection_answer *answer) {
    struct lane_context *context = inspections->context;
    task->inquiry = NULL;
    if (answer->result == INSPECTION_WAITS) {
        if (answer->problem != NULL) {
            log_error(&context->about, "records wait, and spend no attempts: %s", answer->problem);
            task_set_text(&inspections->problem, answer->problem);
        }
        task_await_inspection(task, TASK_UNDECODED);
        let_arrivals_in(context, task->partition);
        return;
    }
    if (answer->result == INSPECTION_BAD) {
        use_kafka_key(task);
        task_set_error(task, answer->problem);
        task_set_route(task, context->scheduler.undecodable, NULL);
    } else if (may_grow(&context->scheduler, task)) {
        take_findings(inspections, task, answer);
    }
    if (context->scheduler.undecoded_count == 0 && inspections->problem != NULL) {
        task_set_text(&inspections->problem, NULL);
    }
    go_on(inspections, task);
}

void inspection_withdraw(struct lane_context *context, struct partition *partition) {
    TASKS_EACH (task, &partition->progress) {
        withdraw_inquiry(context, task);
    }
}

/* A task that is running or being written keeps its route until that has ended. */
void inspection_start_over(struct inspections *inspections) {
    struct lane_context *context = inspections->context;
    LIST_EACH (link, &context->scheduler.partitions) {
        progress_set_lag_rules(&partition_by_link(link)->progress,
                               lane_lag_rules(&context->settings));
        backlog_forget_flows(partition_by_link(link));
        TASKS_EACH (task, &partition_by_link(link)->progress) {
            withdraw_inquiry(context, task);
            task_forget_route(task);
        }
    }
}

/* An arrival whose key is unknown stays first in line until its dead letter is acknowledged. So
 * does one that may be finished, which would run again if it were let in and its skip refused. */
bool inspection_give_up(struct inspections *inspections, struct task *task) {
    if (task->is_arriving && task != task->partition->first_arrival) {
        return false;
    }
    struct partition *partition = task->partition;
    if (task->is_arriving && task->knows_key && !task->may_be_finished) {
        if (task->order.is_ordered &&
            map_find(&partition->progress.stubs.ranks, task->order.hash) != NULL) {
            return false;
        }
        router_let_in(&inspections->context->router, partition);
        partition->scheduler->has_freed_arrivals = true;
    }
    withdraw_inquiry(inspections->context, task);
    return true;
}
