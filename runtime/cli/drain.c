/* weir drain: stops the work of an instance that stays alive. */
#include <string.h>
#include <unistd.h>

#include "admin/client.h"
#include "admin/report.h"
#include "admin/table.h"
#include "base/clock.h"
#include "cli/cli.h"

#define POLL_US 100000
/* Beyond [main] drain: for the final commit, and for leaving. */
#define EXTRA_MS 5000

static bool has_state(const json_t *status, const char *state) {
    return strcmp(report_text(status, "state"), state) == 0;
}

static bool has_failed(const json_t *status) {
    return json_is_true(json_object_get(status, "drain_failed"));
}

/* The first status that ends the wait, or the last one in time. */
static json_t *await_drain(const struct config *config, struct error *error) {
    int64_t deadline_ms = clock_now_ms() + config->drain_ms + EXTRA_MS;
    for (;;) {
        json_t *status = admin_ask(config, "status", error);
        if (status == NULL || has_failed(status) || has_state(status, "drained") ||
            has_state(status, "running") || clock_now_ms() >= deadline_ms) {
            return status;
        }
        json_decref(status);
        usleep(POLL_US);
    }
}

static enum exit_status report_outcome(const struct config *config, const json_t *status,
                                       bool leave) {
    if (has_failed(status) && config->commit_mode == COMMIT_AT_MOST_ONCE) {
        cli_fail(EXIT_FAILED,
                 "the drain failed; stopping now loses the records that its log counts");
    } else if (has_failed(status)) {
        cli_fail(EXIT_FAILED, "the drain failed; what was not committed will run again");
    } else if (has_state(status, "drained")) {
        puts(leave ? "Drained, and out of the group. The process can be stopped."
                   : "Drained, and still in the group. Stop the process, or run `weir resume`.");
        return EXIT_DONE;
    } else if (has_state(status, "running")) {
        cli_fail(EXIT_FAILED, "the instance was resumed before its drain was confirmed");
    } else {
        cli_fail(EXIT_FAILED, "the instance has not drained after %s; `weir status` shows why",
                 phrase_duration(config->drain_ms + EXTRA_MS).text);
    }
    report_print_problems(stderr, status);
    return EXIT_FAILED;
}

static enum exit_status run_drain(struct invocation *invocation) {
    const struct config *config = cli_load_instance_config(invocation);
    if (config == NULL) {
        return EXIT_USAGE;
    }
    bool leave = cli_option(invocation, "leave") != NULL;
    struct error error;
    json_t *reply =
        admin_request(config, json_pack("{ss sb}", "command", "drain", "leave", leave), &error);
    if (reply == NULL) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    json_decref(reply);
    json_t *status = await_drain(config, &error);
    if (status == NULL) {
        return cli_fail(EXIT_FAILED, "the drain began, but its end is unknown: %s", error.text);
    }
    enum exit_status result = report_outcome(config, status, leave);
    json_decref(status);
    return result;
}

const struct command drain_command = {
    .name = "drain",
    .summary = "Make a running instance finish its calls, commit and start no more",
    .details = "Returns once that is done. The instance keeps its partitions until it is stopped\n"
               "or `weir resume` is run.",
    .options = {{"leave", NULL,
                 "also leave both groups for good, so that partitions move at once"}},
    .run = run_drain,
};
