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
