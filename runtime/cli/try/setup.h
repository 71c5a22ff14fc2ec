/* The config that `weir try` runs with: the file's if there is one, under the command's options. */
#ifndef WEIR_CLI_TRY_SETUP_H
#define WEIR_CLI_TRY_SETUP_H

#include "cli/cli.h"

/* The invocation owns it. NULL once it has said what is wrong. */
struct config *try_load_config(struct invocation *invocation);
/* For a line that names none. */
const char *try_default_topic(const struct config *config);

#endif
