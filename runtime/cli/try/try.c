/* `weir try`: runs the handler on records from a file, in order, once each and with no broker. */
#include <errno.h>
#include <search.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/strings.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/try/commit.h"
#include "cli/try/input.h"
#include "cli/try/runner.h"
#include "config/settings.h"
#include "config/subscription.h"
#include "core/identity.h"
#include "core/partition_set.h"
#include "ipc/shared.h"

#define DEFAULT_NAME "try"

static const char *const outcome_names[] = {
    [OUTCOME_OK] = "ok",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_TIMEOUT] = "timeout",
    [OUTCOME_CRASH] = "crash",
    [OUTCOME_REJECTED] = "rejected",
    [OUTCOME_UNAVAILABLE] = "unavailable",
    [OUTCOME_VOID] = "not run",
    [OUTCOME_DUPLICATE] = "duplicate",
    [OUTCOME_BUSY] = "busy",
    [OUTCOME_OUTAGE] = "outage",
};

struct try_session {
    const char *file_name;
    struct record_lines lines;
    struct try_runner *runner;
    bool commit;
    struct committer committer; /* open only with --commit */
    bool holds_writes;          /* Postgres holds the writes of earlier lines, uncommitted */
    struct partition_set assignment;
    size_t records, bad_lines;
    size_t outcomes[COUNT_OF(outcome_names)];

