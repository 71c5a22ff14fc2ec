#include "server/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "admin/server.h"
#include "base/clock.h"
#include "base/threads.h"
#include "base/version.h"
#include "ipc/limits.h"
#include "kafka/client.h"
#include "kafka/compat.h"
#include "lane/forward.h"
#include "lane/lane.h"
#include "server/control.h"
#include "server/monitor.h"
#include "server/pruner.h"

/* The process is gone 2 s after the drain's time is up. It stops waiting at the first of these, and
 * at the second a signal ends it, wherever the library may hang. */
#define GIVE_UP_MS 1500
#define WATCHDOG_MS 1850
/* Leaving the group may have to wait for a rebalance, but is not worth the rest of a long drain. */
#define CLOSE_MS 10000
/* Hooks are cancelled this long before the process gives up, so that they can return. */
#define HOOKS_MARGIN_MS 300
#define DRAIN_AFTER_FAILURE_MS 1000
/* No event says that a consumer has closed. */
#define CLOSE_CHECK_MS 5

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

static bool every_lane(const struct instance *instance, bool (*test)(const struct lane *)) {
    for (size_t i = 0; i < instance->lane_count; i++) {
        if (!test(instance->lanes[i])) {
            return false;
        }
    }
    return true;
}

static void each_lane(struct instance *instance, void (*act)(struct lane *)) {
    for (size_t i = 0; i < instance->lane_count; i++) {
        act(instance->lanes[i]);
    }
}

static bool drain_succeeded(const struct lane *lane) {
    return !lane->drain_failed;
}

static bool pool_is_ready(const struct lane *lane) {
    return pool_state(lane->pool) == POOL_READY;
}

static void begin_drain(struct instance *instance, int64_t within_ms) {
    /* A drain under way goes on, unless this one is to end sooner. */
    if (instance->state == INSTANCE_DRAINING &&
        instance->drain_ends_at_ms <= instance->now_ms + within_ms) {
        return;
    }
    log_info(NULL, "draining, for at most %" PRId64 " ms", within_ms);
    instance->state = INSTANCE_DRAINING;
    instance->drain_ends_at_ms = instance->now_ms + within_ms;
    for (size_t i = 0; i < instance->lane_count; i++) {
        lane_drain(instance->lanes[i], within_ms);
    }
}

static void begin_stop(struct instance *instance, int64_t within_ms) {
    if (!instance->stopping) {
        instance->stopping = true;
        instance->give_up_at_ms = instance->now_ms + within_ms + GIVE_UP_MS;
        set_watchdog(within_ms + WATCHDOG_MS);
        begin_drain(instance, within_ms);
    }
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events) {
    (void)loop, (void)events;
    struct instance *instance = watcher->data;
    if (watcher->signum == SIGHUP) {
        instance->reload.signalled = true;
    } else {
        log_info(NULL, "received %s", watcher->signum == SIGTERM ? "SIGTERM" : "SIGINT");
        begin_stop(instance, instance->commons.config->drain_ms);
    }
}

static void poll_producer(struct instance *instance) {
    struct commons *commons = &instance->commons;
    for (rd_kafka_event_t *event; inbox_is_stirred(&instance->reports) &&
                                  (event = inbox_next_event(&instance->reports)) != NULL;) {
        struct error explanation;
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR) {
            forward_note_reports(event);
        } else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR) {
            commons_note_error(commons, commons->producer, NULL, rd_kafka_event_error(event),
                               rd_kafka_event_error_string(event), &explanation);
        }
        rd_kafka_event_destroy(event);
    }
}

static void on_survey(void *context, const struct topics *topics, int64_t asked_at_ms) {
    struct instance *instance = context;
    for (size_t i = 0; i < instance->lane_count; i++) {
        lane_note_topics(instance->lanes[i], topics, asked_at_ms);
    }
}

/* No lane joins before the handler is known to work: a bad release must not disturb the group. */
static void start_up(struct instance *instance) {
    for (size_t i = 0; i < instance->lane_count; i++) {
        struct lane *lane = instance->lanes[i];
        if (pool_state(lane->pool) == POOL_FAILED) {
            commons_fail(&instance->commons, &lane->about, pool_problem(lane->pool));
        }
    }
    if (!every_lane(instance, pool_is_ready)) {
        return;
    }
    instance->state = INSTANCE_RUNNING;
    for (size_t i = 0; i < instance->lane_count && !instance->commons.failed; i++) {
        struct lane *lane = instance->lanes[i];
        if (group_has_left(lane) && survey_found_input(&instance->survey, lane->id)) {
            group_join(lane, instance->survey.share_is_stale[lane->id]);
            instance->survey.share_is_stale[lane->id] = false;
        }
        /* A join cannot be taken back. If this group refuses the assignor, the next lane's would
         * keep a member that uses it for a whole session, and refuse the corrected one. */
        if (group_may_refuse(lane)) {
            break;
        }
    }
}

