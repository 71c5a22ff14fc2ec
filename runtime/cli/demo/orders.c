/* The plan says only how an event behaves. What became of it is read back, never inferred. */
#include "cli/demo/demo.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "admin/table.h"

#define TROUBLED_STEP 1 /* the payment, so that a later event of the order has to wait for it */

/* The names are those that handlers/demo.c acts on. An order has the last kind for which
 * order % every == first. */
static const struct kind {
    const char *name, *behaviour;
    int first, every;
} kinds[] = {
    {"normal", "succeeds", 0, 1},           {"flaky", "fails twice", 7, 25},
    {"slow", "overruns deadline", 23, 100}, {"poison", "rejects it", 41, 100},
    {"crash", "segfaults", 110, 400},       {"hung", "never returns", 60, DEMO_ORDERS},
};

enum event_outcome {
    EVENT_HANDLED,
    EVENT_HANDLED_ON_RETRY,
    EVENT_DEAD_LETTERED,
    EVENT_UNACCOUNTED,
    EVENT_OUTCOMES,
};

struct outcome_counts {
    int64_t sent;
    int64_t outcomes[EVENT_OUTCOMES];
    const char *reason;
};

/* What the topics, the commits and the handler's ledger say about one event. */
struct demo_event_facts {
    bool committed;      /* in the source topic, below the main lane's commit */
    bool retried;        /* in the retry topic */
    bool awaiting_retry; /* there, and not below the retry lane's commit */
    bool dead_lettered;
    char reason[16]; /* of the dead letter */
    int ledger_line; /* of its first success, from 1; 0 if it has none */
};

struct demo_audit {
    struct demo_event_facts events[DEMO_EVENTS]; /* by id, which is order * DEMO_STEPS + step */
    struct demo_offsets offsets;                 /* of the topic being read */
};

static size_t kind_of(int64_t id) {
    size_t kind = id % DEMO_STEPS == TROUBLED_STEP ? COUNT_OF(kinds) - 1 : 0;
    while (id / DEMO_STEPS % kinds[kind].every != kinds[kind].first) {
        kind--;
    }
    return kind;
}

int demo_orders_send(struct demo_broker *broker, int64_t first, int64_t end, struct error *error) {
    static const char *const steps[DEMO_STEPS] = {"created", "paid", "shipped"};
    for (int64_t id = first; id < end; id++) {
        char key[32];
        char value[128];
        snprintf(key, sizeof key, "order-%" PRId64, id / DEMO_STEPS);
        snprintf(value, sizeof value,
                 "{\"id\":%" PRId64 ",\"order\":\"%s\",\"event\":\"%s\",\"kind\":\"%s\"}", id, key,
                 steps[id % DEMO_STEPS], kinds[kind_of(id)].name);
        if (demo_broker_send(broker, key, value, error) != 0) {
            return -1;
        }
    }
    return demo_broker_flush(broker, error);
}

/* NULL for a damaged value, which leaves its event unaccounted for. */
static struct demo_event_facts *find_event(struct demo_audit *audit,
                                           const rd_kafka_message_t *message) {
    json_t *value = json_loadb(message->payload, message->len, 0, NULL);
    int id = -1;
    json_unpack(value, "{si}", "id", &id);
    json_decref(value);
    return id >= 0 && id < DEMO_EVENTS ? &audit->events[id] : NULL;
}

static bool is_committed(const struct demo_audit *audit, const rd_kafka_message_t *message) {
    return message->offset < audit->offsets.committed[message->partition];
}

static void note_source(void *audit, const rd_kafka_message_t *message) {
    struct demo_event_facts *event = find_event(audit, message);
    if (event != NULL) {
        event->committed = is_committed(audit, message);
    }
}

static void note_retry(void *audit, const rd_kafka_message_t *message) {
    struct demo_event_facts *event = find_event(audit, message);
    if (event != NULL) {
        event->retried = true;
        event->awaiting_retry = !is_committed(audit, message);
    }
}

static void note_dead_letter(void *audit, const rd_kafka_message_t *message) {
    struct demo_event_facts *event = find_event(audit, message);
    rd_kafka_headers_t *headers = NULL;
    const void *reason = NULL;
    size_t size = 0;
    if (event != NULL && rd_kafka_message_headers(message, &headers) == 0 &&
        rd_kafka_header_get_last(headers, "weir.reason", &reason, &size) == 0 && reason != NULL) {
        event->dead_lettered = true;
        snprintf(event->reason, sizeof event->reason, "%.*s", (int)size, (const char *)reason);
    }
}

