/* Threads that are started once and kept, for work that blocks.
 *
 * weir shares its limit on tasks with its hosts, so a handler can use that limit up. Work then
 * waits for one of the threads that are there. */
#ifndef WEIR_BASE_THREADS_H
#define WEIR_BASE_THREADS_H

#include <stddef.h>

#define THREADS_RESERVED 8

/* Starts the threads that work can count on later, or as many of them as the system allows. */
void threads_reserve(void);

/* Any thread. Returns at once. It ends the process, with the remedy, only if there is no thread at
 * all and the system refuses the first. */
void threads_run(void (*work)(void *context), void *context);

/* How many more threads the system allows, up to `wanted`, found by starting them. A `stack_size`
 * of 0 is the usual one. */
size_t threads_room(size_t wanted, size_t stack_size);

#endif
