/* Every command, in the order of `weir --help`. */
#ifndef WEIR_CLI_COMMANDS_H
#define WEIR_CLI_COMMANDS_H

#include "cli/cli.h"

#define COMMANDS(X)                                                                                \
    X(run)                                                                                         \
    X(demo) X(check) X(try) X(status) X(drain) X(pause) X(resume) X(skip) X(migrate) X(dlq)        \
        X(group) X(host)

#define DECLARE_COMMAND(name) extern const struct command name##_command __attribute__((weak));
COMMANDS(DECLARE_COMMAND)

#endif