static int read_ledger(struct demo_audit *audit, const char *path, struct error *error) {
    FILE *ledger = fopen(path, "re");
    if (ledger == NULL) {
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    }
    char text[32];
    for (int line = 1; fgets(text, sizeof text, ledger) != NULL; line++) {
        long id = strtol(text, NULL, 10);
        if (id >= 0 && id < (long)COUNT_OF(audit->events) && audit->events[id].ledger_line == 0) {
            audit->events[id].ledger_line = line;
        }
    }
    fclose(ledger);
    return 0;
}

static enum event_outcome outcome_of(const struct demo_event_facts *event) {
    if (!event->committed || event->awaiting_retry) {
        return EVENT_UNACCOUNTED;
    }
    if (event->dead_lettered) {
        return EVENT_DEAD_LETTERED;
    }
    if (event->ledger_line == 0) {
        return EVENT_UNACCOUNTED;
    }
    return event->retried ? EVENT_HANDLED_ON_RETRY : EVENT_HANDLED;
}

static void count_event(struct outcome_counts *counts, const struct demo_event_facts *event) {
    counts->sent++;
    counts->outcomes[outcome_of(event)]++;
    if (event->dead_lettered) {
        bool agrees = counts->reason == NULL || strcmp(counts->reason, event->reason) == 0;
        counts->reason = agrees ? event->reason : "various";
    }
}

static int count_disordered(const struct demo_audit *audit) {
    int disordered = 0;
    for (size_t order = 0; order < DEMO_ORDERS; order++) {
        int latest = 0;
        bool early = false;
        for (size_t step = 0; step < DEMO_STEPS; step++) {
            int line = audit->events[order * DEMO_STEPS + step].ledger_line;
            early = early || (line != 0 && line < latest);
            latest = MAX(latest, line);
        }
        disordered += early;
    }
    return disordered;
}

static void add_counts_row(struct table *table, const char *name, const char *behaviour,
                           const struct outcome_counts *counts) {
    table_add(table, "%s", name);
    table_add(table, "%s", behaviour);
    table_add(table, "%s", phrase_count(counts->sent).text);
    for (size_t outcome = 0; outcome < EVENT_OUTCOMES; outcome++) {
        int64_t count = counts->outcomes[outcome];
        bool has_reason = outcome == EVENT_DEAD_LETTERED && count > 0 && counts->reason != NULL;
        table_add(table, has_reason ? "%s (%s)" : "%s", phrase_count(count).text, counts->reason);
    }
}

static int print_audit(const struct demo_audit *audit, struct error *error) {
    struct outcome_counts by_kind[COUNT_OF(kinds)] = {0};
    struct outcome_counts total = {0};
    for (int id = 0; id < DEMO_EVENTS; id++) {
        count_event(&by_kind[kind_of(id)], &audit->events[id]);
        count_event(&total, &audit->events[id]);
    }
    total.reason = NULL;

    struct table table = {.alignment = "llrrrlr"};
    table_add_row(&table, "|||HANDLED|HANDLED"); /* the top halves of two headings */
    table_add_row(&table, "EVENT|THE HANDLER|SENT|AT ONCE|ON RETRY|DEAD-LETTERED|MISSING");
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        add_counts_row(&table, kinds[kind].name, kinds[kind].behaviour, &by_kind[kind]);
    }
    add_counts_row(&table, "all", "", &total);
    table_print(&table, stdout);

    if (total.outcomes[EVENT_UNACCOUNTED] > 0) {
        return error_set(error, "%s of the events are unaccounted for",
                         phrase_count(total.outcomes[EVENT_UNACCOUNTED]).text);
    }
    int disordered = count_disordered(audit);
    if (disordered > 0) {
        return error_set(error, "%d of the orders had an event handled too early", disordered);
    }
    return 0;
}

int demo_orders_audit(struct demo_broker *broker, const char *ledger_path, struct error *error) {
    struct demo_audit audit = {0};
    if (demo_broker_offsets(broker, LANE_MAIN, &audit.offsets, error) != 0 ||
        demo_broker_read(broker, DEMO_SOURCE, note_source, &audit, error) != 0 ||
        demo_broker_offsets(broker, LANE_RETRY, &audit.offsets, error) != 0 ||
        demo_broker_read(broker, DEMO_RETRY, note_retry, &audit, error) != 0 ||
        demo_broker_read(broker, DEMO_DLQ, note_dead_letter, &audit, error) != 0 ||
        read_ledger(&audit, ledger_path, error) != 0) {
        return -1;
    }
    puts("\nRead back from the topics, the committed offsets and the handler's ledger:\n");
    return print_audit(&audit, error);
}
