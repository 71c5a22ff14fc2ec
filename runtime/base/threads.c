#include "base/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/list.h"
#include "base/log.h"

struct work_item {
    struct list link;
    void (*work)(void *context);
    void *context;
};

struct runner {
    struct runner *next_idle;
    pthread_cond_t has_work;
    bool is_idle;
};

/* The thread that became idle last gets the next work, so that few stacks and heaps are in use. */
static struct {
    pthread_mutex_t lock;
    struct list queue;
    struct runner *idle;
    size_t count;
} runners = {.lock = PTHREAD_MUTEX_INITIALIZER, .queue = {&runners.queue, &runners.queue}};

static void become_idle(struct runner *runner) {
    runner->is_idle = true;
    runner->next_idle = runners.idle;
    runners.idle = runner;
}

static _Noreturn void *run_queue(void *argument) {
    struct runner *runner = argument;
    pthread_mutex_lock(&runners.lock);
    for (;;) {
        if (runner->is_idle) {
            pthread_cond_wait(&runner->has_work, &runners.lock);
        } else if (list_is_empty(&runners.queue)) {
            become_idle(runner);
        } else {
            struct work_item *item = CONTAINER_OF(runners.queue.next, struct work_item, link);
            list_remove(&item->link);
            pthread_mutex_unlock(&runners.lock);
            item->work(item->context);
            free(item);
            pthread_mutex_lock(&runners.lock);
        }
    }
}

/* The lock is held. Returns 0, or why the system refused. */
static int add_runner(void) {
    struct runner *runner = xmalloc(sizeof *runner);
    *runner = (struct runner){.has_work = PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run_queue, runner);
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
    struct work_item *item = xmalloc(sizeof *item);
    *item = (struct work_item){.work = work, .context = context};
    pthread_mutex_lock(&runners.lock);
    list_append(&runners.queue, &item->link);
    int failure = runners.idle == NULL ? add_runner() : 0;
    if (failure == 0) {
        struct runner *runner = runners.idle;
        runners.idle = runner->next_idle;
        runner->is_idle = false;
        pthread_cond_signal(&runner->has_work);
    } else if (runners.count == 0) {
        log_error(NULL, "cannot start a thread: %s; raise the limit on processes",
                  strerror(failure));
        log_flush();
        _Exit(EXIT_FAILURE);
    }
    pthread_mutex_unlock(&runners.lock);
}

static void *wait_for_mutex(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    return NULL;
}

size_t threads_room(size_t wanted, size_t stack_size) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_size > 0) {
        pthread_attr_setstacksize(&attributes, stack_size);
    }
    pthread_t *threads = xcalloc(wanted, sizeof *threads);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    size_t started = 0;
    int failure = 0;
    pthread_mutex_lock(&mutex);
    while (started < wanted && (failure = pthread_create(&threads[started], &attributes,
                                                         wait_for_mutex, &mutex)) == 0) {
        started++;
    }
    pthread_mutex_unlock(&mutex);
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    free(threads);
    pthread_mutex_destroy(&mutex);
    pthread_attr_destroy(&attributes);
    /* Any other failure, such as a stack too small for its thread-local data, is not a limit's. */
    return failure == EAGAIN ? started : wanted;
}
