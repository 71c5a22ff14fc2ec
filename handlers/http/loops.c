/* libcurl's cost for each request grows with the transfers of its multi handle, so they are split
 * into shards. A request takes the first shard that has room, which keeps the connections as few
 * as the calls. Each shard belongs to one thread's event loop. */
#include <ev.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "http/internal.h"

#define LOOP_COUNT 4
/* The first shard of each loop is small, so that a usual `workers` can use several cores. */
#define FIRST_SHARD_SIZE 32
#define SHARD_SIZE 100
#define SHARD_COUNT 256
#define STACK_SIZE ((size_t)1024 * 1024)
/* A descriptor for each call's cancellation would double those that a host needs. */
#define SWEEP_SECONDS 0.05

struct loop {
    struct loops *all;
    struct ev_loop *events;
    pthread_t thread;
    ev_async wakeup;
    ev_timer sweep;
    pthread_mutex_t lock; /* guards the shards' queues, and the following */
    struct list shards_to_serve;
    bool is_stopping;
};

struct shard {
    struct loop *loop;
    int size;
    _Atomic int load; /* the requests that are queued or running */
    struct list link, queue;
    /* The rest is the loop's own. `multi` is NULL while the shard is unused. */
    CURLM *multi;
    struct list running, spare;
    ev_timer due, idle;
};

struct socket_watcher {
    ev_io io;
    struct shard *shard;
};

struct loops {
    const struct http_settings *settings;
    /* Addresses and TLS sessions. Otherwise each new shard would look the app up for each of its
     * connections, on a thread for each. */
    CURLSH *share;
    pthread_mutex_t share_locks[CURL_LOCK_DATA_LAST];
    size_t started;
    struct loop loops[LOOP_COUNT];
    struct shard shards[SHARD_COUNT];
};

/* A shard's transfers. */

static void end_transfer(struct shard *shard, struct transfer *transfer, CURLcode result) {
    /* This closes the connection of an unfinished transfer, which is all that the app is told. */
    curl_multi_remove_handle(shard->multi, transfer->easy);
    list_move_to_end(&shard->spare, &transfer->link);
    shard->load--;
    request_finish(transfer->request, transfer_end(transfer, result));
    transfer_drop_reply(transfer);
    if (list_is_empty(&shard->running)) {
        ev_timer_again(shard->loop->events, &shard->idle);
    }
}

static void run_transfer(struct shard *shard, struct transfer *transfer) {
    if (curl_multi_add_handle(shard->multi, transfer->easy) != CURLM_OK) {
        end_transfer(shard, transfer, CURLE_FAILED_INIT);
    }
}

static void advance(struct shard *shard, curl_socket_t socket, int events) {
    int count;
    curl_multi_socket_action(shard->multi, socket, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(shard->multi, &count)) != NULL;) {
        void *transfer = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
        if (transfer_goes_again(transfer, message->data.result)) {
            curl_multi_remove_handle(shard->multi, message->easy_handle);
            run_transfer(shard, transfer);
        } else {
            end_transfer(shard, transfer, message->data.result);
        }
    }
}

