#include "server/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "admin/command_socket.h"
#include "base/clock.h"
#include "base/threads.h"
#include "base/version.h"
#include "kafka/compat.h"
#include "pool/limits.h"
#include "server/pruner.h"
#include "tracing/exporter.h"

/* The process is gone 2 s after the drain's time is up. It stops waiting at the first of these, and
 * at the second a signal ends it, wherever the library may hang. */
#define GIVE_UP_MS 1500
#define WATCHDOG_MS 1850
/* Leaving the group may have to wait for a rebalance, but is not worth the rest of a long drain. */
#define CLOSE_MS 10000
/* Hooks are cancelled this long before the process gives up, so that they can return. */
#define HOOKS_MARGIN_MS 300
/* The last spans get this long, but at most the margin more than the process waits for anything. */
#define LAST_SPANS_MS 2000
#define LAST_SPANS_MARGIN_MS 150
#define DRAIN_AFTER_FAILURE_MS 1000
/* No event says that a consumer has closed. */
#define CLOSE_CHECK_MS 5
#define PROGRESS_PERIOD_MS 5000

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

/* What the watchdog exits with. Until the final commit is through, that is a failure. */
static volatile sig_atomic_t exit_status = EXIT_FAILURE;

static void on_watchdog(int signal_number) {
    (void)signal_number;
    _exit(exit_status);
}

