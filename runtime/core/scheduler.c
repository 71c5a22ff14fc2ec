#include "core/scheduler.h"

#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "core/emits.h"
#include "core/spending.h"

/* How many staged tasks may lie before one that starts beyond the limit on emits. */
#define MOST_STAGED_BEFORE 64

/* Adds it if it is new. */
static struct route *find_route(struct scheduler *scheduler, const char *name) {
    ROUTES_EACH (route, scheduler) {
        if (strcmp(route->settings.name, name) == 0) {
            return route;
        }
    }
    struct route *route = xcalloc(1, sizeof *route);
    route->slot = scheduler->slot_count++;
    list_init(&route->turns);
    scheduler->routes =
        xreallocarray(scheduler->routes, scheduler->slot_count, sizeof(struct route *));
    return scheduler->routes[route->slot] = route;
}

static void tune_route(struct route *route, const struct route_settings *settings) {
    route->settings = *settings;
    route->breaker.failure_limit = settings->breaker;
    route->breaker.workers = settings->workers;
    route->rate_limit = (struct rate_limit){.rate = settings->ignores ? 0 : settings->rate};
    adaptive_configure(&route->adaptive,
                       &(struct adaptive_settings){settings->adaptive, settings->workers,
                                                   call_deadline_ms(settings->times)});
}

void scheduler_init(struct scheduler *scheduler, const struct scheduler_settings *settings) {
    *scheduler = (struct scheduler){
        .ordering = settings->ordering,
        .buffer.limit = settings->buffer,
        .emitted.limit = {INT64_MAX, settings->buffer.bytes / 2},
    };
    scheduler->undecodable = find_route(scheduler, "");
    scheduler->undecodable->settings.ignores = true;
    scheduler_retune(scheduler, settings);
    list_init(&scheduler->partitions);
    list_init(&scheduler->outbox);
    list_init(&scheduler->uninspected);
    list_init(&scheduler->undecoded);
}

void scheduler_retune(struct scheduler *scheduler, const struct scheduler_settings *settings) {
    /* The waits of a route that is removed belong to a config that will be freed. */
    ROUTES_EACH (route, scheduler) {
        route->is_removed = route != scheduler->undecodable;
        route->settings.backoff = settings->routes[settings->route_count - 1].backoff;
    }
    scheduler->route_count = settings->route_count;
    scheduler->current_routes =
        xreallocarray(scheduler->current_routes, settings->route_count, sizeof(struct route *));
    for (size_t i = 0; i < settings->route_count; i++) {
        struct route *route = scheduler->current_routes[i] =
            find_route(scheduler, settings->routes[i].name);
        route->index = i;
        route->is_removed = false;
        tune_route(route, &settings->routes[i]);
    }
}

void scheduler_free(struct scheduler *scheduler) {
    INVARIANT(list_is_empty(&scheduler->partitions));
    timers_free(&scheduler->timers);
    ROUTES_EACH (route, scheduler) {
        free(route);
    }
    free(scheduler->routes);
    free(scheduler->current_routes);
}

static struct ready_queue *queue_of(struct partition *partition, const struct route *route) {
    for (; partition->queue_count <= route->slot; partition->queue_count++) {
        partition->queues = xreallocarray(partition->queues, partition->queue_count + 1,
                                          sizeof(struct ready_queue *));
        partition->queues[partition->queue_count] = NULL;
    }
    struct ready_queue *queue = partition->queues[route->slot];
    if (queue == NULL) {
        queue = partition->queues[route->slot] = xmalloc(sizeof *queue);
        queue->partition = partition;
        list_init(&queue->turn);
        list_init(&queue->tasks);
    }
    return queue;
}

static void update_turn(struct ready_queue *queue, struct route *route) {
    if (!queue->partition->open || list_is_empty(&queue->tasks)) {
        list_remove(&queue->turn);
    } else if (list_is_empty(&queue->turn)) {
        list_append(&route->turns, &queue->turn);
    }
}

static void count_state(const struct task *task, int sign) {
    struct scheduler *scheduler = task->partition->scheduler;
    if (task_is_dispatched(task->state)) {
        int at_gate = task->state == TASK_AT_GATE ? sign : 0;
        scheduler->running += sign;
        scheduler->at_gate += at_gate;
        task->route->running += sign;
        task->route->at_gate += at_gate;
    } else if (task->state == TASK_OUTBOUND) {
        task->partition->outbound += sign;
    } else if (task_awaits_inspection(task->state)) {
        scheduler->unplaced_count += sign;
        scheduler->undecoded_count += task->state == TASK_UNDECODED ? sign : 0;
    }
}

