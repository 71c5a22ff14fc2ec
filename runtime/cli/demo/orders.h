/* The demo's order events, and the audit of what became of them. */
#ifndef WEIR_CLI_DEMO_ORDERS_H
#define WEIR_CLI_DEMO_ORDERS_H

#include <stdbool.h>
#include <stdio.h>

#include "cli/demo/broker.h"

#define DEMO_ORDERS 1000
#define DEMO_STEPS 3 /* created, paid, shipped */
#define DEMO_EVENTS (DEMO_ORDERS * DEMO_STEPS)

/* What the topics, the commits and the handler's ledger say about one event. */
struct demo_event_facts {
    bool committed;      /* in the source topic, below the main lane's commit */
    bool retried;        /* in the retry topic */
    bool awaiting_retry; /* there, and not below the retry lane's commit */
    bool dead_lettered;
    char reason[16]; /* of the dead letter */
    int ledger_line; /* of its first success, from 1; 0 if it has none */
};

/* By event id, which is order * DEMO_STEPS + step. */
struct demo_audit {
    struct demo_event_facts events[DEMO_EVENTS];
};

/* Sends the events whose ids are from `first` up to `end`. */
int demo_orders_send(struct demo_broker *broker, int64_t first, int64_t end, struct error *error);
/* `audit` starts zeroed. */
int demo_audit_gather(struct demo_audit *audit, struct demo_broker *broker, const char *ledger_path,
                      struct error *error);
/* Fails if an event is unaccounted for, or was handled before an earlier one of its order. */
int demo_audit_print(const struct demo_audit *audit, FILE *out, struct error *error);

#endif