static void set_watchdog(int64_t after_ms) {
    signal(SIGALRM, on_watchdog);
    struct itimerval timer = {.it_value = {after_ms / 1000, after_ms % 1000 * 1000}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static bool every_lane(struct server *server, bool (*test)(struct wired_lane *)) {
    LANES_EACH (wired, server) {
        if (!test(wired)) {
            return false;
        }
    }
    return true;
}

/* Other instances cannot settle until this one has run their retries. */
static bool stays_running(const struct server *server, const struct wired_lane *wired) {
    return wired->id == LANE_RETRY && server->settling && !server->leaving && !server->stopping;
}

static void begin_drain(struct server *server, int64_t within_ms) {
    /* A drain under way goes on, unless this one is to end sooner. */
    bool goes_on =
        server->state == SERVER_DRAINING && server->drain_ends_at_ms <= server->now_ms + within_ms;
    if (!goes_on) {
        log_info(NULL, "draining, for at most %" PRId64 " ms", within_ms);
        server->state = SERVER_DRAINING;
        server->drain_ends_at_ms = server->now_ms + within_ms;
    }
    LANES_EACH (wired, server) {
        if ((!goes_on || lane_drain_state(wired->lane) == DRAIN_NONE) &&
            !stays_running(server, wired)) {
            lane_drain(wired->lane, MAX(0, server->drain_ends_at_ms - server->now_ms));
        }
    }
}

static void begin_stop(struct server *server, int64_t within_ms) {
    if (!server->stopping) {
        server->stopping = true;
        server->leaving &= !server->settling || server->wind_down.is_done;
        server->give_up_at_ms = server->now_ms + within_ms + GIVE_UP_MS;
        set_watchdog(within_ms + WATCHDOG_MS);
        begin_drain(server, within_ms);
    }
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events) {
    (void)loop, (void)events;
    struct server *server = watcher->data;
    if (watcher->signum == SIGHUP) {
        server->reload.signalled = true;
    } else {
        log_info(NULL, "received %s", watcher->signum == SIGTERM ? "SIGTERM" : "SIGINT");
        begin_stop(server, server->config->drain_ms);
    }
}

static void on_topics(void *context, const struct topics *topics, int64_t asked_at_ms) {
    LANES_EACH (wired, (struct server *)context) {
        lane_note_outputs(wired->lane, topics->retry.partitions, topics->retry.id,
                          topics->dlq.partitions);
        const struct topic_info *sources =
            wired->id == LANE_MAIN ? topics->sources : &topics->retry;
        for (size_t i = 0; i < (wired->id == LANE_MAIN ? topics->source_count : 1); i++) {
            lane_note_source(wired->lane, sources[i].name, sources[i].id, asked_at_ms);
        }
    }
}

static void on_orders(void *context, const struct order *orders, size_t count) {
    LANES_EACH (wired, (struct server *)context) {
        lane_take_orders(wired->lane, orders, count);
    }
}

/* A route that waits for its app holds up no other, once one is ready. */
static bool handlers_are_ready(struct server *server, struct wired_lane *wired) {
    size_t ready = 0, waiting = 0, opening = 0;
    for (size_t i = 0; i < wired->pools.current.count; i++) {
        if (wired->pools.current.items[i] == NULL) {
            continue;
        }
        const struct pool *pool = wired->pools.current.items[i]->pool;
        if (pool_state(pool) == POOL_FAILED) {
            health_fail(&server->health, &wired->consumer.client.about,
                        wiring_describe(pool, pool_problem(pool)).text);
        }
        ++*(pool_state(pool) == POOL_READY                                    ? &ready
            : pool_state(pool) == POOL_STARTING && pool_problem(pool) != NULL ? &waiting
                                                                              : &opening);
    }
    return opening == 0 && (ready > 0 || waiting == 0);
}

/* No lane joins before the handler is known to work: a bad release must not disturb the group. */
static void start_up(struct server *server) {
    bool is_ready = true;
    LANES_EACH (wired, server) {
        is_ready = handlers_are_ready(server, wired) && is_ready;
    }
    if (!is_ready) {
        return;
    }
    server->state = SERVER_RUNNING;
    struct topic_watch *watch = &server->topic_watch;
    LANES_EACH (wired, server) {
        if (!server->health.failed && server->order_watch.has_read && lane_has_left(wired->lane) &&
            topic_watch_found_input(watch, wired->id)) {
            lane_join(wired->lane, watch->share_is_stale[wired->id]);
            watch->share_is_stale[wired->id] = false;
        }
        /* A join cannot be taken back. If this group refuses the assignor, the next lane's would
         * keep a member that uses it for a whole session, and refuse the corrected one. */
        if (lane_may_be_refused(wired->lane)) {
            break;
        }
    }
}

enum drain_state server_drain_result(const struct server *server) {
    if (server->state != SERVER_DRAINED && server->state != SERVER_CLOSING) {
        return DRAIN_NONE;
    }
    LANES_EACH (wired, server) {
        if (lane_drain_state(wired->lane) == DRAIN_FAILED) {
            return DRAIN_FAILED;
        }
    }
    return DRAIN_SUCCEEDED;
}

static void note_exit_status(const struct server *server) {
    bool clean = !server->health.failed && server_drain_result(server) == DRAIN_SUCCEEDED;
    const struct wind_down *wind_down = &server->wind_down;
    if (server->range == NULL) {
        exit_status = clean ? EXIT_SUCCESS : EXIT_FAILURE;
    } else if (clean && wind_down->is_done) {
        exit_status = wind_down->letters > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    }
}

/* Hooks get what is left of the drain or, if calls have used that up, a little of the time after.
 */
static void begin_close(struct server *server) {
    int64_t hooks_end_ms =
        MIN(MAX(server->give_up_at_ms - GIVE_UP_MS, server->now_ms + POOL_CLOSE_MIN_MS),
            server->give_up_at_ms - HOOKS_MARGIN_MS);
    note_exit_status(server);
    server->state = SERVER_CLOSING;
    server->leave_by_ms = server->now_ms + CLOSE_MS;
    LANES_EACH (wired, server) {
        generations_limit_hooks(&wired->pools, hooks_end_ms);
        lane_close(wired->lane);
    }
}

static bool has_left(struct wired_lane *wired) {
    return lane_has_left(wired->lane);
}

static void end_drain(struct server *server) {
    LANES_EACH (wired, server) {
        if (lane_drain_state(wired->lane) < DRAIN_SUCCEEDED && !stays_running(server, wired)) {
            return;
        }
    }
    if (server->leaving) {
        LANES_EACH (wired, server) {
            lane_leave(wired->lane);
        }
        if (!every_lane(server, has_left)) {
            return;
        }
    }
    log_info(NULL, "drained");
    server->state = SERVER_DRAINED;
    if (server->stopping) {
        begin_close(server);
    }
}

static bool is_at_rest(struct server *server) {
    return server->state == SERVER_CLOSING && every_lane(server, wiring_is_closed);
}

static bool runs_no_hook(struct wired_lane *wired) {
    return !wired->pools.port.hooks_are_running(&wired->pools.port);
}

static bool pools_are_stopped(struct wired_lane *wired) {
    return generations_are_stopped(&wired->pools);
}

/* A group is left only after the revoked hook, and close hooks run even if it cannot be left. */
static void close_turn(struct server *server) {
    if (!every_lane(server, runs_no_hook)) {
        server->leave_by_ms = server->now_ms + CLOSE_MS;
    } else if (server->now_ms >= server->leave_by_ms) {
        LANES_EACH (wired, server) {
            generations_stop(&wired->pools);
        }
        if (every_lane(server, pools_are_stopped)) {
            server->give_up_at_ms = server->now_ms;
        }
    }
}

static void follow_wind_down(struct server *server) {
    const struct wind_down *wind_down = &server->wind_down;
    if (wind_down->is_done && server->range == NULL) {
        log_info(NULL, "settled");
        begin_drain(server, server->config->drain_ms);
    } else if (wind_down->is_done) {
        wind_down_log_end(wind_down);
        server->leaving = true;
        begin_stop(server, server->config->drain_ms);
    } else if (wind_down->is_on && server->now_ms >= server->progress_at_ms) {
        server->progress_at_ms = server->now_ms + PROGRESS_PERIOD_MS;
        wind_down_log_progress(wind_down);
    }
}

/* Moves the instance on as far as its lanes allow. */
static void advance(struct server *server) {
    if (server->state == SERVER_STARTING || server->state == SERVER_RUNNING) {
        start_up(server);
    }
    if (server->health.failed) {
        begin_stop(server, MIN(DRAIN_AFTER_FAILURE_MS, server->config->drain_ms));
    }
    if (server->state == SERVER_RUNNING) {
        follow_wind_down(server);
    }
    if (server->state == SERVER_DRAINING) {
        end_drain(server);
    }
    if (server->state == SERVER_CLOSING) {
        close_turn(server);
    }
    if (server->stopping && (is_at_rest(server) || server->now_ms >= server->give_up_at_ms)) {
        ev_break(server->cluster.loop, EVBREAK_ALL);
    }
}

static void set_time(struct server *server) {
    server->now_ms = server->cluster.now_ms = clock_now_ms();
    int64_t wall_ms = clock_wall_ms();
    LANES_EACH (wired, server) {
        lane_set_time(wired->lane, server->now_ms, wall_ms);
    }
}

static void on_woken(struct ev_loop *loop, ev_check *watcher, int events) {
    (void)loop, (void)events;
    set_time(CONTAINER_OF(watcher, struct server, woken));
}

static void on_alarm(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)watcher, (void)events; /* the turn follows */
}

static void on_turn(struct ev_loop *loop, ev_prepare *watcher, int events) {
    (void)events;
    struct server *server = CONTAINER_OF(watcher, struct server, turn);
    int64_t wake_at_ms = server->now_ms + CLOSE_CHECK_MS;
    if (!server->stopping) {
        int64_t topics_ms = topic_watch_turn(&server->topic_watch, server->now_ms);
        int64_t reload_ms = reload_turn(server);
        int64_t orders_ms = server->topic_watch.topics != NULL
                                ? order_watch_turn(&server->order_watch, server->now_ms)
                                : NEVER;
        int64_t wind_down_ms = wind_down_turn(&server->wind_down, server->now_ms);
        wake_at_ms = MIN(MIN(topics_ms, reload_ms), MIN(orders_ms, wind_down_ms));
    }
    LANES_EACH (wired, server) {
        int64_t lane_ms = wiring_turn(wired);
        wake_at_ms = MIN(wake_at_ms, lane_ms);
    }
    enum server_state before = server->state;
    advance(server);
    wake_at_ms = server->state != before ? server->now_ms : wake_at_ms;

    ev_timer_stop(loop, &server->alarm);
    ev_timer_set(&server->alarm, (double)MAX(0, wake_at_ms - server->now_ms) / 1000, 0);
    ev_timer_start(loop, &server->alarm);
}

static void end_settling(struct server *server) {
    if (server->settling) {
        server->leaving &= server->wind_down.is_done;
        server->settling = false;
        wind_down_set(&server->wind_down, false);
    }
}

void server_drain(struct server *server, bool leave) {
    if (server->state != SERVER_CLOSING) {
        end_settling(server);
        server->leaving |= leave;
        begin_drain(server, server->config->drain_ms);
    }
}

void server_resume(struct server *server) {
    log_info(NULL, "resuming");
    end_settling(server);
    server->state = SERVER_STARTING;
    server->leaving = false;
    LANES_EACH (wired, server) {
        lane_resume(wired->lane);
    }
}

void server_settle(struct server *server, bool leave) {
    if (server->state > SERVER_RUNNING) {
        server_resume(server);
    }
    log_info(NULL, "settling: no record starts beyond those that have");
    server->settling = true;
    server->leaving |= leave;
    wind_down_set(&server->wind_down, true);
    if (server->lanes[0].id == LANE_MAIN) {
        lane_settle(server->lanes[0].lane);
    }
}

static int open_admin(struct server *server, struct error *error) {
    const struct config *config = server->config;
    server->admin = admin_open(server->cluster.loop, config, error);
    if (server->admin == NULL) {
        if (config->admin_socket != NULL) {
            return -1;
        }
        /* Two instances of a group on one machine have the same default, and both should run. */
        log_warn(NULL, "running without an admin socket: %s", error->text);
        return 0;
    }
    control_register(server);
    return 0;
}

static void start_watchers(struct server *server) {
    struct ev_loop *loop = server->cluster.loop;
    ev_check_init(&server->woken, on_woken);
    ev_set_priority(&server->woken, EV_MAXPRI); /* every other callback needs the time */
    ev_check_start(loop, &server->woken);
    ev_prepare_init(&server->turn, on_turn);
    ev_prepare_start(loop, &server->turn);
    ev_init(&server->alarm, on_alarm);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a log that has reached the limit on file size */
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        ev_signal_init(&server->signals[i], on_signal, handled_signals[i]);
        server->signals[i].data = server;
        ev_signal_start(loop, &server->signals[i]);
    }
}

