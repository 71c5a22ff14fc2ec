/* Picks the command. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/versions.h"
#include "ipc/limits.h"

#define COMMAND_ENTRY(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(COMMAND_ENTRY)};

static void print_usage(FILE *stream) {
    fputs("Usage: weir COMMAND [-c FILE] [OPTIONS]\n\n", stream);
    for (const struct command *const *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        if ((*command)->summary != NULL) {
            fprintf(stream, "  %-8s %s\n", (*command)->name, (*command)->summary);
        }
    }
    fputs("\n`weir COMMAND --help` lists a command's options; `weir --version` the version.\n",
          stream);
}

int main(int argc, char **argv) {
    limits_adapt();
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (strcmp(word, "--version") == 0) {
        print_versions();
        return EXIT_DONE;
    }
    for (const struct command *const *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        if (strcmp((*command)->name, word) == 0) {
            return (int)cli_run(*command, argc - 1, argv + 1);
        }
    }
    return (int)cli_fail(EXIT_USAGE, "%s is not a command; see `weir --help`", word);
}
