#include "core/scheduler.h"

#include <string.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "core/emits.h"
#include "core/spending.h"

/* How many staged tasks may lie before one that starts beyond the limit on emits. */
#define MOST_STAGED_BEFORE 64

void scheduler_init(struct scheduler *scheduler, const struct scheduler_settings *settings) {
    *scheduler = (struct scheduler){
        .ordering = settings->ordering,
        .buffer.limit = settings->buffer,
        .emitted.limit = {INT64_MAX, settings->buffer.bytes / 2},
    };
    scheduler_retune(scheduler, settings);
    list_init(&scheduler->partitions);
    list_init(&scheduler->turns);
    list_init(&scheduler->outbox);
}

void scheduler_retune(struct scheduler *scheduler, const struct scheduler_settings *settings) {
    scheduler->breaker.failure_limit = settings->breaker;
    scheduler->breaker.workers = settings->workers;
    scheduler->rate_limit = (struct rate_limit){.rate = settings->rate};
}

void scheduler_free(struct scheduler *scheduler) {
    INVARIANT(list_is_empty(&scheduler->partitions));
    timers_free(&scheduler->timers);
}

static void update_turn(struct partition *partition) {
    if (!partition->open || list_is_empty(&partition->ready)) {
        list_remove(&partition->turn);
    } else if (list_is_empty(&partition->turn)) {
        list_append(&partition->scheduler->turns, &partition->turn);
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
    task->state = state;
    scheduler->running += task_is_dispatched(state) - task_is_dispatched(old);
    scheduler->at_gate += (state == TASK_AT_GATE) - (old == TASK_AT_GATE);
    partition->outbound += (state == TASK_OUTBOUND) - (old == TASK_OUTBOUND);

    switch (state) {
    case TASK_QUEUED:
    case TASK_STAGED:
        break;
    case TASK_HELD:
        list_append(&partition->held, &task->by_state);
        break;
    case TASK_READY:
        list_append(&partition->ready, &task->by_state);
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
        update_turn(partition);
    }
}

/* Takes the first task of a key as far as it can go now. */
static void task_advance(struct task *task) {
    INVARIANT(task->key == NULL || task->key->first == task);
    if (task->destination == TO_NOWHERE && task->key != NULL && task->key->held) {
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
    list_append(&partition->progress.unfinished, &task->by_offset);

    uint64_t hash;
    if (key_of(&task->record, partition->scheduler->ordering, &hash)) {
        struct key *key = keys_get(&partition->keys, hash);
        *(key->first == NULL ? &key->first : &key->last->next_of_key) = task;
        key->last = task;
        task->key = key;
    }
    task_count(task, 1);
    if (task->key == NULL || task->key->first == task) {
        task_advance(task);
    }
}

static void task_drop(struct task *task) {
    task_count(task, -1);
    task_move(task, TASK_QUEUED);
    list_remove(&task->by_offset);
    task_free(task);
}

/* Hands the task's key to the next in line. */
static void task_leave_key(struct task *task) {
    struct key *key = task->key;
    if (key == NULL) {
        return;
    }
    INVARIANT(key->first == task);
    task_count_in_key(task, -1);
    task->key = NULL;
    key->first = task->next_of_key;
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
    list_init(&partition->turn);
    list_init(&partition->held);
    list_init(&partition->ready);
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
    keys_free(&partition->keys);
    progress_free(&partition->progress);
    list_remove(&partition->link);
    divide_buffer(partition->scheduler);
}

void partition_set_open(struct partition *partition, bool open) {
    partition->open = open;
    update_turn(partition);
}

bool partition_has_room(const struct partition *partition) {
    size_t give_back_size = partition->scheduler->give_back_size;
    return buffer_has_room(&partition->scheduler->buffer, partition->load) &&
           (give_back_size == 0 ||
            spending_has_room(&partition->progress, partition->load.records, give_back_size));
}

bool partition_is_quiet(const struct partition *partition) {
    return list_is_empty(&partition->running) && list_is_empty(&partition->forwarding) &&
           partition->outbound == 0;
}

void scheduler_tick(struct scheduler *scheduler, int64_t now_ms) {
    scheduler->now_ms = now_ms;
    breaker_tick(&scheduler->breaker, now_ms);
    for (struct task *task;
         (task = timers_first(&scheduler->timers)) != NULL && task->due_ms <= now_ms;) {
        task_advance(task);
    }
}

static int64_t next_call_ms(const struct scheduler *scheduler) {
    if (list_is_empty(&scheduler->turns)) {
        return NEVER;
    }
    int64_t breaker_ms = breaker_next_ms(&scheduler->breaker, scheduler->running);
    int64_t rate_limit_ms = rate_limit_next_ms(&scheduler->rate_limit);
    return MAX(breaker_ms, rate_limit_ms);
}

int64_t scheduler_next_ms(const struct scheduler *scheduler) {
    const struct task *waiting = timers_first(&scheduler->timers);
    int64_t due_ms = waiting != NULL ? waiting->due_ms : NEVER;
    int64_t call_ms = next_call_ms(scheduler);
    /* A call that could start now is waiting for a worker or a write, not for the time. */
    return call_ms > scheduler->now_ms ? MIN(call_ms, due_ms) : due_ms;
}

static int64_t tries_of(const struct task *task) {
    return (int64_t)task->attempts + task->setbacks;
}

/* The best probe is the record with the least against it, so that poison cannot pose as an
 * outage. */
static struct task *least_tried(const struct scheduler *scheduler, struct task *best) {
    LIST_EACH (turn, &scheduler->turns) {
        LIST_EACH (link, &CONTAINER_OF(turn, struct partition, turn)->ready) {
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
 * not wait for that. Returns NULL unless that task is ready. */
static struct task *task_that_staged_emits_await(const struct partition *partition) {
    struct load before = {0};
    LIST_EACH (link, &partition->progress.unfinished) {
        struct task *task = task_by_offset(link);
        if (task->state != TASK_STAGED) {
            task = task->key != NULL ? task->key->first : task; /* which may be a detached one */
            return task->state == TASK_READY ? task : NULL;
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
static struct task *task_within_emit_limit(const struct partition *partition) {
    const struct buffer *emitted = &partition->scheduler->emitted;
    bool has_room = partition->emitted.records > 0 ? buffer_has_room(emitted, partition->emitted)
                                                   : emitted->used.bytes < emitted->limit.bytes ||
                                                         list_is_empty(&partition->running);
    return has_room ? task_by_state(partition->ready.next)
                    : task_that_staged_emits_await(partition);
}

static struct task *next_in_turn(const struct scheduler *scheduler) {
    LIST_EACH (turn, &scheduler->turns) {
        const struct partition *partition = CONTAINER_OF(turn, struct partition, turn);
        struct task *task = scheduler->emitted.used.records == 0
                                ? task_by_state(partition->ready.next)
                                : task_within_emit_limit(partition);
        if (task != NULL) {
            return task;
        }
    }
    return NULL;
}

struct task *scheduler_next_call(struct scheduler *scheduler) {
    struct task *task =
        next_call_ms(scheduler) <= scheduler->now_ms ? next_in_turn(scheduler) : NULL;
    if (task == NULL) {
        return NULL;
    }
    if (scheduler->breaker.state == BREAKER_OPEN) {
        task = least_tried(scheduler, task);
    }
    list_move_to_end(&scheduler->turns, &task->partition->turn);
    breaker_note_start(&scheduler->breaker);
    rate_limit_spend(&scheduler->rate_limit, scheduler->now_ms);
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
