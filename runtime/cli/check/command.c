/* weir check: the effective settings, then whether weir could run with them. */
#include "cli/check/check.h"
#include "cli/output.h"
#include "config/print.h"
#include "kafka/client.h"

#define DEFAULT_TIMEOUT "10s"

static enum exit_status report_outcome(const struct check *check) {
    int errors = check->findings[FINDING_ERROR];
    int warnings = check->findings[FINDING_WARNING];
    print_line(stdout, "%s: %d error%s, %d warning%s", errors > 0 ? "failed" : "passed", errors,
               errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
    return errors > 0 ? EXIT_FAILED : EXIT_DONE;
}

static enum exit_status check_all(struct check *check, bool offline) {
    config_print(check->config, stdout);
    putchar('\n');
    check_list_acls(check);
    putchar('\n');
    check_settings(check);
    if (!offline) {
        struct error error;
        rd_kafka_t *client = client_open(check->config, CLIENT_PRODUCER, &error);
        if (client == NULL) {
            return cli_fail(EXIT_USAGE, "%s", error.text);
        }
        if (check_clients_open(check->config, &error) != 0) {
            rd_kafka_destroy(client);
            return cli_fail(EXIT_USAGE, "%s", error.text);
        }
        check_cluster(check, client);
        rd_kafka_destroy(client);
        if (check->config->dedup_store == STORE_REDIS) {
            check_redis(check);
        } else if (check->config->dedup_store == STORE_POSTGRES) {
            check_postgres(check);
            if (check->findings[FINDING_ERROR] == 0) {
                check_positions(check);
            }
        }
        check_handler(check);
    }
    return report_outcome(check);
}

static enum exit_status run_check(struct invocation *invocation) {
    if (cli_option(invocation, "reference") != NULL) {
        config_print_reference(stdout);
        return EXIT_DONE;
    }
    struct check check = {0};
    struct error error;
    if (read_timeout(invocation, DEFAULT_TIMEOUT, &check.timeout_ms, &error) != 0) {
        return cli_fail(EXIT_USAGE, "%s", error.text);
    }
    check.config = cli_load_config(invocation);
    return check.config != NULL ? check_all(&check, cli_option(invocation, "offline") != NULL)
                                : EXIT_USAGE;
}

const struct command check_command = {
    .name = "check",
    .summary = "Print the effective settings, and test the cluster, the stores and the handler",
    .details = "Creates no topic and consumes nothing. Warnings leave the exit status at 0.",
    .options =
        {
            {"offline", NULL, "test only the config file"},
            {"timeout", "TIME",
             "how long to wait for each of the cluster's answers (" DEFAULT_TIMEOUT ")"},
            {"reference", NULL, "list every setting, as Markdown"},
        },
    .run = run_check,
};
