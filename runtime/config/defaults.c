/* The defaults that depend on other settings. */
#include <strings.h>

#include "base/strings.h"
#include "config/entries.h"
#include "config/kafka_presets.h"
#include "config/load_steps.h"
#include "config/settings.h"
#include "config/units.h"

/* 0 for a wrong value, which is reported when its own setting is read. */
static int64_t duration_of(const struct entries *entries, const char *section, const char *key) {
    const struct entry *entry = entries_find(entries, section, key);
    const char *text = entry != NULL ? entry->value : setting_find(section, key)->fallback;
    int64_t ms = 0;
    return amount_parse(MEASURE_TIME, text, &ms) ? ms : 0;
}

static void raise_default(struct entries *entries, const char *section, const char *key,
                          int64_t least_ms) {
    int64_t ms = MIN(least_ms, setting_find(section, key)->max);
    if (ms > duration_of(entries, section, key)) {
        entries_default(entries, section, key, amount_format(MEASURE_TIME, ms).text);
    }
}

void defaults_add(struct config *config) {
    struct entries *entries = config->entries;
    const struct entry *mode = entries_find(entries, "commit", "mode");
    if (mode != NULL && strcasecmp(mode->value, "at-most-once") == 0) {
        entries_default(entries, "retry", "topic", "none");
        entries_default(entries, "retry", "attempts", "1");
    }

    const struct entry *handler = entries_find(entries, "main", "handler");
    bool http = handler != NULL && is_http_url(handler->value);
    if (http) {
        entries_default(entries, "main", "deadline", HTTP_DEADLINE);
    }
    int64_t deadline_ms = duration_of(entries, "main", "deadline");
    raise_default(entries, "retry", "deadline", deadline_ms);
    raise_default(entries, "retry", "grace", duration_of(entries, "main", "grace"));

    /* The next owner would send a cancelled request again, while the app still works on it. The
     * group waits for a revoke no longer than the poll interval. */
    if (http) {
        int64_t longest_ms = MAX(deadline_ms, duration_of(entries, "retry", "deadline"));
        raise_default(entries, "main", "revoke.drain",
                      MIN(longest_ms, kafka_number(config, "max.poll.interval.ms") / 2));
    }
}