static int open_server(struct server *server, const bool chosen[LANE_COUNT], struct error *error) {
    struct cluster *cluster = &server->cluster;
    if (limits_check_instance(server->config, chosen, error) != 0) {
        return -1;
    }
    threads_reserve();
    exporter_start(server->config);
    reload_init(server);
    topic_watch_init(&server->topic_watch, cluster, on_topics, server);
    order_watch_init(&server->order_watch, cluster, on_orders, server);
    server->topic_watch.audit.retry_lane_only = !chosen[LANE_MAIN];
    server->topic_watch.audit.config = &server->config;
    if (open_admin(server, error) != 0 || cluster_open(cluster, error) != 0) {
        return -1;
    }
    for (enum lane_id id = 0; id < LANE_COUNT; id++) {
        if (chosen[id] &&
            wiring_open(&server->lanes[server->lane_count], cluster, id, error) != 0) {
            return -1;
        }
        server->lane_count += chosen[id];
    }
    if (server->lane_count == LANE_COUNT) {
        lane_set_peer(server->lanes[LANE_MAIN].lane, server->lanes[LANE_RETRY].lane);
        lane_set_peer(server->lanes[LANE_RETRY].lane, server->lanes[LANE_MAIN].lane);
        server->lanes[LANE_MAIN].pools.peer = &server->lanes[LANE_RETRY].pools;
        server->lanes[LANE_RETRY].pools.peer = &server->lanes[LANE_MAIN].pools;
    }
    server->wind_down =
        (struct wind_down){cluster, .main_lane = chosen[LANE_MAIN] ? server->lanes[0].lane : NULL};
    if (server->range != NULL) {
        lane_set_ends(server->lanes[0].lane, server->range);
        wind_down_set(&server->wind_down, true);
    }
    server->pruner = pruner_start(cluster->loop, server->config);
    store_audit_start(&server->store_audit, cluster);
    set_time(server);
    server->started_at_ms = server->now_ms;
    server->monitor = monitor_open(server, error);
    return server->monitor != NULL ? 0 : -1;
}

