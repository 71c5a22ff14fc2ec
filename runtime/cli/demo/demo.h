/* The parts of `weir demo`: the instance that it runs, and the orders that it sends and audits. */
#ifndef WEIR_CLI_DEMO_DEMO_H
#define WEIR_CLI_DEMO_DEMO_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "cli/demo/broker.h"

#define DEMO_ORDERS 1000
#define DEMO_STEPS 3 /* created, paid, shipped */
#define DEMO_EVENTS (DEMO_ORDERS * DEMO_STEPS)
/* Then some shops send a few events at each step, and halfway another sends a flood. */
#define DEMO_FLOOD_STEPS 20
#define DEMO_FLOOD_IMPORTS 12000

struct demo_options {
    bool stay;          /* until it is interrupted */
    bool show_log;      /* the child logs to our standard error */
    const char *listen; /* for [admin] listen */
};

/* The demo's `weir run`: a child process, with its config, log and socket in a temporary folder. */
struct demo_instance {
    char folder[32];
    char config_path[64], log_path[64], ledger_path[64];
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

/* Sends the events whose ids are from `first` up to `end`. */
int demo_orders_send(struct demo_broker *broker, int64_t first, int64_t end, struct error *error);
/* Prints what became of the events. Fails if one is unaccounted for, or was handled before an
 * earlier one of its order. */
int demo_orders_audit(struct demo_broker *broker, const char *ledger_path, struct error *error);

/* Returns how many events that step has sent, or -1. */
int64_t demo_flood_send(struct demo_broker *broker, int step, struct error *error);
/* Prints how long the events waited. Fails if one was not handled. */
int demo_flood_audit(const char *ledger_path, struct error *error);

#endif
