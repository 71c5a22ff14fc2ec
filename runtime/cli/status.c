/* weir status: asks a running instance what it is doing. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "admin/client.h"
#include "admin/report.h"
#include "admin/screen.h"
#include "cli/commands.h"
#include "cli/output.h"

#define WATCH_SECONDS 1

static enum exit_status print_status(const json_t *status, bool json) {
    if (json) {
        json_dumpf(status, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        report_print(stdout, status);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        return cli_fail(EXIT_FAILED, "cannot write the status: %s", strerror(errno));
    }
    return EXIT_DONE;
}

static void draw_status(struct screen *screen, const json_t *status, const struct error *error) {
    FILE *frame = screen_begin(screen);
    if (status != NULL) {
        report_print(frame, status);
    } else {
        print_line(frame, "waiting: %s", error->text);
    }
    screen_show(screen);
}

/* Goes on after the instance ends, so that a restart can be watched. Takes ownership of `status`.
 */
static enum exit_status watch(const struct config *config, json_t *status, bool json) {
    bool in_place = !json && screen_is_available();
    struct screen screen = {0};
    struct error error = {0};
    enum exit_status result = EXIT_DONE;
    for (;;) {
        if (in_place) {
            draw_status(&screen, status, &error);
        } else if (status == NULL) {
            cli_fail(EXIT_FAILED, "%s", error.text);
        } else {
            result = print_status(status, json);
            fputs(json ? "" : "\n", stdout);
        }
        json_decref(status);
        if (result != EXIT_DONE) {
            return result;
        }
        sleep(WATCH_SECONDS);
        status = admin_ask(config, "status", &error);
    }
}

static enum exit_status run_status(const struct invocation *invocation) {
    struct config *config = cli_load_instance_config(invocation);
    if (config == NULL) {
        return EXIT_USAGE;
    }
    bool json = cli_option(invocation, "json") != NULL;
    struct error error;
    enum exit_status result = EXIT_DONE;
    json_t *status = admin_ask(config, "status", &error);
    if (status == NULL) {
        result = cli_fail(EXIT_FAILED, "%s", error.text);
    } else if (cli_option(invocation, "watch") != NULL) {
        result = watch(config, status, json);
    } else {
        result = print_status(status, json);
        json_decref(status);
    }
    config_free(config);
    return result;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show what a running instance is doing, what holds it up and what to change",
    .details = "Run it on the instance's machine, as the same user and with the same config.",
    .options = {{"json", NULL, "print one line of JSON, with every metric"},
                {"watch", NULL, "refresh every second until interrupted"}},
    .run = run_status,
};
