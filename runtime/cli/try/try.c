/* `weir try`: runs the handler on records from a file, in order, once each and with no broker. */
#include <errno.h>
#include <search.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "cli/output.h"
#include "cli/try/commit.h"
#include "cli/try/input.h"
#include "cli/try/results.h"
#include "cli/try/runner.h"
#include "cli/try/setup.h"
#include "cli/try/waiting.h"
#include "core/identity.h"
#include "core/keys.h"
#include "core/partition_set.h"
#include "ipc/shared.h"

/* A line, from when it is read until it has been reported. */
struct trial {
    struct input_line line;
    bool has_key; /* and so an order to keep */
    uint64_t key;
    bool has_id;
    struct error why_no_id;
    struct lease *lease;
    struct try_result result;
};

struct try_session {
    const struct config *config;
    const char *file_name;
    struct record_lines lines;
    struct try_runner *runner;
    bool commit;
    struct committer committer; /* open only with --commit */
    bool holds_writes;          /* Postgres holds the writes of earlier lines, uncommitted */
    struct partition_set assignment;
    struct results results;
    struct waiting waiting;
    struct trial *batch; /* the lines that have been read, and have yet to run */
    size_t batch_count, batch_limit;

    /* What is known of [dedup] id without asking the store. */
    struct field_table fields;
    struct field_list id_rule; /* the position, if none is set */
    void *handled_ids;         /* a tree of tsearch */
    bool any_had_id;
    struct error why_no_id; /* of the last line that had none */
};

static int compare_ids(const void *one, const void *other) {
    return memcmp(one, other, sizeof(struct identity));
}

static bool was_handled(const struct try_session *session, const struct record *record) {
    return tfind(&record->identity, &session->handled_ids, compare_ids) != NULL;
}

/* False, with a result, if the handler is not to run. Without --commit, the file's own earlier
 * records stand in for the store. */
static bool claim(struct try_session *session, struct trial *trial) {
    const struct record *record = &trial->line.parsed.record;
    if (session->commit) {
        return committer_claim(&session->committer, record, &trial->lease, &trial->result);
    }
    if (was_handled(session, record)) {
        trial->result.outcome = OUTCOME_DUPLICATE;
        return false;
    }
    return true;
}

static void remember_handled(struct try_session *session, const struct record *record) {
    if (session->config->dedup_store != STORE_NONE && !was_handled(session, record)) {
        struct identity *copy = xmalloc(sizeof *copy);
        *copy = record->identity;
        INVARIANT(tsearch(copy, &session->handled_ids, compare_ids) != NULL);
    }
}

/* A host that is replaced takes the open transaction with it. */
static void warn_of_lost_writes(const struct try_session *session, const struct trial *trial) {
    enum outcome outcome = trial->result.outcome;
    if (session->holds_writes && session->results.outcomes[OUTCOME_OK] > 0 &&
        (outcome == OUTCOME_CRASH || outcome == OUTCOME_TIMEOUT)) {
        fprintf(
            stderr,
            "weir: line %zu may have cost the connection to Postgres; if so, later lines do not "
            "see what earlier ones wrote\n",
            trial->line.number);
    }
}

static int fail_at(const struct try_session *session, const struct trial *trial,
                   const struct error *error) {
    cli_fail(EXIT_FAILED, "%s:%zu: %s", session->file_name, trial->line.number, error->text);
    return -1;
}

static int assign_partitions(struct try_session *session) {
    for (size_t i = 0; i < session->batch_count; i++) {
        const struct record *record = &session->batch[i].line.parsed.record;
        struct topic_partition partition = {record->topic, record->partition};
        struct error error;
        if (!partition_set_has(&session->assignment, &partition)) {
            partition_set_add(&session->assignment, &partition, 1);
            if (session->runner->assign(session->runner, &partition, &error) != 0) {
                return fail_at(session, &session->batch[i], &error);
            }
        }
    }
    return 0;
}

static int call_handler(struct try_session *session) {
    struct try_job *jobs = xcalloc(session->batch_count, sizeof *jobs);
    size_t count = 0;
    for (size_t i = 0; i < session->batch_count; i++) {
        struct trial *trial = &session->batch[i];
        const struct record_json *parsed = &trial->line.parsed;
        if (claim(session, trial)) {
            jobs[count++] = (struct try_job){&parsed->record, parsed->attempt, &trial->result};
        }
    }
    struct error error;
    waiting_begin(&session->waiting, session->batch->line.number);
    int status = session->runner->run(session->runner, jobs, count, &error);
    waiting_end(&session->waiting);
    free(jobs);
    return status == 0 ? 0 : fail_at(session, session->batch, &error);
}

