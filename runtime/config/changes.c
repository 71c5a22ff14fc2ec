/* What a reload cannot apply. */
#include <string.h>

#include "base/alloc.h"
#include "config/config.h"
#include "config/kafka_presets.h"
#include "config/settings.h"

static void add_name(char **names, const char *section, const char *key) {
    char *before = *names;
    *names = xasprintf("%s%s[%s] %s", before ? before : "", before ? ", " : "", section, key);
    free(before);
}

static void add_kafka_names(char **names, const struct config *old, const struct config *fresh) {
    for (size_t i = 0; i < fresh->kafka.count; i++) {
        const struct property *property = &fresh->kafka.items[i];
        const char *before = kafka_given(old, property->name);
        if (before == NULL || strcmp(before, property->value) != 0) {
            add_name(names, "kafka", property->name);
        }
    }
    for (size_t i = 0; i < old->kafka.count; i++) {
        if (kafka_given(fresh, old->kafka.items[i].name) == NULL) {
            add_name(names, "kafka", old->kafka.items[i].name);
        }
    }
}

char *config_restart_needed(const struct config *old, const struct config *fresh) {
    char *names = NULL;
    add_kafka_names(&names, old, fresh);
    for (const struct setting *setting = settings; setting->key != NULL; setting++) {
        if (!setting->live && !setting_equal(setting, (const char *)old + setting->offset,
                                             (const char *)fresh + setting->offset)) {
            add_name(&names, setting->section, setting->key);
        }
    }
    return names;
}