    /* What is known of [dedup] id without asking the store. */
    const struct identity_rule *id_rule; /* NULL without dedup */
    void *handled_ids;                   /* a tree of tsearch */
    bool any_had_id, last_has_id;
    struct error why_no_id;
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

/* The URL goes in as an override, since other settings and their defaults follow from it. Without a
 * file, so does what a config requires but `weir try` does not use. */
static struct config *load_config_for_url(struct invocation *invocation, const char *url,
                                          bool has_file) {
    setenv("WEIR_MAIN_HANDLER", url, true);
    setenv("WEIR_HANDLER_URL_SECRET", "false", false); /* it was typed, so errors may show it */
    if (!has_file) {
        setenv("KAFKA_BOOTSTRAP_SERVERS", "unused:9092", false);
        setenv("KAFKA_GROUP_ID", DEFAULT_NAME, false);
        setenv("WEIR_MAIN_TOPICS", DEFAULT_NAME, false);
        invocation->config_path = "/dev/null";
    }
    return cli_load_config(invocation);
}

static struct config *load_config(struct invocation *invocation) {
    const char *handler = cli_option(invocation, "handler");
    bool needs_file = cli_option(invocation, "commit") != NULL ||
                      strcmp(invocation->config_path, "runtime.conf") != 0 ||
                      access(invocation->config_path, F_OK) == 0;
    if (handler != NULL && is_http_url(handler)) {
        return load_config_for_url(invocation, handler, needs_file);
    }
    struct config *config = invocation->config =
        handler != NULL && !needs_file ? default_config() : cli_load_config(invocation);
    if (config != NULL && handler != NULL) {
        /* The loader would search its own path for a name without a slash. */
        free(config->plugin);
        free(config->handler);
        config->plugin = xasprintf("%s%s", strchr(handler, '/') != NULL ? "" : "./", handler);
        config->handler = xstrdup(config->plugin);
    }
    return config;
}

static const char *default_topic(const struct config *config) {
    for (size_t i = 0; i < config->topics.count; i++) {
        if (!is_pattern(config->topics.items[i])) {
            return config->topics.items[i];
        }
    }
    return DEFAULT_NAME;
}

static void print_escaped(const char *before, const char *text, size_t size) {
    char *escaped = text_escape(text, size);
    printf("%s%s", before, escaped);
    free(escaped);
}

static void print_bytes(struct bytes bytes) {
    if (bytes.data == NULL) {
        fputs("null", stdout);
        return;
    }
    print_escaped("'", bytes.data, bytes.size);
    putchar('\'');
}

static void print_emit(const struct emit *emit) {
    printf("  emit to %s: key ", emit->topic);
    print_bytes(emit->key);
    fputs(", value ", stdout);
    print_bytes(emit->value);
    for (size_t i = 0; i < emit->header_count; i++) {
        fputs(", header ", stdout);
        print_bytes((struct bytes){emit->headers[i].name, strlen(emit->headers[i].name)});
        putchar('=');
        print_bytes(emit->headers[i].value);
    }
    putchar('\n');
}

/* Also prints what the error quotes of a reply, since the records are the user's own. */
static void print_error(const char *error) {
    size_t length = (size_t)error_public_length(error);
    if (error[0] != '\0') {
        print_escaped("  ", error, length);
    }
    if (error[length] != '\0') {
        print_escaped(": ", error + length + 1, strlen(error + length + 1));
    }
}

static void print_id(const struct try_session *session, const struct identity *identity) {
    if (session->last_has_id) {
        fputs("  id ", stdout);
        for (size_t i = 0; i < sizeof identity->bytes; i++) {
            printf("%02x", identity->bytes[i]);
        }
        putchar('\n');
    } else {
        print_line(stdout, "  no id, so it is deduplicated by position alone: %s",
                   session->why_no_id.text);
    }
}

static void print_result(const struct try_session *session, const struct try_result *result,
                         double took_ms) {
    printf("line %-4zu %-11s %8.1fms", session->lines.number, outcome_names[result->outcome],
           took_ms);
    print_error(result->error);
    putchar('\n');
    if (session->id_rule != NULL) {
        print_id(session, &session->lines.parsed.record.identity);
    }
    struct emits_reader reader;
    emits_open(&reader, emits_bytes(&result->emits));
    for (struct emit emit; emits_next(&reader, &emit);) {
        print_emit(&emit);
    }
    emits_close(&reader);
    fflush(stdout);
}

static int compare_ids(const void *one, const void *other) {
    return memcmp(one, other, sizeof(struct identity));
}

static bool was_handled(const struct try_session *session, const struct record *record) {
    return tfind(&record->identity, &session->handled_ids, compare_ids) != NULL;
}

/* False, with a result, if the handler is not to run. Without --commit, the file's own earlier
 * records stand in for the store. */
static bool claim(struct try_session *session, const struct record *record,
                  struct try_result *result) {
    if (session->commit) {
        return committer_claim(&session->committer, record, result);
    }
    if (was_handled(session, record)) {
        result->outcome = OUTCOME_DUPLICATE;
        return false;
    }
    return true;
}

/* A host that is replaced takes the open transaction with it. */
static void warn_of_lost_writes(const struct try_session *session, enum outcome outcome) {
    if (session->holds_writes && session->outcomes[OUTCOME_OK] > 0 &&
        (outcome == OUTCOME_CRASH || outcome == OUTCOME_TIMEOUT)) {
        fprintf(
            stderr,
            "weir: line %zu may have cost the connection to Postgres; if so, later lines do not "
            "see what earlier ones wrote\n",
            session->lines.number);
    }
}

static int run_record(struct try_session *session, struct error *error) {
    const struct record *record = &session->lines.parsed.record;
    struct try_runner *runner = session->runner;
    struct topic_partition partition = {record->topic, record->partition};
    if (!partition_set_has(&session->assignment, &partition)) {
        partition_set_add(&session->assignment, &partition, 1);
        if (runner->assign(runner, &partition, error) != 0) {
            return -1;
        }
    }
    struct try_result result = {0};
    int64_t started_us = clock_now_us();
    if (claim(session, record, &result) &&
        runner->run(runner, record, session->lines.parsed.attempt, &result, error) != 0) {
        return -1;
    }
    print_result(session, &result, (double)(clock_now_us() - started_us) / 1000);
    warn_of_lost_writes(session, result.outcome);
    session->records++;
    session->outcomes[result.outcome]++;
    if (session->id_rule != NULL && result.outcome == OUTCOME_OK && !was_handled(session, record)) {
        struct identity *copy = xmalloc(sizeof *copy);
        *copy = record->identity;
        INVARIANT(tsearch(copy, &session->handled_ids, compare_ids) != NULL);
    }
    int status = session->commit ? committer_finish(&session->committer, &result, error) : 0;
    emits_free(&result.emits);
    return status;
}

static void print_summary(const struct try_session *session) {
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

static enum line_result next_line(struct try_session *session, struct error *error) {
    enum line_result line = record_lines_next(&session->lines, error);
    if (line == LINE_RECORD && session->id_rule != NULL) {
        struct record *record = &session->lines.parsed.record;
        session->last_has_id =
            identity_of(session->id_rule, record, &record->identity, &session->why_no_id);
        session->any_had_id |= session->last_has_id;
    }
    if (line == LINE_RECORD && session->commit &&
        committer_check_identity(&session->committer, &session->lines.parsed, error) != 0) {
        return LINE_BAD;
    }
    return line;
}

static enum exit_status run_lines(struct try_session *session) {
    struct error error;
    for (enum line_result line; (line = next_line(session, &error)) != LINE_END;) {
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
    if (session->id_rule != NULL && session->records > 0 && !session->any_had_id) {
        fflush(stdout);
        return cli_fail(EXIT_FAILED,
                        "no record has an id (%s), so copies of an event would all run; correct "
                        "[dedup] id",
                        session->why_no_id.text);
    }
    size_t handled = session->outcomes[OUTCOME_OK] + session->outcomes[OUTCOME_DUPLICATE];
    return session->bad_lines == 0 && handled == session->records ? EXIT_DONE : EXIT_FAILED;
}

static void say_what_is_real(const struct config *config) {
    if (is_http_url(config->handler)) {
        fputs("weir: the app really gets each record, and a replay would send it again\n", stderr);
        return;
    }
    fprintf(stderr,
            "weir: without --commit, %semitted records are only printed; the handler's other "
            "effects are real\n",
            config->dedup_store == STORE_POSTGRES
                ? "weir_postgres is rolled back, dedup sees only this file and "
            : config->dedup_store == STORE_REDIS ? "dedup sees only this file and "
                                                 : "");
}

static enum exit_status run_session(struct try_session *session, const struct config *config,
                                    bool in_process) {
    struct error error;
    session->runner =
        (in_process ? try_runner_in_process : try_runner_in_host)(config, !session->commit, &error);
    if (session->runner == NULL) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    if (session->commit) {
        committer_open(&session->committer, config);
    } else {
        session->holds_writes = config->dedup_store == STORE_POSTGRES;
        say_what_is_real(config);
    }
    enum exit_status status = run_lines(session);
    if (session->commit) {
        committer_close(&session->committer);
    }
    session->runner->end(session->runner, session->assignment.items, session->assignment.count);
    partition_set_free(&session->assignment);
    tdestroy(session->handled_ids, free);
    record_lines_free(&session->lines);
    return status;
}

static enum exit_status run_try(struct invocation *invocation) {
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
        struct try_session session = {
            .file_name = from_stdin ? "stdin" : path,
            .lines = {.file = file, .default_topic = default_topic(config)},
            .commit = cli_option(invocation, "commit") != NULL,
            .id_rule = config->dedup_store != STORE_NONE ? config->identity_rule : NULL,
        };
        status = run_session(&session, config, cli_option(invocation, "in-process") != NULL);
    }
    log_flush();
    fclose(file);
    return status;
}

const struct command try_command = {
    .name = "try",
    .summary = "Run the handler on JSON Lines records, with no broker",
    .details =
        "FILE, or - for standard input, has one record a line:\n"
        "  {\"key\":\"o1\",\"value\":{\"any\":\"JSON\"},\"headers\":{\"trace\":\"t1\"}}\n"
        "Its members, all optional: key or key_base64, value or value_base64, headers,\n"
        "topic, partition, offset, timestamp, attempt and note (which is ignored).\n"
        "The output of `weir dlq list --json`, `kcat -J` and `rpk topic consume` works too.\n"
        "Without --commit, Postgres is rolled back at the end, dedup sees only this file and\n"
        "emitted records are only printed. Whatever else the handler does is real: an HTTP\n"
        "app really gets each record, and replaying a dead letter sends it again.\n"
        "The exit status is 1 unless every record succeeds or is a duplicate, and with\n"
        "dedup also if no record has an id.",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .options = {{"handler", "PATH|URL", "use this plugin or app; then no config file is needed"},
                {"commit", NULL, "deduplicate, commit to Postgres and produce emitted records"},
                {"in-process", NULL, "no host and no deadline, for gdb and valgrind"}},
    .run = run_try,
};
