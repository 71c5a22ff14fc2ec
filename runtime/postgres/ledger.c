/* Lends sessions to workers, first come first served. */
#include "postgres/ledger.h"

#include <time.h>

#include "base/alloc.h"
#include "base/list.h"
#include "postgres/session.h"

#define GIVE_UP_POLL_NS 25000000L
#define SECOND_NS 1000000000L

struct ledger {
    char *url, *group;
    struct ledger_session *sessions;
    size_t session_count;

    pthread_mutex_t lock;
    struct list free; /* connected ones first, so that a quiet lane opens few connections */
    struct list waiters;
};

struct waiter {
    struct list link;
    pthread_cond_t served;
    struct ledger_session *session;
};

struct ledger *ledger_open(const struct ledger_options *options) {
    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    struct ledger_options own = *options;
    own.url = ledger->url = options->url != NULL ? xstrdup(options->url) : NULL;
    own.group = ledger->group = options->without_claims ? NULL : xstrdup(options->group);
    pthread_mutex_init(&ledger->lock, NULL);
    list_init(&ledger->free);
    list_init(&ledger->waiters);
    ledger->session_count = (size_t)options->connections;
    ledger->sessions = xcalloc(ledger->session_count, sizeof *ledger->sessions);
    for (size_t i = 0; i < ledger->session_count; i++) {
        session_init(&ledger->sessions[i], ledger, &own);
        list_append(&ledger->free, &ledger->sessions[i].link);
    }
    return ledger;
}

void ledger_close(struct ledger *ledger) {
    for (size_t i = 0; i < ledger->session_count; i++) {
        session_destroy(&ledger->sessions[i]);
    }
    pthread_mutex_destroy(&ledger->lock);
    free(ledger->sessions);
    free(ledger->group);
    free(ledger->url);
    free(ledger);
}

enum postgres_status ledger_probe(struct ledger *ledger, struct error *error) {
    struct ledger_session *session = ledger_acquire(ledger, NULL, NULL);
    enum postgres_status status = ledger_begin(session, NULL, 0, error);
    ledger_release(session);
    return status;
}

static void wait_briefly(struct ledger *ledger, struct waiter *waiter) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + GIVE_UP_POLL_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + GIVE_UP_POLL_NS) % SECOND_NS;
    pthread_cond_clockwait(&waiter->served, &ledger->lock, CLOCK_MONOTONIC, &until);
}

struct ledger_session *ledger_acquire(struct ledger *ledger, ledger_give_up_fn *give_up,
                                      void *context) {
    pthread_mutex_lock(&ledger->lock);
    struct waiter waiter = {.served = PTHREAD_COND_INITIALIZER};
    if (!list_is_empty(&ledger->free)) {
        waiter.session = CONTAINER_OF(ledger->free.next, struct ledger_session, link);
        list_remove(&waiter.session->link);
    } else {
        list_append(&ledger->waiters, &waiter.link);
        while (waiter.session == NULL && (give_up == NULL || !give_up(context))) {
            wait_briefly(ledger, &waiter);
        }
        list_remove(&waiter.link);
    }
    pthread_mutex_unlock(&ledger->lock);
    pthread_cond_destroy(&waiter.served);
    return waiter.session;
}

void ledger_release(struct ledger_session *session) {
    struct ledger *ledger = session->ledger;
    session_tidy(session);
    pthread_mutex_lock(&ledger->lock);
    if (list_is_empty(&ledger->waiters)) {
        struct list *before = session->connection.pg != NULL ? ledger->free.next : &ledger->free;
        list_append(before, &session->link);
    } else {
        struct waiter *first = CONTAINER_OF(ledger->waiters.next, struct waiter, link);
        list_remove(&first->link);
        first->session = session;
        pthread_cond_signal(&first->served);
    }
    pthread_mutex_unlock(&ledger->lock);
}
