#include "base/errand.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "base/threads.h"
#include "base/util.h"

/* A thread holds it for as long as it still needs an errand whose work is over. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_has_worked = PTHREAD_COND_INITIALIZER;

static void run(void *argument) {
    struct errand *errand = argument;
    errand->work(errand->context);
    pthread_mutex_lock(&lock);
    errand->has_worked = true;
    ev_async_send(errand->loop, &errand->back);
    pthread_cond_broadcast(&one_has_worked);
    pthread_mutex_unlock(&lock);
}

bool errand_await(struct errand *errand, int64_t within_ms) {
    int64_t until_ms = clock_now_ms() + within_ms;
    struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    pthread_mutex_lock(&lock);
    while (errand->is_out && !errand->has_worked &&
           pthread_cond_clockwait(&one_has_worked, &lock, CLOCK_MONOTONIC, &until) == 0) {
    }
    if (errand->is_out && errand->has_worked) {
        ev_async_stop(errand->loop, &errand->back);
        errand->is_out = false;
    }
    pthread_mutex_unlock(&lock);
    return !errand->is_out;
}

static void on_back(struct ev_loop *loop, ev_async *watcher, int events) {
    (void)loop, (void)events;
    struct errand *errand = CONTAINER_OF(watcher, struct errand, back);
    if (errand_await(errand, 0)) {
        errand->done(errand->context);
    }
}

void errand_start(struct errand *errand, struct ev_loop *loop, errand_fn *work, errand_fn *done,
                  void *context) {
    INVARIANT(!errand->is_out);
    *errand = (struct errand){
        .is_out = true, .loop = loop, .work = work, .done = done, .context = context};
    ev_async_init(&errand->back, on_back);
    ev_async_start(loop, &errand->back);
    threads_run(run, errand);
}
