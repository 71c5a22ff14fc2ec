/* `weir inspector`: the process that decodes for a lane. The operand only labels it in `ps`. */
#include "cli/cli.h"
#include "inspector/serve.h"

static enum exit_status run_inspector(struct invocation *invocation) {
    (void)invocation;
    struct error error;
    return inspector_serve(&error) == 0 ? EXIT_DONE : cli_fail(EXIT_USAGE, "%s", error.text);
}

const struct command inspector_command = {
    .name = "inspector",
    .operands = "[LANE]",
    .max_operands = 1,
    .run = run_inspector,
};
