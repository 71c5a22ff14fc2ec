/* Waiting tasks, as a binary heap by due time. */
#ifndef WEIR_CORE_TIMERS_H
#define WEIR_CORE_TIMERS_H

#include "core/task.h"

struct timers {
    struct task **heap;
    uint32_t count, capacity;
};

void timers_add(struct timers *timers, struct task *task);
void timers_remove(struct timers *timers, struct task *task);
/* The task that is due soonest, or NULL. */
struct task *timers_first(const struct timers *timers);
void timers_free(struct timers *timers);

#endif