/* The only place where a task's state changes, and its list and the counts with it. */
static void task_move(struct task *task, enum task_state state) {
    struct partition *partition = task->partition;
    struct scheduler *scheduler = partition->scheduler;
    enum task_state old = task->state;

    list_remove(&task->by_state);
    if (old == TASK_WAITING) {
        timers_remove(&scheduler->timers, task);
    }
    count_state(task, -1);
    task->state = state;
    count_state(task, 1);

    switch (state) {
    case TASK_QUEUED:
    case TASK_INSPECTING:
    case TASK_STAGED:
        break;
    case TASK_UNINSPECTED:
        list_append(&scheduler->uninspected, &task->by_state);
        break;
    case TASK_UNDECODED:
        list_append(&scheduler->undecoded, &task->by_state);
        break;
    case TASK_HELD:
        list_append(&partition->held, &task->by_state);
        break;
    case TASK_READY:
        list_append(&queue_of(partition, task->route)->tasks, &task->by_state);
        break;
    case TASK_AT_GATE:
    case TASK_RUNNING:
        list_append(&partition->running, &task->by_state);
        break;
    case TASK_WAITING:
        timers_add(&scheduler->timers, task);
        break;
    case TASK_OUTBOUND:
        list_append(&scheduler->outbox, &task->by_state);
        break;
    case TASK_FORWARDING:
        list_append(&partition->forwarding, &task->by_state);
        break;
    }
    if (old == TASK_READY || state == TASK_READY) {
        update_turn(partition->queues[task->route->slot], task->route);
    }
}

/* Takes the first task of a key as far as it can go now. */
static void task_advance(struct task *task) {
    INVARIANT(task->key == NULL || task->key->first == task);
    if (task->destination == TO_NOWHERE && !task->has_route) {
        if (!task_awaits_inspection(task->state)) {
            task_move(task, TASK_UNINSPECTED);
        }
    } else if (task->destination == TO_NOWHERE && task->key != NULL && task->key->held) {
        task_move(task, TASK_HELD);
    } else if (task->due_ms > task->partition->scheduler->now_ms) {
        task_move(task, TASK_WAITING);
    } else {
        task_move(task, task->destination == TO_NOWHERE ? TASK_READY : TASK_OUTBOUND);
    }
}

static void task_count_in_key(const struct task *task, int sign) {
    struct load load = {1, task->size};
    load_add(&task->key->load, sign, load);
    if (task->key->held) {
        load_add(&task->partition->held_load, sign, load);
    }
}

static void task_count(const struct task *task, int sign) {
    struct partition *partition = task->partition;
    buffer_count(&partition->scheduler->buffer, &partition->load, sign, task->size);
    task->route->metrics.buffered_records += sign;
    if (task->record.decoded != NULL) {
        partition->scheduler->decoded_bytes += sign * (int64_t)task->record.decoded->size;
    }
    if (task->emits_cost > 0) {
        buffer_count(&partition->scheduler->emitted, &partition->emitted, sign, task->emits_cost);
    }
    if (task->key != NULL) {
        task_count_in_key(task, sign);
    } else if (task->state == TASK_STAGED) {
        load_add(&partition->scheduler->staged, sign, (struct load){1, task->size});
    }
}

void scheduler_add(struct partition *partition, struct task *task) {
    INVARIANT(task->offset + 1 == partition->progress.position);
    task->partition = partition;
    task->read_at_ms = partition->scheduler->now_ms;
    task->route = partition->scheduler->current_routes[partition->scheduler->route_count - 1];
    list_append(&partition->progress.unfinished, &task->by_offset);
    task_count(task, 1);
    task->is_arriving = true;
    *(partition->first_arrival == NULL ? &partition->first_arrival
                                       : &partition->last_arrival->next_in_line) = task;
    partition->last_arrival = task;
}

static struct task *take_arrival(struct partition *partition) {
    struct task *task = partition->first_arrival;
    partition->first_arrival = task->next_in_line;
    task->next_in_line = NULL;
    task->is_arriving = false;
    return task;
}

void partition_let_in(struct partition *partition) {
    struct task *task = take_arrival(partition);
    if (task->order.is_ordered) {
        struct key *key = keys_get(&partition->keys, task->order.hash);
        *(key->first == NULL ? &key->first : &key->last->next_in_line) = task;
        key->last = task;
        task->key = key;
        task_count_in_key(task, 1);
    }
    if (task->key == NULL || task->key->first == task) {
        task_advance(task);
    }
}