static void on_socket_ready(struct ev_loop *events, ev_io *io, int ready) {
    (void)events;
    advance(CONTAINER_OF(io, struct socket_watcher, io)->shard, io->fd,
            (ready & EV_READ ? CURL_CSELECT_IN : 0) | (ready & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_due(struct ev_loop *events, ev_timer *timer, int ready) {
    (void)events, (void)ready;
    advance(CONTAINER_OF(timer, struct shard, due), CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int wanted, void *context, void *known) {
    (void)easy;
    struct shard *shard = context;
    struct socket_watcher *watcher = known;
    if (watcher != NULL) {
        ev_io_stop(shard->loop->events, &watcher->io);
    }
    if (wanted == CURL_POLL_REMOVE) {
        free(watcher);
        return 0;
    }
    if (watcher == NULL) {
        watcher = xcalloc(1, sizeof *watcher);
        watcher->shard = shard;
        curl_multi_assign(shard->multi, socket, watcher);
    }
    ev_io_init(&watcher->io, on_socket_ready, socket,
               (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0));
    ev_io_start(shard->loop->events, &watcher->io);
    return 0;
}

static int set_timer(CURLM *multi, long timeout_ms, void *context) {
    (void)multi;
    struct shard *shard = context;
    ev_timer_stop(shard->loop->events, &shard->due);
    if (timeout_ms >= 0) {
        ev_timer_set(&shard->due, (double)timeout_ms / 1000, 0);
        ev_timer_start(shard->loop->events, &shard->due);
    }
    return 0;
}

static bool open_shard(struct shard *shard) {
    if (shard->multi == NULL && (shard->multi = curl_multi_init()) != NULL) {
        curl_multi_setopt(shard->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
        curl_multi_setopt(shard->multi, CURLMOPT_SOCKETDATA, shard);
        curl_multi_setopt(shard->multi, CURLMOPT_TIMERFUNCTION, set_timer);
        curl_multi_setopt(shard->multi, CURLMOPT_TIMERDATA, shard);
        curl_multi_setopt(shard->multi, CURLMOPT_MAXCONNECTS, (long)shard->size);
    }
    return shard->multi != NULL;
}

/* libcurl looks at a kept connection only when it has a request to send. */
static void close_shard(struct shard *shard) {
    LIST_EACH (link, &shard->spare) {
        transfer_free(CONTAINER_OF(link, struct transfer, link));
    }
    list_init(&shard->spare);
    curl_multi_cleanup(shard->multi);
    shard->multi = NULL;
    ev_timer_stop(shard->loop->events, &shard->due);
    ev_timer_stop(shard->loop->events, &shard->idle);
}

static void on_idle(struct ev_loop *events, ev_timer *timer, int ready) {
    (void)events, (void)ready;
    close_shard(CONTAINER_OF(timer, struct shard, idle));
}

static struct transfer *spare_transfer(struct shard *shard) {
    if (list_is_empty(&shard->spare)) {
        return transfer_new(shard->loop->all->settings, shard->loop->all->share);
    }
    return CONTAINER_OF(shard->spare.previous, struct transfer, link);
}

static void start_transfer(struct shard *shard, struct http_request *request) {
    struct transfer *transfer = open_shard(shard) ? spare_transfer(shard) : NULL;
    if (transfer == NULL) {
        shard->load--;
        request_finish(request, NULL);
        return;
    }
    ev_timer_stop(shard->loop->events, &shard->idle);
    list_move_to_end(&shard->running, &transfer->link);
    transfer_prepare(transfer, request);
    run_transfer(shard, transfer);
}

/* A loop. */

static void on_sweep(struct ev_loop *events, ev_timer *timer, int ready) {
    (void)ready;
    struct loop *loop = CONTAINER_OF(timer, struct loop, sweep);
    bool is_busy = false;
    for (size_t i = (size_t)(loop - loop->all->loops); i < SHARD_COUNT; i += LOOP_COUNT) {
        struct shard *shard = &loop->all->shards[i];
        LIST_EACH (link, &shard->running) {
            struct transfer *transfer = CONTAINER_OF(link, struct transfer, link);
            is_busy = true;
            if (weir_cancelled(transfer->request->call)) {
                end_transfer(shard, transfer, CURLE_OPERATION_TIMEDOUT);
            }
        }
    }
    if (!is_busy) {
        ev_timer_stop(events, timer);
    }
}

/* Moves the requests of one shard to `taken`. NULL if no shard has any. */
static struct shard *take_requests(struct loop *loop, struct list *taken) {
    struct shard *shard = NULL;
    list_init(taken);
    pthread_mutex_lock(&loop->lock);
    if (!list_is_empty(&loop->shards_to_serve)) {
        shard = CONTAINER_OF(loop->shards_to_serve.next, struct shard, link);
        list_remove(&shard->link);
        list_append(&shard->queue, taken);
        list_remove(&shard->queue);
    } else if (loop->is_stopping) {
        ev_break(loop->events, EVBREAK_ALL);
    }
    pthread_mutex_unlock(&loop->lock);
    return shard;
}

static void on_wakeup(struct ev_loop *events, ev_async *wakeup, int ready) {
    (void)ready;
    struct loop *loop = CONTAINER_OF(wakeup, struct loop, wakeup);
    struct list taken;
    for (struct shard *shard; (shard = take_requests(loop, &taken)) != NULL;) {
        LIST_EACH (link, &taken) {
            start_transfer(shard, CONTAINER_OF(link, struct http_request, link));
        }
    }
    if (!ev_is_active(&loop->sweep)) {
        ev_timer_again(events, &loop->sweep);
    }
}

static void *run_loop(void *loop) {
    pthread_setname_np(pthread_self(), "weir-http");
    ev_run(((struct loop *)loop)->events, 0);
    return NULL;
}

static bool start_loop(struct loops *all, struct loop *loop) {
    *loop = (struct loop){
        .all = all,
        .events = ev_loop_new(EVFLAG_NOENV | EVFLAG_NOSIGMASK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (loop->events == NULL) {
        return false;
    }
    list_init(&loop->shards_to_serve);
    ev_async_init(&loop->wakeup, on_wakeup);
    ev_async_start(loop->events, &loop->wakeup);
    ev_timer_init(&loop->sweep, on_sweep, 0, SWEEP_SECONDS);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(&loop->thread, &attributes, run_loop, loop) == 0;
    pthread_attr_destroy(&attributes);
    if (!started) {
        ev_loop_destroy(loop->events);
    }
    return started;
}

/* All of them. */

static void lock_share(CURL *easy, curl_lock_data data, curl_lock_access access, void *all) {
    (void)easy, (void)access;
    pthread_mutex_lock(&((struct loops *)all)->share_locks[data]);
}

static void unlock_share(CURL *easy, curl_lock_data data, void *all) {
    (void)easy;
    pthread_mutex_unlock(&((struct loops *)all)->share_locks[data]);
}

static void open_share(struct loops *all) {
    for (size_t i = 0; i < COUNT_OF(all->share_locks); i++) {
        pthread_mutex_init(&all->share_locks[i], NULL);
    }
    all->share = curl_share_init();
    curl_share_setopt(all->share, CURLSHOPT_LOCKFUNC, lock_share);
    curl_share_setopt(all->share, CURLSHOPT_UNLOCKFUNC, unlock_share);
    curl_share_setopt(all->share, CURLSHOPT_USERDATA, all);
    curl_share_setopt(all->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
    curl_share_setopt(all->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
}

static void init_shard(struct loops *all, size_t index) {
    struct shard *shard = &all->shards[index];
    shard->loop = &all->loops[index % LOOP_COUNT];
    shard->size = index < LOOP_COUNT ? FIRST_SHARD_SIZE : SHARD_SIZE;
    list_init(&shard->link);
    list_init(&shard->queue);
    list_init(&shard->running);
    list_init(&shard->spare);
    ev_timer_init(&shard->due, on_due, 0, 0);
    ev_timer_init(&shard->idle, on_idle, 0, (double)all->settings->lifetime_ms / 1000);
}

struct loops *loops_start(const struct http_settings *settings) {
    struct loops *all = xcalloc(1, sizeof *all);
    all->settings = settings;
    open_share(all);
    for (size_t i = 0; i < SHARD_COUNT; i++) {
        init_shard(all, i);
    }
    for (; all->started < LOOP_COUNT; all->started++) {
        if (!start_loop(all, &all->loops[all->started])) {
            loops_stop(all);
            return NULL;
        }
    }
    return all;
}

void loops_stop(struct loops *all) {
    for (size_t i = 0; i < all->started; i++) {
        struct loop *loop = &all->loops[i];
        pthread_mutex_lock(&loop->lock);
        loop->is_stopping = true;
        pthread_mutex_unlock(&loop->lock);
        ev_async_send(loop->events, &loop->wakeup);
        pthread_join(loop->thread, NULL);
        for (size_t shard = i; shard < SHARD_COUNT; shard += LOOP_COUNT) {
            close_shard(&all->shards[shard]);
        }
        ev_loop_destroy(loop->events);
    }
    curl_share_cleanup(all->share);
    free(all);
}

/* Two threads may both take a shard's last place, which does no harm. */
void loops_submit(struct loops *all, struct http_request *request) {
    struct shard *shard = all->shards;
    while (shard->load >= shard->size && shard < all->shards + SHARD_COUNT - 1) {
        shard++;
    }
    shard->load++;
    struct loop *loop = shard->loop;
    pthread_mutex_lock(&loop->lock);
    list_append(&shard->queue, &request->link);
    list_move_to_end(&loop->shards_to_serve, &shard->link);
    pthread_mutex_unlock(&loop->lock);
    ev_async_send(loop->events, &loop->wakeup);
}
