/* Every command, in the order of `weir --help`. */
#ifndef WEIR_CLI_COMMANDS_H
#define WEIR_CLI_COMMANDS_H

#include "cli/cli.h"

// clang-format off
#define COMMANDS(X) \
    X(run) X(demo) X(check) X(try) X(status) X(drain) X(pause) X(resume) X(skip) X(migrate) \
    X(dlq) X(group) X(host)
// clang-format on

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

#endif
