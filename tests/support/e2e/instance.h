/* Running copies of weir, each with its own config file, admin socket and log. */
#ifndef WEIR_TESTS_E2E_INSTANCE_H
#define WEIR_TESTS_E2E_INSTANCE_H

#include <jansson.h>

#include "base/util.h"
#include "tests/support/e2e/child.h"

/* Sets one "key = value" for the instances started from now on. Unless a test says otherwise they
 * run the scripted plugin on the.topic as the.group, with the quick timings in instance.c. */
void configure(const char *section, const char *format, ...) PRINTF_LIKE(2);
/* A NULL key removes the section. */
void unconfigure(const char *section, const char *key);
/* The absolute path of what tests/plugins/NAME.c is built into. */
const char *test_plugin(const char *name);

struct instance {
    struct child process;
    const char *config_path, *log_path;
    bool killed;
    json_t *status;
};

struct launch {
    const char *lane;               /* NULL for both */
    const char *const *environment; /* WORDS("NAME=VALUE", ...) */
    const char *program;            /* NULL for this build's weir */
};

/* These return at once, without waiting for the group. */
struct instance *start_weir(void);
#define START_WEIR(...) launch_weir((struct launch){__VA_ARGS__})
struct instance *launch_weir(struct launch launch);

/* Gives a running instance the current settings, and waits until it has reloaded them. */
void reconfigure(const struct instance *weir);

void signal_weir(struct instance *weir, int signal);
/* kill -9, and waits until it is gone. */
void kill_weir(struct instance *weir);
/* SIGTERM, and expects exit status 0. */
void stop_weir(struct instance *weir);
bool has_exited(struct instance *weir);
/* Waits for the exit status. */
int exit_status_of(struct instance *weir);

struct printed {
    int exit_status;
    const char *output, *errors;
};

/* Runs another weir command to its end, with the instance's config or, given NULL, the current
 * settings: weir_command(NULL, WORDS("check", "--offline")). */
struct printed weir_command(const struct instance *weir, const char *const *arguments);

/* How many lines of the log contain the text. */
int times_logged(const struct instance *weir, const char *text);
bool has_logged(const struct instance *weir, const char *text);

/* The HTTP port, once it is logged. */
int port_of(struct instance *weir);

/* Each of these asks `weir status --json` afresh. The JSON lasts until that instance is asked
 * again, and is NULL while the instance does not answer or lacks that part. */
json_t *status_of(struct instance *weir);
json_t *lane_status(struct instance *weir, const char *lane);
json_t *partition_status(struct instance *weir, const char *topic, int partition);
/* -1 while the instance does not answer. */
int64_t metric_of(struct instance *weir, const char *lane, const char *name);
int running_partitions(struct instance *weir, const char *lane);
/* Whether the text occurs anywhere in the status. */
bool status_mentions(struct instance *weir, const char *text);

/* An object's member, or -1 or "" if either is missing. */
int64_t number_in(const json_t *object, const char *name);
const char *text_in(const json_t *object, const char *name);

/* For waiting.c. */
void assert_no_weir_crashed(void);
void save_statuses(void);

#endif
