/* The plan says only how an event behaves. What became of it is read back, never inferred. */
#include "cli/demo/orders.h"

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

enum fate {
    FATE_HANDLED,
    FATE_HANDLED_ON_RETRY,
    FATE_DEAD_LETTERED,
    FATE_UNACCOUNTED,
    FATE_COUNT,
};

struct tally {
    int64_t sent;
    int64_t fates[FATE_COUNT];
    const char *reason;
};

struct reading {
    struct demo_audit *audit;
    struct demo_offsets offsets;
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
static struct demo_evidence *find_event(struct reading *reading,
                                        const rd_kafka_message_t *message) {
    json_t *value = json_loadb(message->payload, message->len, 0, NULL);
    int id = -1;
    json_unpack(value, "{si}", "id", &id);
    json_decref(value);
    return id >= 0 && id < DEMO_EVENTS ? &reading->audit->events[id] : NULL;
}

static bool is_committed(const struct reading *reading, const rd_kafka_message_t *message) {
    return message->offset < reading->offsets.committed[message->partition];
}

static void note_source(void *reading, const rd_kafka_message_t *message) {
    struct demo_evidence *event = find_event(reading, message);
    if (event != NULL) {
        event->committed = is_committed(reading, message);
    }
}

static void note_retry(void *reading, const rd_kafka_message_t *message) {
    struct demo_evidence *event = find_event(reading, message);
    if (event != NULL) {
        event->retried = true;
        event->awaiting_retry = !is_committed(reading, message);
    }
}

static void note_dead_letter(void *reading, const rd_kafka_message_t *message) {
    struct demo_evidence *event = find_event(reading, message);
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

int demo_audit_gather(struct demo_audit *audit, struct demo_broker *broker, const char *ledger_path,
                      struct error *error) {
    struct reading reading = {.audit = audit};
    if (demo_broker_offsets(broker, LANE_MAIN, &reading.offsets, error) != 0 ||
        demo_broker_read(broker, DEMO_SOURCE, note_source, &reading, error) != 0 ||
        demo_broker_offsets(broker, LANE_RETRY, &reading.offsets, error) != 0 ||
        demo_broker_read(broker, DEMO_RETRY, note_retry, &reading, error) != 0 ||
        demo_broker_read(broker, DEMO_DLQ, note_dead_letter, &reading, error) != 0) {
        return -1;
    }
    return read_ledger(audit, ledger_path, error);
}

static enum fate fate_of(const struct demo_evidence *event) {
    if (!event->committed || event->awaiting_retry) {
        return FATE_UNACCOUNTED;
    }
    if (event->dead_lettered) {
        return FATE_DEAD_LETTERED;
    }
    if (event->ledger_line == 0) {
        return FATE_UNACCOUNTED;
    }
    return event->retried ? FATE_HANDLED_ON_RETRY : FATE_HANDLED;
}

static void count_event(struct tally *tally, const struct demo_evidence *event) {
    tally->sent++;
    tally->fates[fate_of(event)]++;
    if (event->dead_lettered) {
        bool agrees = tally->reason == NULL || strcmp(tally->reason, event->reason) == 0;
        tally->reason = agrees ? event->reason : "various";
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

static void add_tally(struct table *table, const char *name, const char *behaviour,
                      const struct tally *tally) {
    table_add(table, "%s", name);
    table_add(table, "%s", behaviour);
    table_add(table, "%s", phrase_count(tally->sent).text);
    for (size_t fate = 0; fate < FATE_COUNT; fate++) {
        int64_t count = tally->fates[fate];
        bool has_reason = fate == FATE_DEAD_LETTERED && count > 0 && tally->reason != NULL;
        table_add(table, has_reason ? "%s (%s)" : "%s", phrase_count(count).text, tally->reason);
    }
}

int demo_audit_print(const struct demo_audit *audit, FILE *out, struct error *error) {
    struct tally tallies[COUNT_OF(kinds)] = {0};
    struct tally total = {0};
    for (int id = 0; id < DEMO_EVENTS; id++) {
        count_event(&tallies[kind_of(id)], &audit->events[id]);
        count_event(&total, &audit->events[id]);
    }
    total.reason = NULL;

    struct table table = {.alignment = "llrrrlr"};
    table_add_row(&table, "|||HANDLED|HANDLED"); /* the top halves of two headings */
    table_add_row(&table, "EVENT|THE HANDLER|SENT|AT ONCE|ON RETRY|DEAD-LETTERED|MISSING");
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        add_tally(&table, kinds[kind].name, kinds[kind].behaviour, &tallies[kind]);
    }
    add_tally(&table, "all", "", &total);
    table_print(&table, out);

    if (total.fates[FATE_UNACCOUNTED] > 0) {
        return error_set(error, "%s of the events are unaccounted for",
                         phrase_count(total.fates[FATE_UNACCOUNTED]).text);
    }
    int disordered = count_disordered(audit);
    if (disordered > 0) {
        return error_set(error, "%d of the orders had an event handled too early", disordered);
    }
    return 0;
}
