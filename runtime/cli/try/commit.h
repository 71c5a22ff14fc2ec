/* What `weir try --commit` does around a call: dedup, and producing what was emitted. It blocks. */
#ifndef WEIR_CLI_TRY_COMMIT_H
#define WEIR_CLI_TRY_COMMIT_H

#include <librdkafka/rdkafka.h>

#include "cli/try/placement.h"
#include "cli/try/runner.h"

struct committer {
    const struct config *config;
    rd_kafka_t *producer; /* NULL until something is emitted */
    struct redis *redis;  /* NULL unless that is the store */
    bool answered;
};

void committer_open(struct committer *committer, const struct config *config);
void committer_close(struct committer *committer);

/* Refuses a record whose identity rests on a position that was made up, since the store could not
 * tell it from the real record that it may stand for. */
int committer_check_identity(const struct committer *committer, const struct placement *placement,
                             struct error *error);
/* Asks Redis, if that is the store. False, with a result, if the handler is not to run.
 * Otherwise `lease` is for committer_finish. */
bool committer_claim(struct committer *committer, const struct record *record, struct lease **lease,
                     struct try_result *result);
/* Waits until the result's emits are in Kafka, and only then marks a success as done in Redis. */
int committer_finish(struct committer *committer, struct lease *lease,
                     const struct try_result *result, struct error *error);

#endif
