/* weir demo: the real runtime, as a child process, against a broker embedded in this one. Progress
 * comes from the child's admin socket; the verdict comes from the broker and the handler's ledger.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "admin/client.h"
#include "admin/report.h"
#include "admin/screen.h"
#include "admin/table.h"
#include "base/clock.h"
#include "cli/cli.h"
#include "cli/demo/demo.h"
#include "config/settings.h"

#define TICK_MS 100
#define PLAIN_LINE_MS 1000
/* About three times the usual length of the demo. What is unfinished by then is reported as
 * missing. */
#define GIVE_UP_MS 36000
#define BAR_WIDTH 30
#define STAY_EVENTS_PER_TICK 15

struct demo {
    struct demo_options options;
    struct demo_broker broker;
    struct demo_instance instance;
    sigset_t stop_signals;
    bool interrupted;
    bool in_place;
    struct screen screen;
    int64_t started_ms, next_line_ms;
    int64_t sent;
    json_t *status; /* the last that the child gave */
    bool joined;    /* both lanes have had their partitions */
    int64_t rebalances_to_join;
};

/* Of both lanes. */
static int64_t total(const struct demo *demo, const char *metric) {
    const json_t *lanes = json_object_get(demo->status, "lanes");
    return report_metric(json_array_get(lanes, LANE_MAIN), metric) +
           report_metric(json_array_get(lanes, LANE_RETRY), metric);
}

static struct phrase shown(const struct demo *demo, const char *metric) {
    return phrase_count(total(demo, metric));
}

static bool has_partitions(const json_t *status, enum lane_id id) {
    const json_t *lane = json_array_get(json_object_get(status, "lanes"), id);
    return json_array_size(json_object_get(lane, "partitions")) > 0;
}

/* The socket is not there at first, and a child that has died is noticed elsewhere. */
static void refresh_progress(struct demo *demo) {
    struct error ignored;
    json_t *status = admin_ask(demo->instance.config, "status", &ignored);
    if (status != NULL) {
        json_decref(demo->status);
        demo->status = status;
    }
    if (!demo->joined) {
        demo->joined = has_partitions(status, LANE_MAIN) && has_partitions(status, LANE_RETRY);
        demo->rebalances_to_join = total(demo, "rebalances_total");
    }
}

static void draw_progress(FILE *out, const struct demo *demo, int64_t elapsed_ms) {
    int64_t done =
        total(demo, "records_handled_total") + total(demo, "records_dead_lettered_total");
    fputs("  ", out);
    if (!demo->options.stay) {
        fputc('[', out);
        for (int64_t i = 1; i <= BAR_WIDTH; i++) {
            fputc(done * BAR_WIDTH >= i * demo->sent ? '#' : '.', out);
        }
        fputs("] ", out);
    }
    fprintf(out, "%s of %s in %s%s\n", phrase_count(done).text, phrase_count(demo->sent).text,
            phrase_duration(elapsed_ms).text, demo->joined ? "" : ", joining the group");
    fprintf(out, "  events   %s handled, %s dead-lettered\n",
            shown(demo, "records_handled_total").text,
            shown(demo, "records_dead_lettered_total").text);
    fprintf(out, "  calls    %s running, %s failed, %s timed out, %s crashed, %s rejected\n",
            shown(demo, "busy_workers").text, shown(demo, "calls_failed_total").text,
            shown(demo, "calls_timed_out_total").text, shown(demo, "calls_crashed_total").text,
            shown(demo, "calls_rejected_total").text);
    fprintf(out, "  orders   %s waiting for a retry, while the others go on\n",
            shown(demo, "parked_keys").text);
    if (!demo->options.stay) {
        fprintf(out, "  flood    %s left in the log, while the other shops go on\n",
                shown(demo, "backlog_records").text);
    }
}