void task_set_route(struct task *task, struct route *route) {
    int64_t now_ms = task->partition->scheduler->now_ms;
    task->route->metrics.buffered_records--;
    route->metrics.buffered_records++;
    if (route != task->route) {
        task->mark = (struct breaker_mark){0}; /* which was another breaker's */
    }
    task->route = route;
    task->has_route = true;
    if (task->due_ms > now_ms && task->setbacks == 0) {
        task->due_ms = now_ms + backoff_bound_ms(&route->settings.backoff, task->attempts,
                                                 task->due_ms - now_ms);
    }
}

void task_place_by_kafka_key(struct task *task) {
    struct partition *partition = task->partition;
    task->order.is_ordered =
        key_of(&task->record, partition->scheduler->ordering, &task->order.hash);
    task->knows_key = true;
    task_set_route(task, task->route);
    if (partition->first_arrival == task) {
        partition_let_in(partition);
    }
}

/* It will be decoded again, which the limit on decoded forms must not count twice. */
static void task_forget_decoded(struct task *task) {
    if (task->record.decoded != NULL) {
        task_count(task, -1);
        task->size -= (int64_t)task->record.decoded->size;
        free((void *)task->record.decoded);
        task->record.decoded = NULL;
        task_count(task, 1);
    }
}

void task_forget_route(struct task *task) {
    task->has_route = false;
    task->route_is_stale = true;
    if (task->destination == TO_NOWHERE && !task_is_dispatched(task->state)) {
        task_forget_decoded(task);
        task_move(task, TASK_UNINSPECTED);
    }
}

void task_await_inspection(struct task *task, enum task_state state) {
    task_move(task, state);
    if (state == TASK_QUEUED && !task->is_arriving &&
        (task->key == NULL || task->key->first == task)) {
        task_advance(task);
    }
}

void scheduler_note_schemas(struct scheduler *scheduler) {
    LIST_EACH (link, &scheduler->undecoded) {
        task_move(task_by_state(link), TASK_UNINSPECTED);
    }
}

void task_set_decoded(struct task *task, const struct bytes parts[PART_COUNT]) {
    if (task->record.decoded != NULL ||
        (parts[PART_KEY].data == NULL && parts[PART_VALUE].data == NULL)) {
        return;
    }
    size_t size = sizeof(struct decoded) + parts[PART_KEY].size + parts[PART_VALUE].size;
    struct decoded *decoded = xmalloc(size);
    *decoded = (struct decoded){.size = size};
    char *room = (char *)(decoded + 1);
    for (size_t i = 0; i < PART_COUNT; room += parts[i++].size) {
        if (parts[i].data != NULL) {
            decoded->parts[i] =
                (struct bytes){memcpy(room, parts[i].data, parts[i].size), parts[i].size};
        }
    }
    task_count(task, -1);
    task->record.decoded = decoded;
    task->size += (int64_t)size;
    task_count(task, 1);
}

static void task_drop(struct task *task) {
    task_count(task, -1);
    task_move(task, TASK_QUEUED);
    list_remove(&task->by_offset);
    task_free(task);
}

void partition_drop_arrival(struct partition *partition) {
    task_drop(take_arrival(partition));
}

/* Hands the task's key to the next in line. */
static void task_leave_key(struct task *task) {
    struct key *key = task->key;
    if (task->is_arriving) {
        INVARIANT(task == task->partition->first_arrival);
        take_arrival(task->partition);
        task->partition->scheduler->has_freed_arrivals = true;
    }
    if (key == NULL) {
        return;
    }
    INVARIANT(key->first == task);
    task_count_in_key(task, -1);
    task->key = NULL;
    key->first = task->next_in_line;
    if (key->first != NULL) {
        task_advance(key->first);
    } else {
        keys_tidy(&task->partition->keys, key);
    }
}

void task_finish(struct task *task) {
    task_leave_key(task);
    task_drop(task);
}

void task_stage(struct task *task, enum destination destination) {
    task_leave_key(task);
    task_count(task, -1);
    task->destination = destination;
    task->due_ms = 0;
    task_move(task, TASK_STAGED);
    task_count(task, 1);
}