static void note_exit_status(const struct instance *instance) {
    bool clean = !instance->commons.failed && every_lane(instance, drain_succeeded);
    exit_status = clean ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Hooks get what is left of the drain or, if calls have used that up, a little of the time after.
 */
static void begin_close(struct instance *instance) {
    int64_t hooks_end_ms =
        MIN(MAX(instance->give_up_at_ms - GIVE_UP_MS, instance->now_ms + POOL_CLOSE_MIN_MS),
            instance->give_up_at_ms - HOOKS_MARGIN_MS);
    note_exit_status(instance);
    instance->state = INSTANCE_CLOSING;
    instance->leave_by_ms = instance->now_ms + CLOSE_MS;
    for (size_t i = 0; i < instance->lane_count; i++) {
        shifts_limit_hooks(instance->lanes[i], hooks_end_ms);
        group_close(instance->lanes[i]);
    }
}

static void end_drain(struct instance *instance) {
    if (!every_lane(instance, lane_is_drained)) {
        return;
    }
    if (instance->leaving) {
        each_lane(instance, group_leave);
        if (!every_lane(instance, group_has_left)) {
            return;
        }
    }
    log_info(NULL, "drained");
    instance->state = INSTANCE_DRAINED;
    if (instance->stopping) {
        begin_close(instance);
    }
}

static bool is_at_rest(const struct instance *instance) {
    return instance->state == INSTANCE_CLOSING && every_lane(instance, lane_is_closed);
}

static bool runs_no_hook(const struct lane *lane) {
    return !shifts_hooks_pending(lane);
}

/* A group is left only after the revoked hook, and close hooks run even if it cannot be left. */
static void close_turn(struct instance *instance) {
    if (!every_lane(instance, runs_no_hook)) {
        instance->leave_by_ms = instance->now_ms + CLOSE_MS;
    } else if (instance->now_ms >= instance->leave_by_ms) {
        each_lane(instance, shifts_stop);
        if (every_lane(instance, shifts_are_stopped)) {
            instance->give_up_at_ms = instance->now_ms;
        }
    }
}

/* Moves the instance on as far as its lanes allow. */
static void advance(struct instance *instance) {
    if (instance->state == INSTANCE_STARTING || instance->state == INSTANCE_RUNNING) {
        start_up(instance);
    }
    if (instance->commons.failed) {
        begin_stop(instance, MIN(DRAIN_AFTER_FAILURE_MS, instance->commons.config->drain_ms));
    }
    if (instance->state == INSTANCE_DRAINING) {
        end_drain(instance);
    }
    if (instance->state == INSTANCE_CLOSING) {
        close_turn(instance);
    }
    if (instance->stopping &&
        (is_at_rest(instance) || instance->now_ms >= instance->give_up_at_ms)) {
        ev_break(instance->commons.loop, EVBREAK_ALL);
    }
}

static void set_time(struct instance *instance) {
    instance->now_ms = clock_now_ms();
    for (size_t i = 0; i < instance->lane_count; i++) {
        lane_set_time(instance->lanes[i], instance->now_ms);
    }
}

static void on_woken(struct ev_loop *loop, ev_check *watcher, int events) {
    (void)loop, (void)events;
    set_time(CONTAINER_OF(watcher, struct instance, woken));
}

static void on_alarm(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)watcher, (void)events; /* the turn follows */
}

static void on_turn(struct ev_loop *loop, ev_prepare *watcher, int events) {
    (void)events;
    struct instance *instance = CONTAINER_OF(watcher, struct instance, turn);
    poll_producer(instance);
    int64_t wake_at_ms = instance->now_ms + CLOSE_CHECK_MS;
    if (!instance->stopping) {
        int64_t survey_ms = survey_turn(&instance->survey, instance->now_ms);
        int64_t reload_ms = reload_turn(instance);
        wake_at_ms = MIN(survey_ms, reload_ms);
    }
    for (size_t i = 0; i < instance->lane_count; i++) {
        int64_t lane_ms = lane_turn(instance->lanes[i]);
        wake_at_ms = MIN(wake_at_ms, lane_ms);
    }
    advance(instance);

    ev_timer_stop(loop, &instance->alarm);
    ev_timer_set(&instance->alarm, (double)MAX(0, wake_at_ms - instance->now_ms) / 1000, 0);
    ev_timer_start(loop, &instance->alarm);
}

void instance_drain(struct instance *instance, bool leave) {
    if (instance->state != INSTANCE_CLOSING) {
        instance->leaving |= leave;
        begin_drain(instance, instance->commons.config->drain_ms);
    }
}

