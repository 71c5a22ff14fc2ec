#include "cli/try/waiting.h"

#include <stdio.h>

#include "admin/table.h"

#define PATIENCE_MS 2000

static struct error setting_name(const struct config *config, const char *key) {
    bool is_default = strcmp(config->route_name, DEFAULT_ROUTE) == 0;
    struct error name;
    error_set(&name, "[%s%s] %s", is_default ? "main" : "route.",
              is_default ? "" : config->route_name, key);
    return name;
}

static void on_slow(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)loop, (void)events;
    const struct waiting *waiting = CONTAINER_OF(timer, struct waiting, slow);
    const struct config *config = waiting->config;
    bool http = is_http_url(config->handler);
    if (waiting->line == 0) {
        fprintf(stderr, "weir: waiting for %s, for up to %s ([main] open.timeout)\n",
                http ? "the app to take a connection" : "the handler to open",
                phrase_duration(config->open_timeout_ms).text);
        return;
    }
    fprintf(stderr, "weir: line %zu: waiting for %s, for up to %s (%s)\n", waiting->line,
            http ? "the app to answer" : "the handler to return",
            phrase_duration(config->lanes[LANE_MAIN].deadline_ms).text,
            setting_name(config, "deadline").text);
}

static void on_overdue(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)loop, (void)events;
    const struct waiting *waiting = CONTAINER_OF(timer, struct waiting, overdue);
    const struct config *config = waiting->config;
    fprintf(stderr, "weir: line %zu is past its deadline; waiting up to %s more (%s) for %s\n",
            waiting->line, phrase_duration(config->lanes[LANE_MAIN].grace_ms).text,
            setting_name(config, "grace").text,
            is_http_url(config->handler) ? "a late answer, which still counts"
                                         : "the cancelled call to end");
}

void waiting_init(struct waiting *waiting, const struct config *config) {
    waiting->config = config;
    ev_init(&waiting->slow, on_slow);
    ev_init(&waiting->overdue, on_overdue);
}

static void start(ev_timer *timer, int64_t ms) {
    ev_timer_set(timer, (double)ms / 1000, 0);
    ev_timer_start(EV_DEFAULT, timer);
}

void waiting_begin(struct waiting *waiting, size_t line) {
    if (waiting->config == NULL) {
        return;
    }
    waiting->line = line;
    int64_t deadline_ms = waiting->config->lanes[LANE_MAIN].deadline_ms;
    ev_now_update(EV_DEFAULT);
    if (line == 0 || deadline_ms > PATIENCE_MS) {
        start(&waiting->slow, PATIENCE_MS);
    }
    /* A call that heeds its cancellation ends before this is said. */
    if (line > 0) {
        start(&waiting->overdue, deadline_ms + PATIENCE_MS / 4);
    }
}

void waiting_end(struct waiting *waiting) {
    if (waiting->config != NULL) {
        ev_timer_stop(EV_DEFAULT, &waiting->slow);
        ev_timer_stop(EV_DEFAULT, &waiting->overdue);
    }
}
