#include "server/monitor.h"

#include <string.h>

#include "admin/describe.h"
#include "admin/history.h"
#include "admin/web.h"
#include "base/alloc.h"
#include "config/entries.h"
#include "server/lag_probe.h"
#include "server/server.h"
#include "server/status.h"

struct watch {
    const struct instance *instance;
    struct history history;
    struct lookout lookout;
    struct web *web; /* NULL without a port */
    ev_timer sample;
    ev_async wanted;
    ev_prepare turned;
};

/* The snapshot lasts until the next look. */
static struct snapshot *look(struct watch *watch) {
    struct snapshot *snapshot = status_take(watch->instance);
    lookout_tell(&watch->lookout, snapshot);
    history_add(&watch->history, snapshot);
    if (watch->web != NULL) {
        web_publish(watch->web, snapshot);
    }
    return snapshot;
}

static json_t *run_status(void *context, const json_t *request, struct error *error) {
    (void)request, (void)error;
    return describe_status(look(context), true);
}

static void on_sample(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)events;
    struct watch *watch = CONTAINER_OF(watcher, struct watch, sample);
    const struct snapshot *snapshot = look(watch);
    if (!watch->instance->stopping) {
        lookout_ask(&watch->lookout, &watch->instance->commons, snapshot);
    }
}

static void want_snapshot(void *context) {
    struct watch *watch = context;
    ev_async_send(watch->instance->commons.loop, &watch->wanted);
}

static void on_wanted(struct ev_loop *loop, ev_async *watcher, int events) {
    (void)loop, (void)events;
    look(CONTAINER_OF(watcher, struct watch, wanted));
}

static enum drain_result drain_result_of(const struct instance *instance) {
    if (instance->state != INSTANCE_DRAINED && instance->state != INSTANCE_CLOSING) {
        return DRAIN_NOT_OVER;
    }
    for (size_t i = 0; i < instance->lane_count; i++) {
        if (instance->lanes[i]->drain_failed) {
            return DRAIN_FAILED;
        }
    }
    return DRAIN_SUCCEEDED;
}

static void on_turned(struct ev_loop *loop, ev_prepare *watcher, int events) {
    (void)loop, (void)events;
    struct watch *watch = CONTAINER_OF(watcher, struct watch, turned);
    const struct instance *instance = watch->instance;
    web_note_vitals(watch->web, (struct vitals){
                                    .turned_at_ms = instance->now_ms,
                                    .failed = instance->commons.failed,
                                    .ready = instance->state == INSTANCE_RUNNING,
                                    .drain = drain_result_of(instance),
                                });
}

static int open_web(struct watch *watch, struct error *error) {
    const struct commons *commons = &watch->instance->commons;
    const char *address = commons->config->admin_listen;
    struct error cause;
    watch->web = web_open(address, watch->history.latest, want_snapshot, watch, &cause);
    if (watch->web != NULL) {
        log_info(NULL, "the status page, metrics and probes are on http://%.*s:%d/",
                 (int)(strrchr(address, ':') - address), address, web_port(watch->web));
        ev_prepare_start(commons->loop, &watch->turned);
        return 0;
    }
    error_set(error, "%s; set [admin] listen to a free address of this machine, or to off",
              cause.text);
    const struct entry *given = entries_find(commons->config->entries, "admin", "listen");
    if (given != NULL && !given->is_default) {
        return -1;
    }
    /* Every instance on a machine has the same default, and all of them should run. */
    log_warn(NULL, "running without metrics and probes: %s", error->text);
    return 0;
}

struct watch *watch_open(const struct instance *instance, struct error *error) {
    struct ev_loop *loop = instance->commons.loop;
    struct watch *watch = xcalloc(1, sizeof *watch);
    watch->instance = instance;
    lookout_init(&watch->lookout);
    ev_timer_init(&watch->sample, on_sample, SAMPLE_PERIOD_MS / 1000.0, SAMPLE_PERIOD_MS / 1000.0);
    ev_timer_start(loop, &watch->sample);
    ev_async_init(&watch->wanted, on_wanted);
    ev_async_start(loop, &watch->wanted);
    ev_prepare_init(&watch->turned, on_turned);
    ev_set_priority(&watch->turned, EV_MINPRI); /* after the instance's own turn */
    look(watch);

    if (instance->commons.config->admin_listen != NULL && open_web(watch, error) != 0) {
        watch_close(watch);
        return NULL;
    }
    if (instance->admin != NULL) {
        admin_register(instance->admin, "status", run_status, watch);
    }
    return watch;
}

bool watch_close(struct watch *watch) {
    if (watch == NULL) {
        return true;
    }
    struct ev_loop *loop = watch->instance->commons.loop;
    web_close(watch->web);
    ev_timer_stop(loop, &watch->sample);
    ev_async_stop(loop, &watch->wanted);
    ev_prepare_stop(loop, &watch->turned);
    history_clear(&watch->history);
    if (!lookout_close(&watch->lookout)) {
        return false;
    }
    free(watch);
    return true;
}
