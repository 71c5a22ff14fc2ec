#include "tests/support/e2e/effects.h"

#include <stdlib.h>

#include "tests/support/e2e.h"
#include "tests/support/e2e/postgres.h"

static void use_effects(void) {
    configure("main", "handler = %s", test_plugin("effects"));
    configure("handler", "scripted = %s", test_plugin("scripted"));
}

const char *use_output_topic(void) {
    const char *topic = formatted("%s-out", the.topic);
    create_topic(topic, 1);
    use_effects();
    configure("handler", "emit = %s", topic);
    return topic;
}

void use_effects_table(const char *id) {
    use_postgres();
    sql("CREATE TABLE effects (key text)");
    use_effects();
    configure("dedup", "store = postgres");
    configure("dedup", "id = %s", id);
}

void produce_events_with_copies(int count, int partitions) {
    for (int i = 0; i < count; i++) {
        char key[16];
        snprintf(key, sizeof key, "e%d", i);
        const char *script = i % 23 == 0 ? "sleep=5 fail*1" : "sleep=5";
        PRODUCE(.partition = i % partitions, .key = key, .value = script);
        if (i % 5 == 0) {
            PRODUCE(.partition = (i + 1) % partitions, .key = key, .value = script);
        }
    }
}

void assert_each_event_once_in_table(int count) {
    ck_assert_int_eq(sql_number("SELECT count(DISTINCT key) FROM effects"), count);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM effects"), count);
}

void assert_each_event_once_in_topic(const char *topic, int count) {
    struct messages messages = read_topic(topic);
    bool *seen = keep(calloc((size_t)count, sizeof *seen));
    for (size_t i = 0; i < messages.count; i++) {
        long event = strtol(messages.items[i].key + 1, NULL, 10);
        if (event < 0 || event >= count || seen[event]) {
            ck_abort_msg("event %ld is unknown, or there twice", event);
        }
        seen[event] = true;
    }
    ck_assert_uint_eq(messages.count, (size_t)count);
}
