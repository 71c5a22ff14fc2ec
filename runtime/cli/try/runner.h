/* Runs a handler on one record at a time and waits for each. It blocks, so it is for commands. */
#ifndef WEIR_CLI_TRY_RUNNER_H
#define WEIR_CLI_TRY_RUNNER_H

#include "core/emits.h"
#include "pool/pool.h"

struct trial_result {
    enum outcome outcome;
    char error[RECORD_ERROR_MAX + 1]; /* empty for success */
    struct emits_builder emits;       /* for the caller to free */
};

/* Each kind of trial starts with this. Those that can fail do so when no more calls can run. */
struct trial {
    int (*assign)(struct trial *trial, const struct topic_partition *partition,
                  struct error *error);
    int (*run)(struct trial *trial, const struct record *record, int32_t attempt,
               struct trial_result *result, struct error *error);
    /* Revokes the partitions, closes the plugin and frees the trial. */
    void (*end)(struct trial *trial, const struct topic_partition *partitions, size_t count);
};

/* In a rehearsal, Postgres claims nothing and rolls everything back at the end. */

/* As the main lane would, but with one worker. */
struct trial *trial_in_host(const struct config *config, bool rehearsal, struct error *error);
/* On the calling thread, for debuggers. Nothing is killed, and a crash is the caller's. */
struct trial *trial_in_process(const struct config *config, bool rehearsal, struct error *error);

#endif
