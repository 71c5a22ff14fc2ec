#include "core/scheduler.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "core/emits.h"
#include "core/spending.h"

/* Adds it if it is new. */
static struct route *find_route(struct scheduler *scheduler, const char *name) {
    ROUTES_EACH (route, scheduler) {
        if (strcmp(route->settings.name, name) == 0) {
            return route;
        }
    }
    struct route *route = xcalloc(1, sizeof *route);
    route->slot = scheduler->slot_count++;
    snprintf(route->settings.name, sizeof route->settings.name, "%s", name);
    flows_init(route);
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
    list_init(&scheduler->screened);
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
    scheduler->called_routes = 0;
    scheduler->current_routes =
        xreallocarray(scheduler->current_routes, settings->route_count, sizeof(struct route *));
    for (size_t i = 0; i < settings->route_count; i++) {
        struct route *route = scheduler->current_routes[i] =
            find_route(scheduler, settings->routes[i].name);
        route->index = i;
        route->is_removed = false;
        tune_route(route, &settings->routes[i]);
        flows_tick(route, scheduler->now_ms, true);
        scheduler->called_routes += !route->settings.ignores;
        scheduler->has_tenants |= route->settings.tenant.is_on;
    }
}

void scheduler_free(struct scheduler *scheduler) {
    INVARIANT(list_is_empty(&scheduler->partitions));
    heap_free(&scheduler->timers);
    early_free(&scheduler->early);
    ROUTES_EACH (route, scheduler) {
        flows_free(route);
        free(route);
    }
    free(scheduler->routes);
    free(scheduler->current_routes);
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
        heap_remove(&scheduler->timers, &task->timer);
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
        list_append(task->key->held ? &partition->held : &scheduler->screened, &task->by_state);
        break;
    case TASK_READY:
        list_append(&task->share->ready, &task->by_state);
        break;
    case TASK_AT_GATE:
    case TASK_RUNNING:
        list_append(&partition->running, &task->by_state);
        break;
    case TASK_WAITING:
        heap_add(&scheduler->timers, &task->timer, task->due_ms);
        break;
    case TASK_OUTBOUND:
        list_append(&scheduler->outbox, &task->by_state);
        break;
    case TASK_FORWARDING:
        list_append(&partition->forwarding, &task->by_state);
        break;
    }
    if (old == TASK_READY || state == TASK_READY) {
        share_update(task->share);
    }
    if (task_is_dispatched(old) != task_is_dispatched(state)) {
        flow_count_call(task->share->flow, task_is_dispatched(state) ? 1 : -1);
    }
}

/* Returns whether it must wait. Otherwise it may have gained a destination. */
static bool waits_at_screen(struct task *task) {
    const struct scheduler *scheduler = task->partition->scheduler;
    if (scheduler->screen == NULL || task->route->settings.ignores) {
        return false;
    }
    enum screening screening = scheduler->screen(scheduler->screen_context, task);
    if (screening == SCREEN_DEAD_LETTER) {
        task->destination = TO_DLQ;
        task->due_ms = task->setbacks = 0;
    }
    return screening == SCREEN_WAIT;
}

static bool waits_for_attempt(const struct task *task) {
    return task->due_ms > task->partition->scheduler->now_ms && task->destination == TO_NOWHERE &&
           task->setbacks == 0 && task->has_route;
}

static bool is_due_early(const struct task *task) {
    const struct partition *partition = task->partition;
    return waits_for_attempt(task) && early_covers(&partition->scheduler->early, task,
                                                   partition->progress.inherited.obeyed_ms);
}

static void make_early(struct task *task) {
    task->kept_due_ms = task->due_ms;
    task->due_ms = task->partition->scheduler->now_ms;
}

static bool goes_before(const struct task *task, const struct task *other) {
    return task != NULL && task->record.replay && task->record.offset < other->record.offset &&
           task->partition->scheduler->replays_go_first;
}

/* Puts the first task of a key behind the replays that go before it, and returns the new first.
 * They may be what it lacked, so it need not wait after them. */
