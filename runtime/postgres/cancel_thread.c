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
    _Atomic int references; /* the owner and the thread, which a frozen server can keep waiting */
};

static void drop_reference(struct cancel_thread *cancel) {
    if (--cancel->references == 0) {
        PQfreeCancel(cancel->key);
        free(cancel);
    }
}

static void *keep_cancelling(void *argument) {
    struct cancel_thread *cancel = argument;
    for (int64_t due_ms = 0; !cancel->is_stopped; poll(NULL, 0, TICK_MS)) {
        if (clock_now_ms() >= due_ms) {
            char unused[256];
            PQcancel(cancel->key, unused, sizeof unused);
            due_ms = clock_now_ms() + REPEAT_MS;
        }
    }
    drop_reference(cancel);
    return NULL;
}

struct cancel_thread *cancel_thread_start(PGcancel *key) {
    struct cancel_thread *cancel = xmalloc(sizeof *cancel);
    *cancel = (struct cancel_thread){.key = key, .references = 2};
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_cancelling, cancel) != 0) {
        PQfreeCancel(key);
        free(cancel);
        return NULL;
    }
    pthread_detach(thread);
    return cancel;
}

bool cancel_thread_stop(struct cancel_thread *cancel) {
    cancel->is_stopped = true;
    int64_t until_ms = clock_now_ms() + STOP_WAIT_MS;
    while (cancel->references > 1 && clock_now_ms() < until_ms) {
        poll(NULL, 0, TICK_MS);
    }
    bool has_ended = cancel->references == 1;
    drop_reference(cancel);
    return has_ended;
}
