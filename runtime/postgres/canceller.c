#include "postgres/canceller.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"

#define REPEAT_MS 100
#define STOP_WAIT_MS 500
#define TICK_MS 2

struct canceller {
    PGcancel *key;
    _Atomic bool is_stopped;
    _Atomic int holders; /* the thread, which a frozen server can keep, and the owner */
};

static void let_go(struct canceller *canceller) {
    if (--canceller->holders == 0) {
        PQfreeCancel(canceller->key);
        free(canceller);
    }
}

static void *keep_cancelling(void *argument) {
    struct canceller *canceller = argument;
    for (int64_t due_ms = 0; !canceller->is_stopped; poll(NULL, 0, TICK_MS)) {
        if (clock_now_ms() >= due_ms) {
            char unused[256];
            PQcancel(canceller->key, unused, sizeof unused);
            due_ms = clock_now_ms() + REPEAT_MS;
        }
    }
    let_go(canceller);
    return NULL;
}

struct canceller *canceller_start(PGcancel *key) {
    struct canceller *canceller = xmalloc(sizeof *canceller);
    *canceller = (struct canceller){.key = key, .holders = 2};
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_cancelling, canceller) != 0) {
        PQfreeCancel(key);
        free(canceller);
        return NULL;
    }
    pthread_detach(thread);
    return canceller;
}

bool canceller_stop(struct canceller *canceller) {
    canceller->is_stopped = true;
    int64_t until_ms = clock_now_ms() + STOP_WAIT_MS;
    while (canceller->holders > 1 && clock_now_ms() < until_ms) {
        poll(NULL, 0, TICK_MS);
    }
    bool is_quiet = canceller->holders == 1;
    let_go(canceller);
    return is_quiet;
}
