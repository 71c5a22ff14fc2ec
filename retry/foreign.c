#include "retry/foreign.h"

#include <jansson.h>

#include "base/strings.h"

#define RUN_DIGITS 16

static bool is_named_after(const char *topic, struct bytes group, const char *ending) {
    return group.size > 0 && strlen(topic) > group.size &&
           memcmp(topic, group.data, group.size) == 0 && strcmp(topic + group.size, ending) == 0;
}

static bool has_default_name(const char *topic, struct bytes group) {
    return is_named_after(topic, group, ".retry") || is_named_after(topic, group, ".dlq");
}

bool needs_written_to(const char *topic, const char *group) {
    return !has_default_name(topic, (struct bytes){group, strlen(group)});
}

static bool is_forward(const struct record *record, const struct envelope *envelope) {
    struct bytes group = envelope->fields[ENVELOPE_GROUP];
    return group.data != NULL && !bytes_equal(envelope->fields[ENVELOPE_TOPIC], record->topic) &&
           (bytes_equal(envelope->written_to, record->topic) ||
            has_default_name(record->topic, group));
}

/* The members that every step of every version has. */
static bool is_journal_entry(const struct record *record) {
    if (!ends_with(record->topic, JOURNAL_SUFFIX) || record->key.size == 0 ||
        record->value.size == 0) {
        return false;
    }
    json_t *entry = json_loadb(record->value.data, record->value.size, 0, NULL);
    int version;
    const char *step, *run;
    bool is_entry =
        json_unpack(entry, "{si ss ss}", "version", &version, "step", &step, "run", &run) == 0 &&
        strlen(run) == RUN_DIGITS && strspn(run, "0123456789abcdef") == RUN_DIGITS;
    json_decref(entry);
    return is_entry;
}

bool is_weirs_own(const struct record *record, const struct envelope *envelope) {
    return is_forward(record, envelope) || is_journal_entry(record);
}