static void print_progress(const struct demo *demo, int64_t elapsed_ms) {
    printf("  %4.1fs  ", (double)elapsed_ms / 1000);
    if (demo->joined) {
        printf("%s handled, %s dead-lettered, %s waiting for a retry, %s left in the log\n",
               shown(demo, "records_handled_total").text,
               shown(demo, "records_dead_lettered_total").text, shown(demo, "parked_keys").text,
               shown(demo, "backlog_records").text);
    } else {
        puts("joining the group");
    }
    fflush(stdout);
}

static void show_progress(struct demo *demo, bool last) {
    int64_t elapsed_ms = clock_now_ms() - demo->started_ms;
    if (demo->in_place) {
        draw_progress(screen_begin(&demo->screen), demo, elapsed_ms);
        screen_show(&demo->screen);
    } else if (last || elapsed_ms >= demo->next_line_ms) {
        print_progress(demo, elapsed_ms);
        demo->next_line_ms = (elapsed_ms / PLAIN_LINE_MS + 1) * PLAIN_LINE_MS;
    }
}

/* The main lane first: until it is done, the retry topic can grow. */
static bool is_all_committed(struct demo_broker *broker) {
    for (enum lane_id lane = LANE_MAIN; lane < LANE_COUNT; lane++) {
        struct demo_offsets offsets;
        struct error ignored; /* the audit reports a lasting error */
        if (demo_broker_offsets(broker, lane, &offsets, &ignored) != 0 ||
            memcmp(offsets.committed, offsets.end, sizeof offsets.end) != 0) {
            return false;
        }
    }
    return true;
}

static int send_events(struct demo *demo, int64_t count, struct error *error) {
    demo->sent += count;
    return demo_orders_send(&demo->broker, demo->sent - count, demo->sent, error);
}

static int await_tick(struct demo *demo, struct error *error) {
    const struct timespec tick = {.tv_nsec = TICK_MS * 1000000L};
    if (sigtimedwait(&demo->stop_signals, NULL, &tick) > 0) {
        demo->interrupted = true;
        return error_set(error, "the demo was interrupted");
    }
    return demo_instance_check(&demo->instance, error);
}

static int run_to_end(struct demo *demo, struct error *error) {
    for (bool last = false; !last;) {
        if (await_tick(demo, error) != 0) {
            return -1;
        }
        last = (demo->joined && is_all_committed(&demo->broker)) ||
               clock_now_ms() - demo->started_ms >= GIVE_UP_MS;
        refresh_progress(demo);
        show_progress(demo, last);
    }
    return 0;
}

static int run_flood(struct demo *demo, struct error *error) {
    for (int step = 0; step < DEMO_FLOOD_STEPS; step++) {
        int64_t count = demo_flood_send(&demo->broker, step, error);
        if (count < 0 || await_tick(demo, error) != 0) {
            return -1;
        }
        demo->sent += count;
        refresh_progress(demo);
        show_progress(demo, false);
    }
    return run_to_end(demo, error);
}

/* With --stay, an interruption is the normal end. */
static int stay(struct demo *demo, struct error *error) {
    while (await_tick(demo, error) == 0) {
        if (demo->joined && send_events(demo, STAY_EVENTS_PER_TICK, error) != 0) {
            return -1;
        }
        refresh_progress(demo);
        show_progress(demo, false);
    }
    if (!demo->interrupted || demo_instance_stop(&demo->instance, error) != 0) {
        return -1;
    }
    puts("\nweir drained and stopped.");
    return 0;
}

static void print_introduction(const struct demo *demo) {
    puts("weir is running against a Kafka broker embedded in this demo.");
    if (demo->options.stay) {
        puts("Orders keep coming until Ctrl-C, and some payments go wrong.\n");
    } else {
        printf("%s orders are each created, paid and shipped, and some payments go wrong.\n"
               "Then one shop imports %s items at once, while three others go on selling.\n\n",
               phrase_count(DEMO_ORDERS).text, phrase_count(DEMO_FLOOD_IMPORTS).text);
    }
    const char *listen = demo->instance.config->admin_listen;
    if (listen != NULL) {
        printf("  In a browser:   http://%s%s/\n", listen[0] == ':' ? "localhost" : "", listen);
    }
    printf("  In a terminal:  %s status -c %s\n\n", program_invocation_name,
           demo->instance.config_path);
    fflush(stdout);
}