void task_set_emits(struct task *task, struct bytes emits) {
    task_count(task, -1);
    int64_t cost = emits_cost(emits);
    task->size += cost - task->emits_cost;
    task->emits_cost = cost;
    free((void *)task->emits.data);
    task->emits.data = emits.size > 0 ? memcpy(xmalloc(emits.size), emits.data, emits.size) : NULL;
    task->emits.size = emits.size;
    task_count(task, 1);
}

void task_forward_after(struct task *task, enum destination destination, int64_t wait_ms) {
    task->destination = destination;
    task->due_ms = task->partition->scheduler->now_ms + wait_ms;
    task_advance(task);
}

void task_run_after(struct task *task, int64_t wait_ms) {
    task_forward_after(task, TO_NOWHERE, wait_ms);
}

void key_hold(struct partition *partition, struct key *key) {
    if (!key->held) {
        INVARIANT(key->first == NULL || key->first->state == TASK_FORWARDING);
        key->held = true;
        partition->held_keys++;
        load_add(&partition->held_load, 1, key->load);
    }
}

void key_release(struct partition *partition, struct key *key) {
    key->held = false;
    partition->held_keys--;
    load_add(&partition->held_load, -1, key->load);
    if (key->first == NULL) {
        keys_tidy(&partition->keys, key);
    } else if (key->first->state == TASK_HELD) {
        task_advance(key->first);
    }
}

static void divide_buffer(struct scheduler *scheduler) {
    int64_t count = 0;
    LIST_EACH (link, &scheduler->partitions) {
        count++;
    }
    buffer_divide(&scheduler->buffer, count);
    buffer_divide(&scheduler->emitted, count);
    LIST_EACH (link, &scheduler->partitions) {
        buffer_enter(&scheduler->buffer, partition_by_link(link)->load);
        buffer_enter(&scheduler->emitted, partition_by_link(link)->emitted);
    }
}

void scheduler_add_partition(struct scheduler *scheduler, struct partition *partition) {
    *partition = (struct partition){.scheduler = scheduler};
    progress_init(&partition->progress);
    list_init(&partition->held);
    list_init(&partition->running);
    list_init(&partition->forwarding);
    list_append(&scheduler->partitions, &partition->link);
    divide_buffer(scheduler);
}

void scheduler_remove_partition(struct partition *partition) {
    INVARIANT(list_is_empty(&partition->running));
    LIST_EACH (link, &partition->progress.unfinished) {
        task_drop(task_by_offset(link));
    }
    LIST_EACH (link, &partition->progress.detached) {
        task_drop(task_by_offset(link));
    }
    for (size_t slot = 0; slot < partition->queue_count; slot++) {
        free(partition->queues[slot]);
    }
    free(partition->queues);
    keys_free(&partition->keys);
    progress_free(&partition->progress);
    list_remove(&partition->link);
    divide_buffer(partition->scheduler);
}

void partition_set_open(struct partition *partition, bool open) {
    partition->open = open;
    partition->scheduler->has_freed_arrivals |= open && partition->first_arrival != NULL;
    for (size_t slot = 0; slot < partition->queue_count; slot++) {
        if (partition->queues[slot] != NULL) {
            update_turn(partition->queues[slot], partition->scheduler->routes[slot]);
        }
    }
}

bool partition_has_room(const struct partition *partition) {
    size_t give_back_size = partition->scheduler->give_back_size;
    return buffer_has_room(&partition->scheduler->buffer, partition->load) &&
           (give_back_size == 0 ||
            spending_has_room(&partition->progress, partition->load.records, give_back_size));
}

bool partition_has_ready(const struct partition *partition) {
    for (size_t slot = 0; slot < partition->queue_count; slot++) {
        if (partition->queues[slot] != NULL && !list_is_empty(&partition->queues[slot]->tasks)) {
            return true;
        }
    }
    return false;
}

bool partition_is_quiet(const struct partition *partition) {
    return list_is_empty(&partition->running) && list_is_empty(&partition->forwarding) &&
           partition->outbound == 0;
}

void scheduler_tick(struct scheduler *scheduler, int64_t now_ms) {
    scheduler->now_ms = now_ms;
    ROUTES_EACH (route, scheduler) {
        breaker_tick(&route->breaker, now_ms);
    }
    for (struct task *task;
         (task = timers_first(&scheduler->timers)) != NULL && task->due_ms <= now_ms;) {
        task_advance(task);
    }
}

static int64_t next_call_ms(const struct route *route) {
    if (list_is_empty(&route->turns) || route->paused) {
        return NEVER;
    }
    int64_t breaker_ms = breaker_next_ms(&route->breaker, route->running);
    int64_t rate_limit_ms = rate_limit_next_ms(&route->rate_limit);
    return MAX(breaker_ms, rate_limit_ms);
}

