#include "cli/try/setup.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/strings.h"
#include "cli/output.h"
#include "config/settings.h"
#include "config/subscription.h"

#define DEFAULT_NAME "try"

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
    return config;
}

/* The URL goes in as an override, since other settings and their defaults follow from it. Without a
 * file, so does what a config requires but `weir try` does not use. */
static struct config *load_config_for_url(struct invocation *invocation, const char *url,
                                          bool has_file) {
    setenv("WEIR_MAIN_HANDLER", url, true);
    setenv("WEIR_HANDLER_URL_SECRET", "false", false); /* it was typed, so errors may show it */
    if (!has_file) {
        setenv("KAFKA_BOOTSTRAP_SERVERS", "unused:9092", false);
        setenv("KAFKA_GROUP_ID", DEFAULT_NAME, false);
        setenv("WEIR_MAIN_TOPICS", DEFAULT_NAME, false);
        invocation->config_path = "/dev/null";
    }
    return cli_load_config(invocation);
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
        return load_config_for_url(invocation, handler, needs_file);
    }
    struct config *config = invocation->config =
        handler != NULL && !needs_file ? default_config(cli_option(invocation, "batch"))
                                       : cli_load_config(invocation);
    if (config != NULL && handler != NULL) {
        /* The loader would search its own path for a name without a slash. */
        free(config->plugin);
        free(config->handler);
        config->plugin = xasprintf("%s%s", strchr(handler, '/') != NULL ? "" : "./", handler);
        config->handler = xstrdup(config->plugin);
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
