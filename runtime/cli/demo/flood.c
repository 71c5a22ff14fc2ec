/* The demo's second part: one tenant floods every partition, and the ledger tells who waited. */
#include "cli/demo/demo.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "admin/table.h"
#include "base/alloc.h"

#define EVENTS_PER_STEP 10
#define QUIET_STEPS (DEMO_FLOOD_STEPS / 2)
#define QUIET_EVENTS (QUIET_STEPS * EVENTS_PER_STEP)
/* Events are numbered from 0 here, and their ids follow those of the orders. */
#define FIRST_IMPORT (DEMO_FLOOD_STEPS * EVENTS_PER_STEP)
#define ALL_EVENTS (FIRST_IMPORT + DEMO_FLOOD_IMPORTS)

static const struct part {
    const char *who, *when;
    int first, end;
} parts[] = {
    {"3 shops", "before the flood", 0, QUIET_EVENTS},
    {"megamart", "the flood", FIRST_IMPORT, ALL_EVENTS},
    {"3 shops", "behind the flood", QUIET_EVENTS, FIRST_IMPORT},
};

static int send_range(struct demo_broker *broker, int first, int end, struct error *error) {
    static const char *const shops[] = {"bakery", "florist", "grocer"};
    for (int number = first; number < end; number++) {
        bool is_import = number >= FIRST_IMPORT;
        char key[32];
        char value[128];
        snprintf(key, sizeof key, "item-%d", number);
        snprintf(value, sizeof value, "{\"id\":%d,\"shop\":\"%s\",\"kind\":\"%s\"}",
                 DEMO_EVENTS + number, is_import ? "megamart" : shops[number % 3],
                 is_import ? "import" : "normal");
        if (demo_broker_send(broker, key, value, error) != 0) {
            return -1;
        }
    }
    return demo_broker_flush(broker, error);
}

int64_t demo_flood_send(struct demo_broker *broker, int step, struct error *error) {
    int imports = step == QUIET_STEPS ? DEMO_FLOOD_IMPORTS : 0;
    if (send_range(broker, FIRST_IMPORT, FIRST_IMPORT + imports, error) != 0 ||
        send_range(broker, step * EVENTS_PER_STEP, (step + 1) * EVENTS_PER_STEP, error) != 0) {
        return -1;
    }
    return imports + EVENTS_PER_STEP;
}

struct flood_ledger {
    int64_t waited_ms[ALL_EVENTS];
    bool is_handled[ALL_EVENTS];
    int64_t handled, imports;
    int64_t imports_before_shops; /* before the last event of the other shops */
};

static int read_ledger(struct flood_ledger *ledger, const char *path, struct error *error) {
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    }
    for (char text[64], *rest; fgets(text, sizeof text, file) != NULL;) {
        long number = strtol(text, &rest, 10) - (long)DEMO_EVENTS;
        if (number >= 0 && number < ALL_EVENTS && !ledger->is_handled[number]) {
            long waited_ms = strtol(rest, NULL, 10);
            ledger->waited_ms[number] = MAX(waited_ms, 0);
            ledger->is_handled[number] = true;
            ledger->handled++;
            if (number >= FIRST_IMPORT) {
                ledger->imports++;
            } else {
                ledger->imports_before_shops = ledger->imports;
            }
        }
    }
    fclose(file);
    return 0;
}

static int compare_waits(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static void print_waits(struct flood_ledger *ledger) {
    puts("\nThen one tenant flooded every partition. Each event waited this long for its call:\n");
    struct table table = {.alignment = "llrrr"};
    table_add_row(&table, "TENANT|WHEN|SENT|MEDIAN|LONGEST");
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        int64_t *waits = ledger->waited_ms + part->first;
        int count = part->end - part->first;
        qsort(waits, (size_t)count, sizeof *waits, compare_waits);
        table_add(&table, "%s", part->who);
        table_add(&table, "%s", part->when);
        table_add(&table, "%s", phrase_count(count).text);
        table_add(&table, "%s", phrase_duration(waits[count / 2]).text);
        table_add(&table, "%s", phrase_duration(waits[count - 1]).text);
    }
    table_print(&table, stdout);
    printf("\nThe shops were done with %s of the flood's events still to go.\n",
           phrase_count(DEMO_FLOOD_IMPORTS - ledger->imports_before_shops).text);
}

int demo_flood_audit(const char *ledger_path, struct error *error) {
    struct flood_ledger *ledger = xcalloc(1, sizeof *ledger);
    int result = read_ledger(ledger, ledger_path, error);
    if (result == 0 && ledger->handled < ALL_EVENTS) {
        result = error_set(error, "%s of the events around the flood are unaccounted for",
                           phrase_count(ALL_EVENTS - ledger->handled).text);
    } else if (result == 0) {
        print_waits(ledger);
    }
    free(ledger);
    return result;
}
