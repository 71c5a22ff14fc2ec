#include "base/errand.h"

#include <stdlib.h>
#include <string.h>

#include "base/invariant.h"
#include "base/log.h"

pthread_t thread_start(void *(*function)(void *), void *argument) {
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, function, argument);
    if (failure != 0) {
        log_error(NULL, "cannot start a thread: %s; raise the limit on processes or lower workers",
                  strerror(failure));
        log_flush();
        _Exit(EXIT_FAILURE);
    }
    return thread;
}

static void *run(void *argument) {
    struct errand *errand = argument;
    errand->work(errand->context);
    ev_async_send(errand->loop, &errand->back);
    return NULL;
}

static void on_back(struct ev_loop *loop, ev_async *watcher, int events) {
    (void)events;
    struct errand *errand = CONTAINER_OF(watcher, struct errand, back);
    pthread_join(errand->thread, NULL); /* it has nothing left to do but return */
    ev_async_stop(loop, watcher);
    errand->is_out = false;
    errand->done(errand->context);
}

void errand_start(struct errand *errand, struct ev_loop *loop, errand_fn *work, errand_fn *done,
                  void *context) {
    INVARIANT(!errand->is_out);
    *errand = (struct errand){
        .is_out = true, .loop = loop, .work = work, .done = done, .context = context};
    ev_async_init(&errand->back, on_back);
    ev_async_start(loop, &errand->back);
    errand->thread = thread_start(run, errand);
}
