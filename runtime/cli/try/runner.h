/* Runs a handler on records and waits for their results. It blocks. */
#ifndef WEIR_CLI_TRY_RUNNER_H
#define WEIR_CLI_TRY_RUNNER_H

#include "core/emits.h"
#include "pool/pool.h"

struct try_result {
    enum outcome outcome;
    char error[RECORD_ERROR_MAX + 1]; /* empty for success */
    struct emits_builder emits;       /* for the caller to free */
};

struct try_job {
    const struct record *record;
    int32_t attempt;
    struct try_result *result;
};

/* The first member of each kind of runner. The functions that can fail do so when no more calls can
 * run. */
struct try_runner {
    int (*assign)(struct try_runner *runner, const struct topic_partition *partition,
                  struct error *error);
    /* In a host, the jobs are offered as one batch. */
    int (*run)(struct try_runner *runner, const struct try_job *jobs, size_t count,
               struct error *error);
    /* Revokes the partitions, closes the plugin and frees the runner. */
    void (*end)(struct try_runner *runner, const struct topic_partition *partitions, size_t count);
};

/* In a dry run, Postgres claims nothing and rolls everything back at the end. */

/* As the main lane would, but with one worker. */
struct try_runner *try_runner_in_host(const struct config *config, bool dry_run,
                                      struct error *error);
/* On the calling thread, for debuggers. Nothing is killed, and a crash is the caller's. */
struct try_runner *try_runner_in_process(const struct config *config, bool dry_run,
                                         struct error *error);

#endif