static int conclude(struct try_session *session, const struct trial *trial, int64_t took_us) {
    const struct record_json *parsed = &trial->line.parsed;
    char key[IDEMPOTENCY_KEY_SIZE];
    idempotency_key(session->config->lanes[LANE_MAIN].group, &parsed->record, key);
    results_add(&session->results, &(struct line_report){
                                       .number = trial->line.number,
                                       .parsed = parsed,
                                       .result = &trial->result,
                                       .took_us = took_us,
                                       .idempotency_key = key,
                                       .why_no_id = trial->has_id ? NULL : trial->why_no_id.text,
                                   });
    warn_of_lost_writes(session, trial);
    if (trial->result.outcome == OUTCOME_OK) {
        remember_handled(session, &parsed->record);
    }
    struct error error;
    if (session->commit &&
        committer_finish(&session->committer, trial->lease, &trial->result, &error) != 0) {
        return fail_at(session, trial, &error);
    }
    return 0;
}

static void clear_batch(struct try_session *session) {
    for (; session->batch_count > 0; session->batch_count--) {
        struct trial *trial = &session->batch[session->batch_count - 1];
        emits_free(&trial->result.emits);
        input_line_free(&trial->line);
    }
}

/* It has said why if it fails, and then no more lines can run. */
static int run_batch(struct try_session *session) {
    if (session->batch_count == 0) {
        return 0;
    }
    if (assign_partitions(session) != 0) {
        return -1;
    }
    int64_t started_us = clock_now_us();
    if (call_handler(session) != 0) {
        return -1;
    }
    int64_t took_us = clock_now_us() - started_us;
    int status = 0;
    for (size_t i = 0; i < session->batch_count; i++) {
        status |= conclude(session, &session->batch[i], took_us);
    }
    clear_batch(session);
    return status;
}

/* As in a lane, a batch has no two records that must keep an order, or that a store calls equal. */
static bool fits_in_batch(const struct try_session *session, const struct trial *trial) {
    bool has_store = session->config->dedup_store != STORE_NONE;
    for (size_t i = 0; i < session->batch_count; i++) {
        const struct trial *other = &session->batch[i];
        if ((trial->has_key && other->has_key && trial->key == other->key) ||
            (has_store && compare_ids(&trial->line.parsed.record.identity,
                                      &other->line.parsed.record.identity) == 0)) {
            return false;
        }
    }
    return true;
}

/* A position that the line does not give in full is hashed with a partition that does not exist.
 * Otherwise a store or an app could take the real record there for a copy of this one. */
static void identify(struct try_session *session, struct trial *trial) {
    struct record_json *parsed = &trial->line.parsed;
    struct record hashed = parsed->record;
    if (!parsed->has_position) {
        hashed.partition = -1 - hashed.partition;
    }
    trial->has_key = key_of(&parsed->record, session->config->ordering, &trial->key);
    struct field_reader reader;
    field_reader_open(&reader, &session->fields, &hashed);
    trial->has_id =
        identity_of(&session->id_rule, NULL, &reader, &parsed->record.identity, &trial->why_no_id);
    field_reader_close(&reader);
    session->any_had_id |= trial->has_id;
    if (!trial->has_id) {
        session->why_no_id = trial->why_no_id;
    }
}

static enum line_result next_line(struct try_session *session, struct trial *trial,
                                  struct error *error) {
    enum line_result line = record_lines_next(&session->lines, &trial->line, error);
    if (line == LINE_RECORD) {
        identify(session, trial);
    }
    if (line == LINE_RECORD && session->commit &&
        committer_check_identity(&session->committer, &trial->line.parsed, error) != 0) {
        return LINE_BAD;
    }
    return line;
}

/* Reads a line, and runs the batch if that ends it. LINE_BROKEN is any failure that ends the run.
 */
static enum line_result take_line(struct try_session *session) {
    struct trial trial = {0};
    struct error error;
    enum line_result line = next_line(session, &trial, &error);
    if ((line != LINE_RECORD || !fits_in_batch(session, &trial)) && run_batch(session) != 0) {
        line = LINE_BROKEN;
    } else if (line == LINE_RECORD) {
        session->batch[session->batch_count++] = trial;
        bool is_full = session->batch_count == session->batch_limit;
        return is_full && run_batch(session) != 0 ? LINE_BROKEN : LINE_RECORD;
    } else if (line != LINE_END) {
        fail_at(session, &trial, &error);
    }
    if (line == LINE_BAD) {
        results_add_bad_line(&session->results, trial.line.number, error.text);
    }
    input_line_free(&trial.line);
    return line;
}

