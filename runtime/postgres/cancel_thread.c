#include "postgres/cancel_thread.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"

#define REPEAT_MS 100
#define STOP_WAIT_MS 500
#define TICK_MS 2

struct cancel_thread {
    PGcancel *key;
    _Atomic bool is_stopped;
    _Atomic int holders; /* the thread, which a frozen server can keep, and the owner */
};

static void let_go(struct cancel_thread *cancel_thread) {
    if (--cancel_thread->holders == 0) {
        PQfreeCancel(cancel_thread->key);
        free(cancel_thread);
    }
}

static void *keep_cancelling(void *argument) {
    struct cancel_thread *cancel_thread = argument;
    for (int64_t due_ms = 0; !cancel_thread->is_stopped; poll(NULL, 0, TICK_MS)) {
        if (clock_now_ms() >= due_ms) {
            char unused[256];
            PQcancel(cancel_thread->key, unused, sizeof unused);
            due_ms = clock_now_ms() + REPEAT_MS;
        }
    }
    let_go(cancel_thread);
    return NULL;
}

struct cancel_thread *cancel_thread_start(PGcancel *key) {
    struct cancel_thread *cancel_thread = xmalloc(sizeof *cancel_thread);
    *cancel_thread = (struct cancel_thread){.key = key, .holders = 2};
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_cancelling, cancel_thread) != 0) {
        PQfreeCancel(key);
        free(cancel_thread);
        return NULL;
    }
    pthread_detach(thread);
    return cancel_thread;
}

bool cancel_thread_stop(struct cancel_thread *cancel_thread) {
    cancel_thread->is_stopped = true;
    int64_t until_ms = clock_now_ms() + STOP_WAIT_MS;
    while (cancel_thread->holders > 1 && clock_now_ms() < until_ms) {
        poll(NULL, 0, TICK_MS);
    }
    bool is_quiet = cancel_thread->holders == 1;
    let_go(cancel_thread);
    return is_quiet;
}
