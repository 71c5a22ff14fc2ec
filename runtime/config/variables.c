#include "config/variables.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "config/kafka_catalog.h"
#include "config/kafka_java.h"
#include "config/settings.h"

#define KAFKA_START "KAFKA_"
#define WEIR_START "WEIR_"
/* Letters to add or drop, beyond which a name is no misspelling of another. */
#define MAX_DISTANCE 6

char *variable_name(const char *section, const char *key) {
    char *name = strcmp(section, "kafka") == 0 ? xasprintf(KAFKA_START "%s", key)
                                               : xasprintf(WEIR_START "%s_%s", section, key);
    for (char *c = name; *c != '\0'; c++) {
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    }
    return name;
}

static bool matches_any(const char *text, const char *const *patterns) {
    for (; *patterns != NULL; patterns++) {
        if (fnmatch(*patterns, text, 0) == 0) {
            return true;
        }
    }
    return false;
}

#define MATCHES(text, ...) matches_any(text, (const char *const[]){__VA_ARGS__, NULL})
#define LINK_ENDINGS(start)                                                                        \
    start "_SERVICE_HOST", start "_SERVICE_PORT", start "_SERVICE_PORT_*",                         \
        start "_PORT_[0-9]*_TCP*", start "_PORT_[0-9]*_UDP*", start "_PORT_[0-9]*_SCTP*"

/* Every Service has a NAME_PORT that holds an address, and its other variables start with NAME. */
bool variable_is_service_link(const char *name) {
    bool found = false;
    for (const char *end = strchr(name, '_'); end != NULL && !found; end = strchr(end + 1, '_')) {
        char *port = xasprintf("%.*s_PORT", (int)(end - name), name);
        const char *address = getenv(port);
        found = address != NULL && MATCHES(address, "tcp://*", "udp://*", "sctp://*") &&
                (strcmp(name, port) == 0 || MATCHES(end, LINK_ENDINGS("")));
        free(port);
    }
    return found;
}

/* Kubernetes, Kafka's own scripts and weir's build. */
static bool belongs_to_others(const char *name) {
    return variable_is_service_link(name) ||
           MATCHES(name, LINK_ENDINGS("*"), "KAFKA_HOME", "KAFKA_VERSION", "KAFKA_*OPTS",
                   "KAFKA_PREFIX", "WEIR_CACHE");
}

static bool refers_to(const char *written, const char *name) {
    for (const char *at = strstr(written, "${"); at != NULL; at = strstr(at + 1, "${")) {
        const char *inside = at + 2 + strspn(at + 2, " \t");
        if (starts_with(inside, name) && strspn(inside + strlen(name), " \t}") > 0) {
            return true;
        }
    }
    return false;
}

static bool is_used(const struct entries *entries, const char *name) {
    for (size_t i = 0; i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        if (strcmp(entry->origin, name) == 0 ||
            (entry->written != NULL && refers_to(entry->written, name))) {
            return true;
        }
    }
    return false;
}

struct guess {
    struct nearest nearest;
    char *name;
};

static void offer(struct guess *guess, const char *section, const char *key) {
    char *name = variable_name(section, key);
    nearest_offer(&guess->nearest, name);
    if (guess->nearest.best == name) {
        free(guess->name);
        guess->name = name;
    } else {
        free(name);
    }
}

static void explain(const char *name, struct error *cause) {
    char *key = dotted_name(strchr(name, '_') + 1);
    const char *advice = starts_with(name, KAFKA_START) ? java_advice(key, getenv(name)) : NULL;
    free(key);
    struct guess guess = {.nearest.wanted = name};
    for (const struct setting *setting = settings; setting->key != NULL; setting++) {
        offer(&guess, setting->section, setting->key);
    }
    for (const struct kafka_property *known = kafka_catalog(); known->name != NULL; known++) {
        offer(&guess, "kafka", known->name);
    }
    if (guess.nearest.distance == 0) {
        error_set(cause, "a variable with another name for the same property outranks it; unset "
                         "one of them");
    } else if (advice != NULL) {
        error_set(cause, "only Java clients have this; %s", advice);
    } else if (guess.nearest.distance <= MAX_DISTANCE) {
        error_set(cause, "it matches no key; did you mean %s?", guess.name);
    } else {
        error_set(cause, "it matches no key; correct its name, or unset it");
    }
    free(guess.name);
}

void variables_warn_of_unused(const struct entries *entries,
                              void (*warn)(void *context, const char *text), void *context) {
    for (char **pair = environ; *pair != NULL; pair++) {
        char *name = xasprintf("%.*s", (int)strcspn(*pair, "="), *pair);
        const char *value = getenv(name);
        if ((starts_with(name, KAFKA_START) || starts_with(name, WEIR_START)) && value != NULL &&
            !is_blank(value) && !belongs_to_others(name) && !is_used(entries, name)) {
            struct error warning;
            explain(name, &warning);
            error_wrap(&warning, "the variable %.100s is ignored", name);
            warn(context, warning.text);
        }
        free(name);
    }
}
