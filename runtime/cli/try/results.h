/* What `weir try` prints about each line and about the file, as text or as JSON Lines. */
#ifndef WEIR_CLI_TRY_RESULTS_H
#define WEIR_CLI_TRY_RESULTS_H

#include "cli/try/placement.h"
#include "cli/try/runner.h"

struct line_report {
    size_t number;
    const struct record_json *parsed;
    const struct try_result *result;
    int64_t took_us;
    const struct placement *placement;
    const char *idempotency_key; /* NULL for a line that is not meant to reach a handler */
};

struct results {
    const struct config *config;
    FILE *json; /* NULL for text */
    size_t records, bad_lines;
    size_t failures; /* records that ended otherwise than they should */
    size_t expectations, unmet;
    size_t outcomes[OUTCOME_COUNT];
};

/* Call it before a handler is loaded. With `json`, whatever else is written to standard output from
 * then on goes to standard error. */
int results_open(struct results *results, const struct config *config, bool json,
                 struct error *error);
/* Fails if some of the output was lost. */
int results_close(struct results *results, struct error *error);

void results_add(struct results *results, const struct line_report *line);
void results_add_bad_line(struct results *results, size_t number, const char *error);
void results_print_summary(const struct results *results);

#endif
