#include "admin/client.h"
#include "cli/cli.h"

struct config *cli_load_config(const struct invocation *invocation) {
    struct error error;
    struct config *config = config_load(invocation->config_path, &error);
    if (config == NULL) {
        cli_fail(EXIT_USAGE, "%s", error.text);
        return NULL;
    }
    log_configure(config->log_level, config->log_format);
    return config;
}

struct config *cli_load_instance_config(const struct invocation *invocation) {
    struct config *config = cli_load_config(invocation);
    if (config != NULL) {
        return config;
    }
    config = config_load_whereabouts(invocation->config_path);
    struct error ignored;
    json_t *status = config != NULL ? admin_ask(config, "status", &ignored) : NULL;
    if (status == NULL) {
        config_free(config);
        return NULL;
    }
    json_decref(status);
    cli_fail(EXIT_DONE, "going on, since the instance still runs with its earlier settings");
    return config;
}
