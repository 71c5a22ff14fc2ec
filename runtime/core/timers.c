#include "core/timers.h"

#include "base/alloc.h"

static void place(struct timers *timers, uint32_t slot, struct task *task) {
    timers->heap[slot] = task;
    task->timer_slot = slot;
}

/* Moves the hole at `slot` up or down to where the task belongs, and puts it there. */
static void settle(struct timers *timers, uint32_t slot, struct task *task) {
    struct task **heap = timers->heap;
    while (slot > 0 && task->due_ms < heap[(slot - 1) / 2]->due_ms) {
        place(timers, slot, heap[(slot - 1) / 2]);
        slot = (slot - 1) / 2;
    }
    for (uint32_t child; (child = 2 * slot + 1) < timers->count; slot = child) {
        if (child + 1 < timers->count && heap[child + 1]->due_ms < heap[child]->due_ms) {
            child++;
        }
        if (heap[child]->due_ms >= task->due_ms) {
            break;
        }
        place(timers, slot, heap[child]);
    }
    place(timers, slot, task);
}

void timers_add(struct timers *timers, struct task *task) {
    if (timers->count == timers->capacity) {
        timers->capacity = MAX(64, 2 * timers->capacity);
        timers->heap = xreallocarray(timers->heap, timers->capacity, sizeof(struct task *));
    }
    settle(timers, timers->count++, task);
}

void timers_remove(struct timers *timers, struct task *task) {
    struct task *last = timers->heap[--timers->count];
    if (last != task) {
        settle(timers, task->timer_slot, last);
    }
}

struct task *timers_first(const struct timers *timers) {
    return timers->count > 0 ? timers->heap[0] : NULL;
}

void timers_free(struct timers *timers) {
    free(timers->heap);
    *timers = (struct timers){0};
}