static int run_steps(struct demo *demo, struct error *error) {
    if (demo_broker_start(&demo->broker, error) != 0 ||
        demo_instance_start(&demo->instance, demo->broker.address, &demo->options, error) != 0) {
        return -1;
    }
    print_introduction(demo);
    if (demo->options.stay) {
        return stay(demo, error);
    }
    if (send_events(demo, DEMO_EVENTS, error) != 0 || run_to_end(demo, error) != 0 ||
        run_flood(demo, error) != 0 || demo_instance_stop(&demo->instance, error) != 0 ||
        demo_orders_audit(&demo->broker, demo->instance.ledger_path, error) != 0 ||
        demo_flood_audit(demo->instance.ledger_path, error) != 0) {
        return -1;
    }
    printf("\nNothing was lost, and each order's events were handled in order.\n"
           "Handler processes replaced: %s. Rebalances since joining: %s.\n",
           shown(demo, "host_restarts_total").text,
           phrase_count(total(demo, "rebalances_total") - demo->rebalances_to_join).text);
    return 0;
}

/* Before any thread starts. The signals are then taken between ticks, so clean-up always runs. */
static void hold_signals(sigset_t *signals) {
    sigemptyset(signals);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGTERM);
    sigaddset(signals, SIGHUP);
    sigaddset(signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, signals, NULL);
}

static int read_options(const struct invocation *invocation, struct demo_options *options,
                        struct error *error) {
    const struct setting *listen = setting_find("admin", "listen");
    options->stay = cli_option(invocation, "stay") != NULL;
    options->show_log = cli_option(invocation, "log") != NULL;
    options->listen = cli_option(invocation, "listen");
    if (options->listen == NULL) {
        options->listen = options->stay ? listen->fallback : "off";
    }
    char *address = NULL;
    int result = setting_parse(listen, options->listen, (void *)&address, error);
    if (address != NULL && strtol(strrchr(address, ':') + 1, NULL, 10) == 0) {
        result = error_set(error, "name a port other than 0, so that its address can be shown");
    }
    free(address);
    return result;
}

static enum exit_status run_demo(struct invocation *invocation) {
    struct demo demo = {.started_ms = clock_now_ms()};
    struct error error;
    if (read_options(invocation, &demo.options, &error) != 0) {
        return cli_fail(EXIT_USAGE, "--listen: %s", error.text);
    }
    demo.in_place = !demo.options.show_log && screen_is_available();
    demo_instance_forget_overrides();
    hold_signals(&demo.stop_signals);

    enum exit_status status = EXIT_DONE;
    if (run_steps(&demo, &error) != 0) {
        putchar('\n');
        fflush(stdout);
        status = cli_fail(EXIT_FAILED, "%s", error.text);
        if (!demo.interrupted) {
            demo_instance_print_log_end(&demo.instance, stderr);
            if (!demo.joined && strcmp(demo.options.listen, "off") != 0) {
                fputs("If the port is taken, choose another with --listen.\n", stderr);
            }
        }
    }
    json_decref(demo.status);
    demo_instance_remove(&demo.instance);
    demo_broker_stop(&demo.broker);
    return status;
}

const struct command demo_command = {
    .name = "demo",
    .summary = "Watch weir deal with slow, flaky and crashing records, and a flood",
    .details = "Runs for about 15 seconds on an embedded broker. It reads no config file and\n"
               "leaves nothing behind.",
    .options = {{"stay", NULL, "keep orders coming until Ctrl-C, and serve the status page"},
                {"listen", "ADDRESS", "where to serve that page (with --stay: 127.0.0.1:9464)"},
                {"log", NULL, "also show the runtime's log"}},
    .run = run_demo,
};
