#include "tests/support/e2e/instance.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "tests/support/e2e/cluster.h"
#include "tests/support/e2e/messages.h"
#include "tests/support/e2e/scenario.h"
#include "tests/support/e2e/waiting.h"

#define WEIR BUILD_DIR "/weir"

static json_t *settings; /* by section, then by key */
static struct instance instances[128];
static size_t instance_count;

/* The config. */

static void end_instances(void);

static void set_value(const char *section, const char *key, const char *value) {
    if (json_object_get(settings, section) == NULL) {
        json_object_set_new(settings, section, json_object());
    }
    json_object_set_new(json_object_get(settings, section), key, json_string(value));
}

const char *test_plugin(const char *name) {
    char *path = keep(realpath(formatted(BUILD_DIR "/tests/plugins/%s.so", name), NULL));
    ck_assert_msg(path != NULL, "the %s plugin is not built: run `make suites`", name);
    return path;
}

/* The deadline is long so that a loaded machine causes no timeouts. */
static void ensure_defaults(void) {
    if (settings != NULL) {
        return;
    }
    settings = json_object();
    when_done(end_instances);
    set_value("kafka", "group.id", the.group);
    set_value("kafka", "session.timeout.ms", "6000");
    set_value("kafka", "heartbeat.interval.ms", "300");
    set_value("main", "topics", the.topic);
    set_value("main", "handler", test_plugin("scripted"));
    set_value("main", "workers", "8");
    set_value("main", "deadline", "2m");
    set_value("retry", "deadline", "2m");
    set_value("retry", "attempts", "3");
    set_value("retry", "backoff", "100ms");
    set_value("commit", "interval", "100ms");
    set_value("admin", "listen", "off");
    set_value("handler", "folder", the.folder);
}

void configure(const char *section, const char *format, ...) {
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    char *separator = strstr(line, " = ");
    ck_assert_msg(separator != NULL, "not \"key = value\": %s", line);
    *separator = '\0';
    ensure_defaults();
    set_value(section, line, separator + strlen(" = "));
}

void unconfigure(const char *section, const char *key) {
    ensure_defaults();
    if (key == NULL) {
        json_object_del(settings, section);
    } else {
        json_object_del(json_object_get(settings, section), key);
    }
}

static const char *write_config(const char *name) {
    ensure_defaults();
    set_value("kafka", "bootstrap.servers", bootstrap_servers());
    set_value("admin", "socket", formatted("%s.sock", in_folder(name)));
    const char *path = formatted("%s.conf", in_folder(name)), *draft = in_folder("draft");
    FILE *file = fopen(draft, "we");
    ck_assert_ptr_nonnull(file);
    const char *section, *key;
    json_t *values, *value;
    json_object_foreach (settings, section, values) {
        fprintf(file, "[%s]\n", section);
        json_object_foreach (values, key, value) {
            fprintf(file, "%s = %s\n", key, json_string_value(value));
        }
    }
    ck_assert(fclose(file) == 0 && rename(draft, path) == 0);
    return path;
}

/* Starting and stopping. */

struct instance *launch_weir(struct launch launch) {
    ck_assert_uint_lt(instance_count, COUNT_OF(instances));
    flush_produced();
    const char *name = formatted("weir%zu", instance_count + 1);
    struct instance *weir = &instances[instance_count++];
    weir->config_path = write_config(name);
    weir->log_path = formatted("%s.log", in_folder(name));
    const char *program = launch.program != NULL ? launch.program : WEIR;
    weir->process = child_start((struct child_options){
        .arguments = WORDS(program, "run", "-c", weir->config_path,
                           launch.lane != NULL ? "--lane" : NULL, launch.lane),
        .environment = launch.environment,
        .output = weir->log_path,
    });
    return weir;
}

struct instance *start_weir(void) {
    return launch_weir((struct launch){0});
}

void reconfigure(const struct instance *weir) {
    int reloads = times_logged(weir, "reloaded");
    write_config(formatted("weir%td", weir - instances + 1));
    WAIT_FOR_VALUE(times_logged(weir, "reloaded"), reloads + 1);
}

void signal_weir(struct instance *weir, int signal) {
    weir->killed |= signal == SIGKILL;
    child_signal(&weir->process, signal);
}

void kill_weir(struct instance *weir) {
    ck_assert_msg(!has_exited(weir), "weir had already exited: see %s", weir->log_path);
    signal_weir(weir, SIGKILL);
    child_wait(&weir->process);
}

void stop_weir(struct instance *weir) {
    signal_weir(weir, SIGTERM);
    int status = exit_status_of(weir);
    ck_assert_msg(status == 0, "weir exited with %d: see %s", status, weir->log_path);
}

bool has_exited(struct instance *weir) {
    return child_has_ended(&weir->process);
}

int exit_status_of(struct instance *weir) {
    return child_wait(&weir->process);
}

void assert_no_weir_crashed(void) {
    for (struct instance *weir = instances; weir < instances + instance_count; weir++) {
        if (has_exited(weir) && weir->process.exit_status > 128 && !weir->killed) {
            ck_abort_msg("weir died of SIG%s: see %s",
                         sigabbrev_np(weir->process.exit_status - 128), weir->log_path);
        }
    }
}