static enum exit_status run_lines(struct try_session *session) {
    struct results *results = &session->results;
    for (enum line_result line; (line = take_line(session)) != LINE_END;) {
        if (line == LINE_BROKEN) {
            return EXIT_FAILED;
        }
    }
    if (results->records + results->bad_lines == 0) {
        return cli_fail(EXIT_FAILED, "%s has no records; write one JSON object on each line",
                        session->file_name);
    }
    results_print_summary(results);
    if (results->records > 0 && !session->any_had_id) {
        return cli_fail(EXIT_FAILED,
                        "no record has an id (%s), so copies of an event would all run; correct "
                        "[dedup] id",
                        session->why_no_id.text);
    }
    return results->bad_lines + results->failures == 0 ? EXIT_DONE : EXIT_FAILED;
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

static enum exit_status run_session(struct try_session *session, bool in_process) {
    const struct config *config = session->config;
    struct error error;
    if (!in_process) {
        waiting_init(&session->waiting, config);
    }
    waiting_begin(&session->waiting, 0);
    session->runner =
        (in_process ? try_runner_in_process : try_runner_in_host)(config, !session->commit, &error);
    waiting_end(&session->waiting);
    if (session->runner == NULL) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    if (session->commit) {
        committer_open(&session->committer, config);
    } else {
        session->holds_writes = config->dedup_store == STORE_POSTGRES;
        say_what_is_real(config);
    }
    session->batch = xcalloc(session->batch_limit, sizeof *session->batch);
    enum exit_status status = run_lines(session);
    if (session->commit) {
        committer_close(&session->committer);
    }
    session->runner->end(session->runner, session->assignment.items, session->assignment.count);
    partition_set_free(&session->assignment);
    tdestroy(session->handled_ids, free);
    clear_batch(session);
    free(session->batch);
    return status;
}

static enum exit_status try_file(const struct invocation *invocation, FILE *file,
                                 const char *file_name) {
    const struct config *config = invocation->config;
    if (cli_option(invocation, "format") != NULL && !is_http_url(config->handler)) {
        return cli_fail(EXIT_USAGE, "--format is for an HTTP app; add --handler URL, or remove it");
    }
    struct try_session session = {
        .config = config,
        .file_name = file_name,
        .lines = {.file = file, .default_topic = try_default_topic(config)},
        .commit = cli_option(invocation, "commit") != NULL,
        .batch_limit = cli_option(invocation, "batch") != NULL ? (size_t)config->batch : 1,
    };
    struct error error;
    if (results_open(&session.results, config, cli_option(invocation, "json") != NULL, &error) !=
        0) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    identity_rule_parse(&session.fields, config->dedup_id != NULL ? config->dedup_id : "position",
                        &session.id_rule, &error);
    INVARIANT(session.id_rule.count > 0);
    enum exit_status status = run_session(&session, cli_option(invocation, "in-process") != NULL);
    field_table_free(&session.fields);
    return results_close(&session.results, &error) == 0 ? status
                                                        : cli_fail(EXIT_FAILED, "%s", error.text);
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
    enum exit_status status = try_load_config(invocation) != NULL
                                  ? try_file(invocation, file, from_stdin ? "stdin" : path)
                                  : EXIT_USAGE;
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
        "topic, partition, offset, timestamp, attempt, replay, note (which is ignored) and\n"
        "expect: ok, retry, reject, unavailable, timeout, crash or duplicate.\n"
        "The output of `weir dlq list --json`, `kcat -J` and `rpk topic consume` works too,\n"
        "and so does a record as `format = json` posts it.\n"
        "Without --commit, Postgres is rolled back at the end, dedup sees only this file and\n"
        "emitted records are only printed. Whatever else the handler does is real: an HTTP\n"
        "app really gets each record, and replaying a dead letter sends it again.\n"
        "The exit status is 0 if each line gets the verdict that it expects, which by default\n"
        "is ok or duplicate. With [dedup] id, some record must also have an id.",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .options = {{"handler", "PATH|URL", "use this plugin or app; then no config file is needed"},
                {"format", "NAME", "post to the app as raw, json or cloudevents"},
                {"batch", "N", "give each call up to N lines, in place of one"},
                {"json", NULL, "print one JSON object for each line"},
                {"commit", NULL, "deduplicate, commit to Postgres and produce emitted records"},
                {"in-process", NULL, "no host and no deadline, for gdb and valgrind"}},
    .run = run_try,
};