void instance_resume(struct instance *instance) {
    log_info(NULL, "resuming");
    instance->state = INSTANCE_STARTING;
    instance->leaving = false;
    each_lane(instance, lane_resume);
}

static int open_admin(struct instance *instance, struct error *error) {
    const struct config *config = instance->commons.config;
    instance->admin = admin_open(instance->commons.loop, config, error);
    if (instance->admin == NULL) {
        if (config->admin_socket != NULL) {
            return -1;
        }
        /* Two instances of a group on one machine have the same default, and both should run. */
        log_warn(NULL, "running without an admin socket: %s", error->text);
        return 0;
    }
    control_register(instance);
    return 0;
}

static void start_watchers(struct instance *instance) {
    struct ev_loop *loop = instance->commons.loop;
    doorbell_start(&instance->commons.doorbell, loop);
    ev_check_init(&instance->woken, on_woken);
    ev_set_priority(&instance->woken, EV_MAXPRI); /* every other callback needs the time */
    ev_check_start(loop, &instance->woken);
    ev_prepare_init(&instance->turn, on_turn);
    ev_prepare_start(loop, &instance->turn);
    ev_init(&instance->alarm, on_alarm);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a log that has reached the limit on file size */
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        ev_signal_init(&instance->signals[i], on_signal, handled_signals[i]);
        instance->signals[i].data = instance;
        ev_signal_start(loop, &instance->signals[i]);
    }
}

static int open_instance(struct instance *instance, const bool chosen[LANE_COUNT],
                         struct error *error) {
    struct commons *commons = &instance->commons;
    if (limits_check_instance(commons->config, chosen, error) != 0) {
        return -1;
    }
    threads_reserve();
    start_watchers(instance);
    reload_init(instance);
    survey_init(&instance->survey, commons, on_survey, instance);
    instance->survey.vetting.retry_lane_only = !chosen[LANE_MAIN];
    if (open_admin(instance, error) != 0) {
        return -1;
    }
    commons->producer = client_open(commons->config, CLIENT_PRODUCER, error);
    if (commons->producer == NULL) {
        return -1;
    }
    inbox_open(&instance->reports, rd_kafka_queue_get_main(commons->producer), &commons->doorbell);
    for (enum lane_id id = 0; id < LANE_COUNT; id++) {
        if (chosen[id]) {
            struct lane *lane = lane_open(commons, id, error);
            if (lane == NULL) {
                return -1;
            }
            instance->lanes[instance->lane_count++] = lane;
        }
    }
    instance->janitor = janitor_start(commons->loop, commons->config);
    auditor_start(&instance->auditor, commons);
    set_time(instance);
    instance->started_at_ms = instance->now_ms;
    instance->watch = watch_open(instance, error);
    return instance->watch != NULL ? 0 : -1;
}

/* A client can be destroyed only when no errand is using it and the broker owes it nothing. */
static bool can_free(const struct instance *instance) {
    return is_at_rest(instance) && !instance->survey.background.is_busy &&
           !instance->reload.background.is_busy && !instance->auditor.background.is_busy &&
           every_lane(instance, lane_is_idle) && rd_kafka_outq_len(instance->commons.producer) == 0;
}

int instance_run(const struct config *config, const bool chosen[LANE_COUNT]) {
    struct instance instance = {
        .commons = {.config = config, .first_config = config, .loop = ev_default_loop(0)}};
    log_start_writer();
    log_info(NULL, "weir %s starting, with librdkafka %s and handler %s", WEIR_RELEASE,
             rd_kafka_version_str(), config->plugin);
    if (compat_warning() != NULL) {
        log_warn(NULL, "%s", compat_warning());
    }

    struct error error;
    if (open_instance(&instance, chosen, &error) != 0) {
        commons_fail(&instance.commons, NULL, error.text);
    } else {
        ev_run(instance.commons.loop, 0);
    }

    if (instance.state == INSTANCE_CLOSING) {
        note_exit_status(&instance);
    } else if (instance.stopping) {
        log_error(NULL, "the drain ran out of time before its final commit was through");
    }
    bool unwatched = watch_close(instance.watch);
    admin_close(instance.admin);
    log_info(NULL, "stopped");
    log_flush();
    if (!unwatched || !janitor_stop(instance.janitor) || !can_free(&instance)) {
        _exit(exit_status); /* the hosts die with this process */
    }

    each_lane(&instance, lane_free);
    reload_free(&instance);
    survey_free(&instance.survey);
    commons_free(&instance.commons);
    inbox_close(&instance.reports);
    rd_kafka_destroy(instance.commons.producer);
    return exit_status;
}