int64_t scheduler_next_ms(const struct scheduler *scheduler) {
    const struct task *waiting = timers_first(&scheduler->timers);
    int64_t due_ms = waiting != NULL ? waiting->due_ms : NEVER;
    ROUTES_EACH (route, scheduler) {
        int64_t call_ms = next_call_ms(route);
        /* A call that could start now is waiting for a worker or a write, not for the time. */
        due_ms = call_ms > scheduler->now_ms ? MIN(call_ms, due_ms) : due_ms;
    }
    return due_ms;
}

static struct ready_queue *queue_by_turn(const struct list *turn) {
    return CONTAINER_OF(turn, struct ready_queue, turn);
}

static int64_t tries_of(const struct task *task) {
    return (int64_t)task->attempts + task->setbacks;
}

/* The best probe is the record with the least against it, so that poison cannot pose as an
 * outage. */
static struct task *least_tried(const struct route *route, struct task *best) {
    LIST_EACH (turn, &route->turns) {
        LIST_EACH (link, &queue_by_turn(turn)->tasks) {
            if (tries_of(best) == 0) {
                return best;
            }
            if (tries_of(task_by_state(link)) < tries_of(best)) {
                best = task_by_state(link);
            }
        }
    }
    return best;
}

/* Staged emits are written only once every earlier task is staged too, so the first that is not
 * must be able to run. Those before it go with the next transaction; while they are few, it need
 * not wait for that. Returns NULL unless that task is ready, and on this route. */
static struct task *task_that_staged_emits_await(const struct partition *partition,
                                                 const struct route *route) {
    struct load before = {0};
    LIST_EACH (link, &partition->progress.unfinished) {
        struct task *task = task_by_offset(link);
        if (task->state != TASK_STAGED) {
            task = task->key != NULL ? task->key->first : task; /* which may be a detached one */
            return task->state == TASK_READY && task->route == route ? task : NULL;
        }
        load_add(&before, 1, (struct load){1, task->emits_cost});
        if (before.records > MOST_STAGED_BEFORE ||
            before.bytes > partition->scheduler->emitted.reserve.bytes) {
            break;
        }
    }
    return NULL;
}

/* The ready task that the partition may start, given its emits, or NULL. One that holds none runs a
 * call at a time even when the others have filled the limit. */
static struct task *task_within_emit_limit(const struct ready_queue *queue,
                                           const struct route *route) {
    const struct partition *partition = queue->partition;
    const struct buffer *emitted = &partition->scheduler->emitted;
    bool has_room = partition->emitted.records > 0 ? buffer_has_room(emitted, partition->emitted)
                                                   : emitted->used.bytes < emitted->limit.bytes ||
                                                         list_is_empty(&partition->running);
    return has_room ? task_by_state(queue->tasks.next)
                    : task_that_staged_emits_await(partition, route);
}

static struct task *next_in_turn(const struct scheduler *scheduler, const struct route *route) {
    LIST_EACH (turn, &route->turns) {
        const struct ready_queue *queue = queue_by_turn(turn);
        struct task *task = scheduler->emitted.used.records == 0 || route->settings.ignores
                                ? task_by_state(queue->tasks.next)
                                : task_within_emit_limit(queue, route);
        if (task != NULL) {
            return task;
        }
    }
    return NULL;
}

struct task *scheduler_next_call(struct scheduler *scheduler, struct route *route) {
    struct task *task =
        next_call_ms(route) <= scheduler->now_ms ? next_in_turn(scheduler, route) : NULL;
    if (task == NULL) {
        return NULL;
    }
    if (route->breaker.state == BREAKER_OPEN) {
        task = least_tried(route, task);
    }
    list_move_to_end(&route->turns, &task->partition->queues[route->slot]->turn);
    breaker_note_start(&route->breaker);
    rate_limit_spend(&route->rate_limit, scheduler->now_ms);
    task_move(task, TASK_RUNNING);
    return task;
}

void task_set_at_gate(struct task *task, bool at_gate) {
    task_move(task, at_gate ? TASK_AT_GATE : TASK_RUNNING);
}

struct task *scheduler_next_forward(struct scheduler *scheduler) {
    if (list_is_empty(&scheduler->outbox)) {
        return NULL;
    }
    struct task *task = task_by_state(scheduler->outbox.next);
    task_move(task, TASK_FORWARDING);
    return task;
}
