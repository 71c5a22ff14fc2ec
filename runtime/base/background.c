#include "base/background.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "base/threads.h"
#include "base/util.h"

/* A job's thread holds this lock from the end of its work until its last use of the struct. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_has_worked = PTHREAD_COND_INITIALIZER;

static void run(void *argument) {
    struct background *background = argument;
    background->work(background->context);
    pthread_mutex_lock(&lock);
    background->has_worked = true;
    ev_async_send(background->loop, &background->back);
    pthread_cond_broadcast(&one_has_worked);
    pthread_mutex_unlock(&lock);
}

bool background_await(struct background *background, int64_t within_ms) {
    int64_t until_ms = clock_now_ms() + within_ms;
    struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    pthread_mutex_lock(&lock);
    while (background->is_busy && !background->has_worked &&
           pthread_cond_clockwait(&one_has_worked, &lock, CLOCK_MONOTONIC, &until) == 0) {
    }
    if (background->is_busy && background->has_worked) {
        ev_async_stop(background->loop, &background->back);
        background->is_busy = false;
    }
    pthread_mutex_unlock(&lock);
    return !background->is_busy;
}

static void on_back(struct ev_loop *loop, ev_async *watcher, int events) {
    (void)loop, (void)events;
    struct background *background = CONTAINER_OF(watcher, struct background, back);
    if (background_await(background, 0) && background->done != NULL) {
        background->done(background->context);
    }
}

void background_start(struct background *background, struct ev_loop *loop, background_fn *work,
                      background_fn *done, void *context) {
    INVARIANT(!background->is_busy);
    *background = (struct background){
        .is_busy = true, .loop = loop, .work = work, .done = done, .context = context};
    ev_async_init(&background->back, on_back);
    ev_async_start(loop, &background->back);
    threads_run(run, background);
}
