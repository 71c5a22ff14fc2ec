/* What a config accepts although it is probably not meant. */
#include "config/config.h"
#include "config/mistakes.h"
#include "config/settings.h"
#include "config/variables.h"

/* Both are right for a password that holds them, and seldom otherwise. */
static bool find_warning(const struct entry *entry, struct error *warning) {
    if (entry->from_environment && is_quoted(entry->value)) {
        error_set(warning,
                  "%s: the quotes are part of the value of [%s] %s; an env file needs none",
                  entry->origin, entry->section, entry->key);
        return true;
    }
    if (!entry->from_environment &&
        value_has_comment(entry->written != NULL ? entry->written : entry->value)) {
        error_set(warning,
                  "%s: what looks like a comment is part of the value of [%s] %s; a comment needs "
                  "a line of its own",
                  entry->origin, entry->section, entry->key);
        return true;
    }
    return false;
}

void config_warn(const struct config *config, void (*warn)(void *context, const char *text),
                 void *context) {
    variables_warn_of_unused(config->entries, warn, context);
    for (size_t i = 0; i < config->entries->count; i++) {
        struct error warning;
        if (find_warning(&config->entries->items[i], &warning)) {
            warn(context, warning.text);
        }
    }
}
