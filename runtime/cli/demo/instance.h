/* The demo's `weir run`: a child process, with its config, log and socket in a temporary folder. */
#ifndef WEIR_CLI_DEMO_INSTANCE_H
#define WEIR_CLI_DEMO_INSTANCE_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"
#include "config/config.h"

struct demo_options {
    bool stay;          /* until it is interrupted */
    bool show_log;      /* the child logs to our standard error */
    const char *listen; /* for [admin] listen */
};

struct demo_instance {
    char *folder;
    char *config_path, *log_path, *ledger_path;
    struct config *config;
    pid_t pid; /* 0 once it has ended */
    int wait_status;
};

/* Drops weir's override variables from this process's environment, so call it before any thread
 * starts. */
void demo_instance_forget_overrides(void);

/* `instance` starts zeroed, and needs demo_instance_remove even if this fails. */
int demo_instance_start(struct demo_instance *instance, const char *broker,
                        const struct demo_options *options, struct error *error);
/* Fails if the child has ended. */
int demo_instance_check(struct demo_instance *instance, struct error *error);
/* Sends SIGTERM and waits. Fails unless the child exits with status 0. */
int demo_instance_stop(struct demo_instance *instance, struct error *error);
void demo_instance_print_log_end(const struct demo_instance *instance, FILE *out);
/* Stops the child if need be, and deletes the folder. */
void demo_instance_remove(struct demo_instance *instance);

#endif