static void assert_no_sanitizer_report(const char *text, const char *where) {
    ck_assert_msg(strstr(text, "Sanitizer:") == NULL && strstr(text, ": runtime error: ") == NULL,
                  "a sanitizer has a report: see %s", where);
}

static void end_instances(void) {
    assert_no_weir_crashed();
    for (struct instance *weir = instances; weir < instances + instance_count; weir++) {
        child_kill(&weir->process);
        json_decref(weir->status);
        assert_no_sanitizer_report(keep(file_contents(weir->log_path, 0)), weir->log_path);
    }
    json_decref(settings);
}

/* Other commands. */

struct printed weir_command(const struct instance *weir, const char *const *arguments) {
    const char *line[16] = {WEIR};
    size_t count = 1;
    for (; *arguments != NULL; arguments++) {
        ck_assert_uint_lt(count, COUNT_OF(line) - 3);
        line[count++] = *arguments;
    }
    line[count++] = "-c";
    line[count] = weir != NULL ? weir->config_path : write_config("command");
    struct child_options options = {
        .arguments = line,
        .output = in_folder("command.out"),
        .errors = in_folder("command.log"),
    };
    struct child command = child_start(options);
    struct printed printed = {.exit_status = child_wait(&command)};
    printed.output = keep(file_contents(options.output, 0));
    printed.errors = keep(file_contents(options.errors, 0));
    assert_no_sanitizer_report(printed.errors, options.errors);
    return printed;
}

/* The log. */

int times_logged(const struct instance *weir, const char *text) {
    char *log = file_contents(weir->log_path, 0);
    int count = 0;
    for (const char *rest = log; *rest != '\0' && (rest = strstr(rest, text)) != NULL; count++) {
        rest = strchrnul(rest, '\n');
    }
    free(log);
    return count;
}

int port_of(struct instance *weir) {
    static const char announcement[] = "probes are on http://127.0.0.1:";
    WAIT_UNTIL(has_logged(weir, announcement));
    const char *log = keep(file_contents(weir->log_path, 0));
    return (int)strtol(strstr(log, announcement) + strlen(announcement), NULL, 10);
}

bool has_logged(const struct instance *weir, const char *text) {
    return times_logged(weir, text) > 0;
}

/* The status. */

int64_t number_in(const json_t *object, const char *name) {
    const json_t *member = json_object_get(object, name);
    return json_is_integer(member) ? json_integer_value(member) : -1;
}

const char *text_in(const json_t *object, const char *name) {
    const json_t *member = json_object_get(object, name);
    return json_is_string(member) ? json_string_value(member) : "";
}

json_t *status_of(struct instance *weir) {
    struct printed printed = weir_command(weir, WORDS("status", "--json"));
    json_decref(weir->status);
    weir->status = json_loads(printed.output, JSON_ALLOW_NUL, NULL);
    ck_assert_msg(weir->status != NULL || printed.exit_status != 0, "the status is not JSON");
    return weir->status;
}

json_t *lane_status(struct instance *weir, const char *lane) {
    size_t i;
    json_t *lanes = json_object_get(status_of(weir), "lanes"), *candidate;
    json_array_foreach (lanes, i, candidate) {
        if (strcmp(text_in(candidate, "name"), lane) == 0) {
            return candidate;
        }
    }
    return NULL;
}

json_t *partition_status(struct instance *weir, const char *topic, int partition) {
    size_t i, j;
    json_t *lanes = json_object_get(status_of(weir), "lanes"), *lane, *candidate;
    json_array_foreach (lanes, i, lane) {
        json_array_foreach (json_object_get(lane, "partitions"), j, candidate) {
            if (strcmp(text_in(candidate, "topic"), topic) == 0 &&
                number_in(candidate, "partition") == partition) {
                return candidate;
            }
        }
    }
    return NULL;
}

int64_t metric_of(struct instance *weir, const char *lane, const char *name) {
    const json_t *metrics = json_object_get(lane_status(weir, lane), "metrics");
    ck_assert_msg(metrics == NULL || json_object_get(metrics, name) != NULL, "no metric %s", name);
    return number_in(metrics, name);
}

int running_partitions(struct instance *weir, const char *lane) {
    int count = 0;
    size_t i;
    json_t *partitions = json_object_get(lane_status(weir, lane), "partitions"), *partition;
    json_array_foreach (partitions, i, partition) {
        count += strcmp(text_in(partition, "state"), "running") == 0;
    }
    return count;
}

bool status_mentions(struct instance *weir, const char *text) {
    const char *status = keep(json_dumps(status_of(weir), 0));
    return status != NULL && strstr(status, text) != NULL;
}

void save_statuses(void) {
    for (struct instance *weir = instances; weir < instances + instance_count; weir++) {
        if (!has_exited(weir) && status_of(weir) != NULL) {
            json_dump_file(weir->status, formatted("%s.status", weir->log_path), JSON_INDENT(1));
        }
    }
}