static struct task *give_way(struct task *task) {
    struct key *key = task->key;
    struct task *last = key->first = task->next_in_line;
    while (goes_before(last->next_in_line, task)) {
        last = last->next_in_line;
    }
    task->next_in_line = last->next_in_line;
    last->next_in_line = task;
    key->last = key->last == last ? task : key->last;
    task->keeps_place = task->next_in_line != NULL && task->next_in_line->keeps_place;
    task_move(task, TASK_QUEUED);
    if (waits_for_attempt(task)) {
        make_early(task);
    }
    return key->first;
}

static bool is_beyond_stop(const struct task *task) {
    return task->offset >= task->partition->stop_at && !task->is_detached;
}

/* Takes the first task of a key as far as it can go now. */
static void task_advance(struct task *task) {
    INVARIANT(task->key == NULL || task->key->first == task);
    while (task->key != NULL && goes_before(task->next_in_line, task) &&
           task->destination == TO_NOWHERE && task->has_route && !task->skipped) {
        task = give_way(task);
    }
    if (is_due_early(task)) {
        make_early(task);
    }
    if (task->destination == TO_NOWHERE && !task->has_route) {
        if (!task_awaits_inspection(task->state)) {
            task_move(task, TASK_UNINSPECTED);
        }
    } else if (task->destination == TO_NOWHERE && is_beyond_stop(task)) {
        task_move(task, TASK_QUEUED);
    } else if (task->destination == TO_NOWHERE && task->key != NULL &&
               (task->key->held || waits_at_screen(task))) {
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

/* Without a share, it takes the default route's. */
static void adopt(struct partition *partition, struct task *task, struct share *share) {
    struct scheduler *scheduler = partition->scheduler;
    struct route *fallback = scheduler->current_routes[scheduler->route_count - 1];
    task->partition = partition;
    task->read_at_ms = scheduler->now_ms;
    task->share = share != NULL
                      ? share
                      : share_get(&partition->progress.shares, fallback, NULL, task->offset);
    task->route = task->share->flow->route;
    share_count(task->share, 1, 0);
    task_count(task, 1);
}

void scheduler_add(struct partition *partition, struct task *task) {
    INVARIANT(task->offset + 1 == partition->progress.position);
    list_append(&partition->progress.unfinished, &task->by_offset);
    adopt(partition, task, NULL);
    task->is_arriving = true;
    *(partition->first_arrival == NULL ? &partition->first_arrival
                                       : &partition->last_arrival->next_in_line) = task;
    partition->last_arrival = task;
}

static struct task *take_arrival(struct partition *partition) {
    struct task *task = partition->first_arrival;
    partition->first_arrival = task->next_in_line;
    task->next_in_line = NULL;
    return task;
}

/* Only the first task of a key is ever so. */
static bool is_at_rest(enum task_state state) {
    return state == TASK_READY || state == TASK_WAITING || state == TASK_HELD;
}

static struct task **end_of_queue(struct key *key) {
    return key->first == NULL ? &key->first : &key->last->next_in_line;
}

/* Where a replay belongs, but never before the first task. An earlier record that lies behind a
 * later one is a repeat, and need not be waited for. */
static struct task **place_of_replay(struct key *key, const struct task *replay) {
    if (key->first == NULL || replay->record.offset >= key->highest_offset) {
        return end_of_queue(key);
    }
    bool passes_first = goes_before(replay, key->first);
    struct task **link = &key->first->next_in_line;
    while (*link != NULL && !goes_before(replay, *link) &&
           (!passes_first || (*link)->record.replay)) {
        link = &(*link)->next_in_line;
    }
    return link;
}

/* If the replay has passed any, the tasks up to it cannot go to the backlog, which would give them
 * back in the log's order. */
static void keep_places(struct task *replay) {
    const struct key *key = replay->key;
    const struct stubs *stubs = &replay->partition->progress.stubs;
    if (replay->next_in_line != NULL || goes_before(replay, key->first) ||
        (replay->is_arriving && map_find(&stubs->ranks, key->hash) != NULL)) {
        for (struct task *task = key->first; task != replay->next_in_line;
             task = task->next_in_line) {
            task->keeps_place = true;
        }
    }
}

static void join_key(struct task *task) {
    struct partition *partition = task->partition;
    struct key *key = task->order.is_ordered ? keys_get(&partition->keys, task->order.hash) : NULL;
    if (key != NULL) {
        struct task **link = task->record.replay ? place_of_replay(key, task) : end_of_queue(key);
        task->next_in_line = *link;
        *link = task;
        key->last = task->next_in_line == NULL ? task : key->last;
        key->highest_offset = MAX(key->highest_offset, task->record.offset);
        task->key = key;
        task_count_in_key(task, 1);
        if (task->record.replay) {
            keep_places(task);
        }
    }
    task->is_arriving = false;
    if (key == NULL || key->first == task) {
        task_advance(task);
    } else if (task->keeps_place && is_at_rest(key->first->state)) {
        task_advance(key->first);
    }
}

void partition_let_in(struct partition *partition) {
    join_key(take_arrival(partition));
}

void scheduler_readmit(struct partition *partition, struct task *task, struct stub *stub) {
    progress_insert(&partition->progress, task);
    adopt(partition, task, stub->share);
    stubs_remove(&partition->progress.stubs, stub);
    task_forget_route(task);
    task->knows_share = stub->share != NULL;
    join_key(task);
}

void task_set_route(struct task *task, struct route *route, const struct tenant *tenant) {
    int64_t now_ms = task->partition->scheduler->now_ms;
    struct share *share = share_get(&task->partition->progress.shares, route, tenant, task->offset);
    if (task->mark.is_restored) {
        task->mark.is_restored = false;
        task->mark.streak = tenant != NULL ? share->flow->breaker.streak : route->breaker.streak;
    } else if (share != task->share) {
        task->mark = (struct breaker_mark){0}; /* which was another breaker's */
    }
    if (share != task->share) {
        share_count(share, 1, 0);
        share_count(task->share, -1, 0);
    }
    task->failure.was_here &= route == task->route;
    task->share = share;
    task->route = route;
    task->has_route = task->knows_share = true;
    if (task->due_ms > now_ms && task->setbacks == 0 && !task->keeps_due) {
        task->due_ms = now_ms + backoff_bound_ms(&route->settings.backoff, task->attempts,
                                                 task->due_ms - now_ms);
    }
    if (is_due_early(task)) {
        make_early(task);
    }
}

static void mark_early_stubs(struct partition *partition) {
    const struct scheduler *scheduler = partition->scheduler;
    STUBS_EACH (stub, &partition->progress.stubs) {
        const struct route *route =
            stub->route_slot != NO_ROUTE_SLOT ? scheduler->routes[stub->route_slot] : NULL;
        if (stub_due_ms(stub) > scheduler->now_ms && !stub->was_unavailable &&
            early_may_cover(&scheduler->early, stub, route)) {
            stub->may_be_early = true;
        }
    }
}

void scheduler_apply_early_rules(struct scheduler *scheduler) {
    LIST_EACH (link, &scheduler->partitions) {
        TASKS_EACH (task, &partition_by_link(link)->progress) {
            if (!task_is_dispatched(task->state) && is_due_early(task)) {
                make_early(task);
                if (task->state == TASK_WAITING) {
                    task_advance(task);
                }
            }
        }
        mark_early_stubs(partition_by_link(link));
    }
    scheduler->early.has_news = false;
    for (size_t i = 0; i < scheduler->early.count; i++) {
        scheduler->early.items[i].is_news = false;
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
    task->has_route = task->knows_share = false;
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
    progress_remove(&task->partition->progress, task);
    share_count(task->share, -1, 0);
    task_free(task);
}

void partition_drop_arrival(struct partition *partition) {
    task_drop(take_arrival(partition));
}

/* Ends the key's queue before its first task that is leaving. */
static void cut_queue(struct partition *partition, struct key *key) {
    struct task **link = &key->first;
    for (key->last = NULL; !(*link)->is_leaving; link = &(*link)->next_in_line) {
        key->last = *link;
    }
    for (struct task *task = *link; task != NULL; task = task->next_in_line) {
        task_count_in_key(task, -1);
        task->key = NULL;
    }
    *link = NULL;
    keys_tidy(&partition->keys, key);
}

void partition_drop_leaving(struct partition *partition) {
    LIST_EACH (link, &partition->progress.unfinished) {
        struct task *task = task_by_offset(link);
        if (task->is_leaving && task->key != NULL) {
            cut_queue(partition, task->key);
        }
        if (task->is_leaving) {
            task_drop(task);
        }
    }
    shares_settle(&partition->progress.shares);
}

/* Hands the task's key to the next in line. */
static void task_leave_key(struct task *task) {
    struct key *key = task->key;
    if (task->is_arriving) {
        INVARIANT(task == task->partition->first_arrival);
        take_arrival(task->partition)->is_arriving = false;
        task->partition->scheduler->has_freed_arrivals = true;
    }
    if (key == NULL) {
        return;
    }
    INVARIANT(key->first == task);
    task_count_in_key(task, -1);
    task->key = NULL;
    key->first = task->next_in_line;
    if (key->first == NULL) {
        keys_tidy(&task->partition->keys, key);
    } else if (key->first->state != TASK_RUNNING) {
        task_advance(key->first);
    }
}

void task_finish(struct task *task) {
    progress_note_finished(&task->partition->progress, task, !task->is_arriving);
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
    if (task->key == NULL || task->key->first == task) {
        task_forward_after(task, TO_NOWHERE, wait_ms);
    } else {
        task_move(task, task->has_route ? TASK_QUEUED : TASK_UNINSPECTED);
    }
}

void scheduler_screen_again(struct scheduler *scheduler) {
    /* Those that wait on go to the end. */
    const struct list *last = scheduler->screened.previous;
    for (bool is_over = list_is_empty(&scheduler->screened); !is_over;) {
        is_over = scheduler->screened.next == last;
        task_advance(task_by_state(scheduler->screened.next));
    }
}

void key_hold(struct partition *partition, struct key *key) {
    if (!key->held) {
        key->held = true;
        partition->held_keys++;
        load_add(&partition->held_load, 1, key->load);
        if (key->first != NULL && is_at_rest(key->first->state)) {
            task_advance(key->first);
        }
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
    *partition = (struct partition){.scheduler = scheduler, .stop_at = INT64_MAX};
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
    map_free(&partition->parked);
    keys_free(&partition->keys);
    progress_free(&partition->progress);
    list_remove(&partition->link);
    divide_buffer(partition->scheduler);
}

void partition_set_open(struct partition *partition, bool open) {
    partition->open = open;
    partition->scheduler->has_freed_arrivals |= open && partition->first_arrival != NULL;
    shares_set_open(&partition->progress.shares, open);
}

void partition_set_stop(struct partition *partition, int64_t offset) {
    int64_t lower = MIN(offset, partition->stop_at);
    partition->stop_at = offset;
    LIST_EACH (link, &partition->progress.unfinished) {
        struct task *task = task_by_offset(link);
        if (task->offset >= lower && !task->is_arriving &&
            (task->key == NULL || task->key->first == task) &&
            (task->state == TASK_QUEUED || is_at_rest(task->state))) {
            task_advance(task);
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
    return shares_have_ready(&partition->progress.shares);
}

bool partition_is_quiet(const struct partition *partition) {
    return list_is_empty(&partition->running) && list_is_empty(&partition->forwarding) &&
           partition->outbound == 0;
}

void scheduler_tick(struct scheduler *scheduler, int64_t now_ms) {
    scheduler->now_ms = now_ms;
    ROUTES_EACH (route, scheduler) {
        breaker_tick(&route->breaker, now_ms);
        flows_tick(route, now_ms, false);
    }
    while (heap_lowest(&scheduler->timers) <= now_ms) {
        task_advance(CONTAINER_OF(scheduler->timers.nodes[0], struct task, timer));
    }
}

void task_pick(struct task *task) {
    task_move(task, TASK_RUNNING);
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
