/* Every command, in the order of `weir --help`. Each is defined in the file of its name. */
#ifndef WEIR_CLI_COMMANDS_H
#define WEIR_CLI_COMMANDS_H

#include "cli/cli.h"

#define COMMANDS(X) X(run) X(check) X(try) X(host)

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

#endif
