/* `weir try`: runs the handler on records from a file, in order, once each and with no broker. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/invariant.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/record_lines.h"
#include "config/settings.h"
#include "config/subscription.h"
#include "host/assignment.h"
#include "host/shared.h"
#include "host/trial.h"

static const char *const outcome_names[] = {
    [OUTCOME_OK] = "ok",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_TIMEOUT] = "timeout",
    [OUTCOME_CRASH] = "crash",
    [OUTCOME_REJECTED] = "rejected",
    [OUTCOME_UNAVAILABLE] = "unavailable",
    [OUTCOME_VOID] = "not run",
};

struct session {
    const char *file_name;
    struct record_lines lines;
    struct trial *trial;
    struct assignment assignment;
    size_t records, bad_lines;
    size_t outcomes[COUNT_OF(outcome_names)];
};

/* The defaults of the settings that a pool reads. */
static struct config *default_config(void) {
    static const char *const keys[][2] = {{"main", "deadline"},
                                          {"main", "grace"},
                                          {"main", "open.timeout"},
                                          {"main", "batch"},
                                          {"log", "level"}};
    struct config *config = xcalloc(1, sizeof *config);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct setting *setting = setting_find(keys[i][0], keys[i][1]);
        struct error error;
        int result =
            setting_parse(setting, setting->fallback, (char *)config + setting->offset, &error);
        INVARIANT(result == 0);
    }
    return config;
}

static struct config *load_config(const struct invocation *invocation) {
    const char *handler = cli_option(invocation, "handler");
    bool has_file = strcmp(invocation->config_path, "runtime.conf") != 0 ||
                    access(invocation->config_path, F_OK) == 0;
    struct config *config =
        handler != NULL && !has_file ? default_config() : cli_load_config(invocation);
    if (config != NULL && handler != NULL) {
        /* The loader would search its own path for a name without a slash. */
        free(config->plugin);
        config->plugin = xasprintf("%s%s", strchr(handler, '/') != NULL ? "" : "./", handler);
    }
    return config;
}

static const char *default_topic(const struct config *config) {
    for (size_t i = 0; i < config->topics.count; i++) {
        if (!is_pattern(config->topics.items[i])) {
            return config->topics.items[i];
        }
    }
    return "try";
}

static int run_record(struct session *session, struct error *error) {
    const struct record *record = &session->lines.record;
    struct trial *trial = session->trial;
    struct topic_partition partition = {record->topic, record->partition};
    if (!assignment_has(&session->assignment, &partition)) {
        assignment_add(&session->assignment, &partition, 1);
        if (trial->assign(trial, &partition, error) != 0) {
            return -1;
        }
    }
    struct trial_result result = {0};
    int64_t started_us = shared_now_us();
    if (trial->run(trial, record, session->lines.attempt, &result, error) != 0) {
        return -1;
    }
    double took_ms = (double)(shared_now_us() - started_us) / 1000;
    session->records++;
    session->outcomes[result.outcome]++;

    char *text = text_escape(result.error, strlen(result.error));
    printf("line %-4zu %-11s %8.1fms%s%s\n", session->lines.number, outcome_names[result.outcome],
           took_ms, text[0] != '\0' ? "  " : "", text);
    fflush(stdout);
    free(text);
    emits_free(&result.emits);
    return 0;
}

static void print_summary(const struct session *session) {
    printf("%zu record%s", session->records, session->records == 1 ? "" : "s");
    const char *separator = ": ";
    for (size_t i = 0; i < COUNT_OF(outcome_names); i++) {
        if (session->outcomes[i] > 0) {
            printf("%s%zu %s", separator, session->outcomes[i], outcome_names[i]);
            separator = ", ";
        }
    }
    if (session->bad_lines > 0) {
        printf("; %zu bad line%s", session->bad_lines, session->bad_lines == 1 ? "" : "s");
    }
    putchar('\n');
}

static enum exit_status run_lines(struct session *session) {
    struct error error;
    for (enum line_result line; (line = record_lines_next(&session->lines, &error)) != LINE_END;) {
        if (line == LINE_RECORD && run_record(session, &error) == 0) {
            continue;
        }
        cli_fail(EXIT_FAILED, "%s:%zu: %s", session->file_name, session->lines.number, error.text);
        if (line != LINE_BAD) {
            return EXIT_FAILED;
        }
        session->bad_lines++;
    }
    if (session->records + session->bad_lines == 0) {
        return cli_fail(EXIT_FAILED, "%s has no records; write one JSON object on each line",
                        session->file_name);
    }
    print_summary(session);
    bool all_ok = session->bad_lines == 0 && session->outcomes[OUTCOME_OK] == session->records;
    return all_ok ? EXIT_DONE : EXIT_FAILED;
}

static enum exit_status run_session(struct session *session, const struct config *config,
                                    bool in_process) {
    struct error error;
    session->trial = in_process ? trial_in_process(config, &error) : trial_in_host(config, &error);
    if (session->trial == NULL) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    enum exit_status status = run_lines(session);
    session->trial->end(session->trial, session->assignment.items, session->assignment.count);
    assignment_free(&session->assignment);
    record_lines_free(&session->lines);
    return status;
}

static enum exit_status run_try(const struct invocation *invocation) {
    const char *path = invocation->operands[0];
    bool from_stdin = strcmp(path, "-") == 0;
    FILE *file = from_stdin ? stdin : fopen(path, "re");
    if (file == NULL) {
        return cli_fail(EXIT_USAGE,
                        "cannot read %s: %s; name a file of JSON Lines, or - for standard input",
                        path, strerror(errno));
    }
    enum exit_status status = EXIT_USAGE;
    struct config *config = load_config(invocation);
    if (config != NULL) {
        struct session session = {
            .file_name = from_stdin ? "stdin" : path,
            .lines = {.file = file, .default_topic = default_topic(config)},
        };
        status = run_session(&session, config, cli_option(invocation, "in-process") != NULL);
    }
    log_flush();
    config_free(config);
    fclose(file);
    return status;
}

const struct command try_command = {
    .name = "try",
    .summary = "Run the handler on JSON Lines records, with no broker.",
    .details = "FILE, or - for standard input, has one record a line:\n"
               "  {\"key\":\"o1\",\"value\":{\"any\":\"JSON\"},\"headers\":{\"trace\":\"t1\"}}\n"
               "Its members, all optional: key or key_base64, value or value_base64, headers,\n"
               "topic, partition, offset, timestamp, attempt and note (which is ignored).\n"
               "The exit status is 1 unless every record succeeds.",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .options = {{"handler", "PATH", "use this plugin; then no config file is needed"},
                {"in-process", NULL, "no host and no deadline, for gdb and valgrind"}},
    .run = run_try,
};