/* A client can be destroyed only when no background job is using it and the broker owes it nothing.
 */
static bool can_free(struct server *server) {
    return is_at_rest(server) && !server->topic_watch.background.is_busy &&
           !server->reload.background.is_busy && !server->store_audit.background.is_busy &&
           !server->order_watch.background.is_busy && !server->wind_down.background.is_busy &&
           every_lane(server, wiring_is_idle);
}

static int serve(const struct config *config, const bool chosen[LANE_COUNT],
                 const struct positions *range) {
    struct server server = {config, .range = range,
                            .cluster = {config, ev_default_loop(0), .health = &server.health}};
    start_watchers(&server); /* first: as process 1, it would lose an unhandled SIGTERM */
    log_start_writer();
    log_info(NULL, "weir %s starting, with librdkafka %s and handler %s", WEIR_RELEASE,
             rd_kafka_version_str(), config->plugin);
    if (compat_warning() != NULL) {
        log_warn(NULL, "%s", compat_warning());
    }

    struct error error;
    if (open_server(&server, chosen, &error) != 0) {
        health_fail(&server.health, NULL, error.text);
    } else {
        ev_run(server.cluster.loop, 0);
    }

    if (server.state == SERVER_CLOSING) {
        note_exit_status(&server);
    } else if (server.stopping) {
        log_error(NULL, "the drain ran out of time before its final commit was through");
    }
    bool unmonitored = monitor_close(server.monitor);
    admin_close(server.admin);
    bool exported = exporter_stop(
        MIN(LAST_SPANS_MS, server.give_up_at_ms + LAST_SPANS_MARGIN_MS - clock_now_ms()));
    log_info(NULL, "stopped");
    log_flush();
    if (!unmonitored || !exported || !pruner_stop(server.pruner) || !can_free(&server)) {
        _exit(exit_status); /* the hosts die with this process */
    }

    LANES_EACH (wired, &server) {
        wiring_free(wired);
    }
    reload_free(&server);
    topic_watch_free(&server.topic_watch);
    order_watch_free(&server.order_watch);
    wind_down_free(&server.wind_down);
    health_free(&server.health);
    cluster_close(&server.cluster);
    return exit_status;
}

int server_run(const struct config *config, const bool chosen[LANE_COUNT]) {
    return serve(config, chosen, NULL);
}

int server_reprocess(const struct config *config, const struct positions *ends) {
    exit_status = EXIT_UNFINISHED;
    return serve(config, (bool[]){[LANE_MAIN] = true, [LANE_RETRY] = config->retry.topic != NULL},
                 ends);
}
