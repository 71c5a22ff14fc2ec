/* The list of entries, and the one place that decides whether a value may be shown. */
#include "config/entries.h"

#include <string.h>

#include "base/alloc.h"
#include "config/kafka_catalog.h"
#include "config/words.h"

struct entry *entries_add(struct entries *entries, const char *section, const char *key) {
    entries->items = xreallocarray(entries->items, entries->count + 1, sizeof *entries->items);
    struct entry *entry = &entries->items[entries->count++];
    *entry = (struct entry){.section = xstrdup(section), .key = xstrdup(key)};
    return entry;
}

struct entry *entries_find(const struct entries *entries, const char *section, const char *key) {
    bool kafka = strcmp(section, "kafka") == 0;
    const char *wanted = kafka ? kafka_canonical_name(key) : key;
    for (size_t i = 0; i < entries->count; i++) {
        struct entry *entry = &entries->items[i];
        if (strcmp(entry->section, section) == 0 &&
            strcmp(kafka ? kafka_canonical_name(entry->key) : entry->key, wanted) == 0) {
            return entry;
        }
    }
    return NULL;
}

struct entry *entries_default(struct entries *entries, const char *section, const char *key,
                              const char *value) {
    struct entry *entry = entries_find(entries, section, key);
    if (entry == NULL && value != NULL) {
        entry = entries_add(entries, section, key);
        entry->value = xstrdup(value);
        entry->is_default = true;
        entry->origin = xasprintf("%s (by default)", entries->path);
    }
    return entry;
}

char *entries_resolve(const struct entries *entries, const char *path) {
    if (path[0] == '/') {
        return xstrdup(path);
    }
    return xasprintf("%s/%s", entries->folder, starts_with(path, "./") ? path + 2 : path);
}

void entries_free(struct entries *entries) {
    if (entries == NULL) {
        return;
    }
    for (size_t i = 0; i < entries->count; i++) {
        free(entries->items[i].section);
        free(entries->items[i].key);
        free(entries->items[i].value);
        free(entries->items[i].origin);
    }
    free(entries->items);
    free(entries->path);
    free(entries->folder);
    free(entries);
}

void entry_set_value(struct entry *entry, char *value) {
    free(entry->value);
    entry->value = value;
}

bool name_suggests_secret(const char *name) {
    static const char *const hints[] = {"pass",    "pwd",  "secret", "token", "credential",
                                        "key",     "jaas", "auth",   ".pem",  "signature",
                                        "private", "salt", "cookie", "dsn",   "webhook"};
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (strcasestr(name, hints[i]) != NULL) {
            return true;
        }
    }
    return false;
}

/* A URL with a user or a query, or a connection string with a password. */
static bool holds_credentials(const char *value) {
    const char *url = strstr(value, "://");
    return (url != NULL && strpbrk(url, "@?") != NULL) ||
           (strchr(value, '=') != NULL && name_suggests_secret(value));
}

bool entry_is_secret(const struct entry *entry) {
    if (entry->secret || holds_credentials(entry->value)) {
        return true;
    }
    if (strcmp(entry->section, "kafka") == 0) {
        const struct kafka_property *property = kafka_catalog_find(entry->key);
        bool harmless = property != NULL && (property->type != KAFKA_TEXT || property->is_path);
        return !harmless && name_suggests_secret(entry->key);
    }
    if (strcmp(entry->section, "handler") == 0) {
        return name_suggests_secret(entry->key) || starts_with(entry->key, "header.");
    }
    return strcmp(entry->key, "password") == 0;
}

const char *entry_shown(const struct entry *entry) {
    return entry_is_secret(entry) ? "(hidden)" : entry->value;
}

int entry_blame(const struct entry *entry, struct error *error) {
    return error_wrap(error, "%s: [%s] %s = %.120s", entry->origin, entry->section, entry->key,
                      entry_shown(entry));
}
