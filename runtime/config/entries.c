/* The list of entries. */
#include "config/entries.h"

#include <string.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "config/kafka_catalog.h"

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
        free(entries->items[i].written);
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
