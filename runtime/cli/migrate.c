/* weir migrate: brings weir's tables in the configured database up to date. */
#include <stdio.h>

#include "cli/cli.h"
#include "postgres/schema.h"

static enum exit_status run_migrate(struct invocation *invocation) {
    const struct config *config = cli_load_config(invocation);
    if (config == NULL) {
        return EXIT_USAGE;
    }
    if (config->postgres_url == NULL) {
        return cli_fail(EXIT_USAGE, "there is no database to migrate: set [postgres] url");
    }
    struct error error;
    int found = 0;
    if (schema_migrate(config->postgres_url, &found, &error) != 0) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    if (found < SCHEMA_VERSION) {
        printf("migrated the schema from version %d to %d\n", found, SCHEMA_VERSION);
    } else {
        printf("the schema is up to date, at version %d\n", found);
    }
    return EXIT_DONE;
}

const struct command migrate_command = {
    .name = "migrate",
    .summary = "Create or update weir's tables and weir.first_time in Postgres",
    .details =
        "Applies the files of sql/, which are built in, to [postgres] url. It is safe to run "
        "again, twice at once, and while weir is running.",
    .run = run_migrate,
};
