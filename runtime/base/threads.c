#include "base/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/list.h"
#include "base/log.h"

struct chore {
    struct list link;
    void (*work)(void *context);
    void *context;
};

struct runner {
    struct runner *next_idle;
    pthread_cond_t called;
    bool is_idle;
};

/* The last to become idle is the next to be called, so that few stacks and heaps are in use. */
static struct {
    pthread_mutex_t lock;
    struct list chores;
    struct runner *idle;
    size_t count;
} runners = {.lock = PTHREAD_MUTEX_INITIALIZER, .chores = {&runners.chores, &runners.chores}};

static void become_idle(struct runner *runner) {
    runner->is_idle = true;
    runner->next_idle = runners.idle;
    runners.idle = runner;
}

static _Noreturn void *run_chores(void *argument) {
    struct runner *runner = argument;
    pthread_mutex_lock(&runners.lock);
    for (;;) {
        if (runner->is_idle) {
            pthread_cond_wait(&runner->called, &runners.lock);
        } else if (list_is_empty(&runners.chores)) {
            become_idle(runner);
        } else {
            struct chore *chore = CONTAINER_OF(runners.chores.next, struct chore, link);
            list_remove(&chore->link);
            pthread_mutex_unlock(&runners.lock);
            chore->work(chore->context);
            free(chore);
            pthread_mutex_lock(&runners.lock);
        }
    }
}

/* The lock is held. Returns 0, or why the system refused. */
static int add_runner(void) {
    struct runner *runner = xmalloc(sizeof *runner);
    *runner = (struct runner){.called = PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run_chores, runner);
    if (failure != 0) {
        free(runner);
        return failure;
    }
    pthread_detach(thread);
    become_idle(runner);
    runners.count++;
    return 0;
}

void threads_reserve(void) {
    pthread_mutex_lock(&runners.lock);
    while (runners.count < THREADS_RESERVED && add_runner() == 0) {
    }
    pthread_mutex_unlock(&runners.lock);
}

void threads_run(void (*work)(void *context), void *context) {
    struct chore *chore = xmalloc(sizeof *chore);
    *chore = (struct chore){.work = work, .context = context};
    pthread_mutex_lock(&runners.lock);
    list_append(&runners.chores, &chore->link);
    int failure = runners.idle == NULL ? add_runner() : 0;
    if (failure == 0) {
        struct runner *runner = runners.idle;
        runners.idle = runner->next_idle;
        runner->is_idle = false;
        pthread_cond_signal(&runner->called);
    } else if (runners.count == 0) {
        log_error(NULL, "cannot start a thread: %s; raise the limit on processes",
                  strerror(failure));
        log_flush();
        _Exit(EXIT_FAILURE);
    }
    pthread_mutex_unlock(&runners.lock);
}

static void *pass_gate(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

size_t threads_room(size_t wanted, size_t stack_size) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_size > 0) {
        pthread_attr_setstacksize(&attributes, stack_size);
    }
    pthread_t *threads = xcalloc(wanted, sizeof *threads);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    size_t started = 0;
    int failure = 0;
    pthread_mutex_lock(&gate);
    while (started < wanted &&
           (failure = pthread_create(&threads[started], &attributes, pass_gate, &gate)) == 0) {
        started++;
    }
    pthread_mutex_unlock(&gate);
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    free(threads);
    pthread_mutex_destroy(&gate);
    pthread_attr_destroy(&attributes);
    /* Any other failure, such as a stack too small for its thread-local data, is not a limit's. */
    return failure == EAGAIN ? started : wanted;
}
