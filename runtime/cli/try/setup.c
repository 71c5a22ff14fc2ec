#include "cli/try/setup.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/strings.h"
#include "cli/output.h"
#include "config/entries.h"
#include "config/settings.h"
#include "config/subscription.h"
#include "core/classifier.h"

#define DEFAULT_NAME "try"

static void give_default_route(struct config *config) {
    config->root = config;
    snprintf(config->route_name, sizeof config->route_name, DEFAULT_ROUTE);
    config->routes = xmalloc(sizeof(struct config *));
    config->routes[config->route_count++] = config;
    config->classifier = classifier_new();
    classifier_add_route(config->classifier, DEFAULT_ROUTE, NULL, false, &(struct error){0});
}

/* The defaults of the settings that a pool reads. `batch` may be NULL. */
static struct config *default_config(const char *batch) {
    static const char *const keys[][2] = {{"main", "deadline"},     {"main", "grace"},
                                          {"main", "open.timeout"}, {"main", "batch"},
                                          {"main", "ordering"},     {"log", "level"}};
    struct config *config = xcalloc(1, sizeof *config);
    config->lanes[LANE_MAIN].group = xstrdup(DEFAULT_NAME);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct setting *setting = setting_find(keys[i][0], keys[i][1]);
        struct error error;
        bool is_given = batch != NULL && strcmp(keys[i][1], "batch") == 0;
        int result = setting_parse(setting, is_given ? batch : setting->fallback,
                                   (char *)config + setting->offset, &error);
        INVARIANT(result == 0);
    }
    give_default_route(config);
    return config;
}

/* `entry` may be NULL. One that cannot be expanded is about to be replaced. */
static bool says_ignore(const struct entries *entries, struct entry *entry) {
    if (entry == NULL || entry_expand(entries, entry, &(struct error){0}) != 0) {
        return false;
    }
    entry->from_environment = true; /* so that it is not expanded twice */
    return strcasecmp(entry->value, "ignore") == 0;
}

/* Variables override only the main sections, so the options also replace the routes' own keys. */
static void override_routes(const struct invocation *invocation, struct entries *entries,
                            const char *url) {
    for (struct entry *entry = entries->items; entry < entries->items + entries->count; entry++) {
        const char *value = NULL;
        if (!starts_with(entry->section, ROUTE_PREFIX)) {
            continue;
        }
        if (strcmp(entry->key, "handler") == 0 && url != NULL && !says_ignore(entries, entry)) {
            value = url;
        } else if (strcmp(entry->key, "handler.format") == 0) {
            value = cli_option(invocation, "format");
        } else if (strcmp(entry->key, "batch") == 0) {
            value = cli_option(invocation, "batch");
        }
        if (value != NULL) {
            entry_set_value(entry, xstrdup(value));
            entry->from_environment = true;
        }
    }
}

/* A URL goes in as an override, since other settings and their defaults follow from it. Without a
 * file, so does what a config requires but `weir try` does not use. */
static void override_main(struct entries *entries, const char *url, bool has_file) {
    const char *variable = getenv("WEIR_MAIN_HANDLER");
    bool ignores = variable != NULL && variable[0] != '\0'
                       ? strcasecmp(variable, "ignore") == 0
                       : says_ignore(entries, entries_find(entries, "main", "handler"));
    if (!ignores) {
        setenv("WEIR_MAIN_HANDLER", url, true);
    }
    setenv("WEIR_HANDLER_URL_SECRET", "false", false); /* it was typed, so errors may show it */
    if (!has_file) {
        setenv("KAFKA_BOOTSTRAP_SERVERS", "unused:9092", false);
        setenv("KAFKA_GROUP_ID", DEFAULT_NAME, false);
        setenv("WEIR_MAIN_TOPICS", DEFAULT_NAME, false);
    }
}

/* `url` may be NULL. */
static struct config *load_config(const struct invocation *invocation, const char *url,
                                  bool has_file) {
    struct error error;
    struct entries *entries =
        entries_read(has_file ? invocation->config_path : "/dev/null", &error);
    struct config *config = NULL;
    if (entries != NULL) {
        if (url != NULL) {
            override_main(entries, url, has_file);
        }
        override_routes(invocation, entries, url);
        config = config_of_entries(entries, &error);
    }
    if (config == NULL) {
        cli_fail(EXIT_USAGE, "%s", error.text);
        return NULL;
    }
    log_configure(config->log_level, config->log_format);
    return config;
}

static void use_plugin(struct config *route, const char *path) {
    free(route->plugin);
    free(route->handler);
    /* The loader would search its own path for a name without a slash. */
    route->plugin = xasprintf("%s%s", strchr(path, '/') != NULL ? "" : "./", path);
    route->handler = xstrdup(route->plugin);
}

/* --format and --batch go in as overrides, so that the config's rules judge them. */
static bool apply_options(const struct invocation *invocation) {
    const char *format = cli_option(invocation, "format");
    const char *batch = cli_option(invocation, "batch");
    int64_t count;
    struct error error;
    if (format != NULL && !MATCHES(format, "raw", "json", "cloudevents")) {
        cli_fail(EXIT_USAGE, "--format takes raw, json or cloudevents");
        return false;
    }
    if (batch != NULL && setting_parse(setting_find("main", "batch"), batch, &count, &error) != 0) {
        cli_fail(EXIT_USAGE, "--batch: %s", error.text);
        return false;
    }
    if (batch != NULL && count > 1 && cli_option(invocation, "in-process") != NULL) {
        cli_fail(EXIT_USAGE, "--in-process gives each call one record; remove it, or --batch");
        return false;
    }
    if (batch != NULL) {
        setenv("WEIR_MAIN_BATCH", batch, true);
    }
    if (format != NULL) {
        setenv("WEIR_HANDLER_FORMAT", format, true);
    }
    return true;
}

struct config *try_load_config(struct invocation *invocation) {
    if (!apply_options(invocation)) {
        return NULL;
    }
    const char *handler = cli_option(invocation, "handler");
    bool needs_file = cli_option(invocation, "commit") != NULL ||
                      strcmp(invocation->config_path, "runtime.conf") != 0 ||
                      access(invocation->config_path, F_OK) == 0;
    if (handler != NULL && is_http_url(handler)) {
        return invocation->config = load_config(invocation, handler, needs_file);
    }
    if (handler != NULL && access(handler, F_OK) != 0 && strstr(handler, "://") == NULL &&
        MATCHES(handler, "*:[0-9]*", "localhost", "localhost/*", "[0-9]*.[0-9]*.[0-9]*.[0-9]*")) {
        cli_fail(EXIT_USAGE, "--handler names no file; for an app, write http://%s", handler);
        return NULL;
    }
    struct config *config = invocation->config =
        handler != NULL && !needs_file ? default_config(cli_option(invocation, "batch"))
                                       : load_config(invocation, NULL, true);
    for (size_t i = 0; config != NULL && handler != NULL && i < config->route_count; i++) {
        if (!config->routes[i]->ignores) {
            use_plugin(config->routes[i], handler);
        }
    }
    return config;
}

const char *try_default_topic(const struct config *config) {
    for (size_t i = 0; i < config->topics.count; i++) {
        if (!is_pattern(config->topics.items[i])) {
            return config->topics.items[i];
        }
    }
    return DEFAULT_NAME;
}
