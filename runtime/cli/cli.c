#include "cli/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/invariant.h"
#include "base/text.h"

/* getopt_long returns this plus the option's index, clear of every letter. */
#define FIRST_OPTION 256

static int option_count(const struct command *command) {
    int count = 0;
    while (count < CLI_MAX_OPTIONS && command->options[count].name != NULL) {
        count++;
    }
    return count;
}

static void print_help(const struct command *command) {
    printf("Usage: weir %s [OPTIONS] %s\n\n", command->name,
           command->operands != NULL ? command->operands : "");
    if (command->summary != NULL) {
        printf("%s\n\n", command->summary);
    }
    if (command->details != NULL) {
        printf("%s\n\n", command->details);
    }
    printf("  %-22s %s\n", "-c, --config FILE", "the config file (default: runtime.conf)");
    for (int i = 0; i < option_count(command); i++) {
        const struct cli_option *option = &command->options[i];
        char form[64];
        snprintf(form, sizeof form, "--%s %s", option->name,
                 option->value != NULL ? option->value : "");
        printf("  %-22s %s\n", form, option->help);
    }
    printf("  %-22s %s\n", "-h, --help", "show this text");
}

static enum exit_status misused(const struct command *command, const char *what, const char *word) {
    return cli_fail(EXIT_USAGE, "%s %s; see `weir %s --help`", what, word, command->name);
}

enum exit_status cli_run(const struct command *command, int argc, char **argv) {
    struct option options[CLI_MAX_OPTIONS + 3] = {
        {"config", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
    };
    for (int i = 0; i < option_count(command); i++) {
        const struct cli_option *option = &command->options[i];
        int has_value = option->value != NULL ? required_argument : no_argument;
        options[i + 2] = (struct option){option->name, has_value, NULL, FIRST_OPTION + i};
    }

    struct invocation invocation = {.command = command, .config_path = "runtime.conf"};
    for (int found; (found = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;) {
        switch (found) {
        case 'c':
            invocation.config_path = optarg;
            break;
        case 'h':
            print_help(command);
            return EXIT_DONE;
        case ':':
            return misused(command, "a value must follow", argv[optind - 1]);
        case '?':
            return misused(command, "cannot use the option", argv[optind - 1]);
        default:
            invocation.values[found - FIRST_OPTION] = optarg != NULL ? optarg : "";
        }
    }

    invocation.operands = argv + optind;
    invocation.operand_count = argc - optind;
    if (invocation.operand_count < command->min_operands) {
        return misused(command, "missing", command->operands);
    }
    if (invocation.operand_count > command->max_operands) {
        return misused(command, "unexpected argument", invocation.operands[command->max_operands]);
    }
    return command->run(&invocation);
}

const char *cli_option(const struct invocation *invocation, const char *name) {
    const struct command *command = invocation->command;
    int i = 0;
    while (i < option_count(command) && strcmp(command->options[i].name, name) != 0) {
        i++;
    }
    INVARIANT(i < option_count(command));
    return invocation->values[i];
}

enum exit_status cli_fail(enum exit_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("weir: ", stderr);
    text_vprint(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    return status;
}
