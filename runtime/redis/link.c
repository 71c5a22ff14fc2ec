#include "redis/link.h"

#include "base/alloc.h"
#include "base/background.h"
#include "base/clock.h"
#include "config/units.h"

enum {
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 1000,
};

struct link {
    struct ev_loop *loop;
    struct endpoint *endpoint;
    const struct link_events *events; /* NULL once closed */
    void *context;

    struct background dial;
    struct wire *dialled; /* these two are the errand's */
    struct error dial_error;
    ev_timer redial;
    int64_t pause_ms;

    struct wire *wire;
    int64_t up_since_ms;
    ev_io readable, writable;
    size_t unanswered;
    ev_timer silence;
};

static void link_free(struct link *link) {
    wire_close(link->dialled);
    endpoint_free(link->endpoint);
    free(link);
}

static void hang_up(struct link *link) {
    ev_io_stop(link->loop, &link->readable);
    ev_io_stop(link->loop, &link->writable);
    ev_timer_stop(link->loop, &link->silence);
    wire_close(link->wire);
    link->wire = NULL;
    link->unanswered = 0;
}

static void go_down(struct link *link, const char *why) {
    if (link->wire != NULL && clock_now_ms() - link->up_since_ms >= LONGEST_PAUSE_MS) {
        link->pause_ms = 0;
    }
    hang_up(link);
    ev_timer_set(&link->redial, (double)link->pause_ms / 1000, 0);
    ev_timer_start(link->loop, &link->redial);
    link->pause_ms = MIN(MAX(2 * link->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    link->events->down(link->context, why);
}

static void restart_silence(struct link *link) {
    if (link->unanswered == 0) {
        ev_timer_stop(link->loop, &link->silence);
    } else {
        ev_timer_again(link->loop, &link->silence);
    }
}

/* False if the link went down or there was a reply: anything but silence. */
static bool receive(struct link *link) {
    for (bool is_silent = true;; is_silent = false) {
        redisReply *reply = NULL;
        struct error error;
        if (wire_receive(link->wire, &reply, &error) != 0) {
            go_down(link, link->unanswered > 0 ? error.text : NULL);
            return false;
        }
        if (reply == NULL) {
            return is_silent;
        }
        bool goes_on = link->unanswered-- > 0 && link->events->replied(link->context, reply);
        freeReplyObject(reply);
        if (!goes_on) {
            go_down(link, NULL);
            return false;
        }
        restart_silence(link);
    }
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)loop;
    (void)events;
    receive(CONTAINER_OF(watcher, struct link, readable));
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)events;
    struct link *link = CONTAINER_OF(watcher, struct link, writable);
    struct error error;
    if (wire_flush(link->wire, &error) != 0) {
        go_down(link, error.text);
    } else if (wire_has_output(link->wire)) {
        ev_io_start(loop, watcher);
    } else {
        ev_io_stop(loop, watcher);
    }
}

static void on_silence(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop;
    (void)events;
    struct link *link = CONTAINER_OF(watcher, struct link, silence);
    if (receive(link)) { /* it may be this process that was stalled */
        struct error error;
        error_set(&error, "no reply within [redis] timeout (%s)",
                  amount_format(MEASURE_TIME, link->endpoint->timeout_ms).text);
        go_down(link, error.text);
    }
}

static void dial(void *context) {
    struct link *link = context;
    link->dialled = wire_open(link->endpoint, &link->dial_error);
}

static void on_dialled(void *context) {
    struct link *link = context;
    if (link->events == NULL) {
        link_free(link);
        return;
    }
    if (link->dialled == NULL) {
        go_down(link, link->dial_error.text);
        return;
    }
    link->wire = link->dialled;
    link->dialled = NULL;
    link->up_since_ms = clock_now_ms();
    ev_io_set(&link->readable, wire_socket(link->wire), EV_READ);
    ev_io_set(&link->writable, wire_socket(link->wire), EV_WRITE);
    ev_io_start(link->loop, &link->readable);
    link->events->up(link->context);
}

static void on_redial(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    struct link *link = CONTAINER_OF(watcher, struct link, redial);
    background_start(&link->dial, loop, dial, on_dialled, link);
}

struct link *link_open(struct ev_loop *loop, struct endpoint *endpoint,
                       const struct link_events *events, void *context) {
    struct link *link = xcalloc(1, sizeof *link);
    *link = (struct link){.loop = loop, .endpoint = endpoint, .events = events, .context = context};
    ev_init(&link->readable, on_readable);
    ev_init(&link->writable, on_writable);
    ev_set_priority(&link->writable, EV_MINPRI); /* after whatever else this turn has to send */
    ev_timer_init(&link->silence, on_silence, 0, (double)endpoint->timeout_ms / 1000);
    ev_init(&link->redial, on_redial);
    background_start(&link->dial, loop, dial, on_dialled, link);
    return link;
}

void link_close(struct link *link) {
    hang_up(link);
    ev_timer_stop(link->loop, &link->redial);
    link->events = NULL;
    if (!link->dial.is_busy) {
        link_free(link);
    }
}

bool link_is_up(const struct link *link) {
    return link->wire != NULL;
}

void link_send(struct link *link, const char *const *command) {
    wire_queue(link->wire, command);
    if (link->unanswered++ == 0) {
        ev_now_update(link->loop);
        restart_silence(link);
    }
    ev_feed_event(link->loop, &link->writable, EV_WRITE);
}
