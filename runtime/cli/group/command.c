/* weir group: its options, and the two short subcommands, list and delete. */
#include "cli/group/group.h"

#include <string.h>

#include "base/alloc.h"
#include "config/units.h"
#include "kafka/client.h"
#include "kafka/postgres_positions.h"

static enum exit_status run_group_list(struct group_context *context) {
    struct properties states = {0};
    struct error error;
    if (groups_list(context->client, &states, context->timeout_ms, &error) != 0) {
        return cli_fail(EXIT_FAILED, "cannot list the groups: %s", error.text);
    }
    json_t *groups = json_array();
    for (size_t i = 0; i < states.count; i++) {
        const struct property *group = &states.items[i];
        json_array_append_new(groups, json_pack("{so ss}", "group", json_clean_string(group->name),
                                                "state", group->value));
    }
    if (context->json) {
        print_json(json_pack("{sO}", "groups", groups));
    } else {
        printf("%zu group%s\n", states.count, states.count == 1 ? "" : "s");
        print_rows(groups, "ll", "GROUP|STATE", (const char *const[]){"group", "state"});
    }
    json_decref(groups);
    properties_clear(&states);
    return EXIT_DONE;
}

/* Kafka goes first, since only the broker can be sure that no member has joined meanwhile. */
static int delete_group(struct group_context *context, const struct group_description *group,
                        struct error *error) {
    if (group_delete(context->client, group->name, context->timeout_ms, error) != 0) {
        return error_wrap(error, "cannot delete group %s", group->name);
    }
    if (description_has_rows(group) &&
        position_table_delete(group->stored.database, group->name, error) != POSITIONS_OK) {
        return error_wrap(error,
                          "group %s is gone from Kafka but not from Postgres; run this again",
                          group->name);
    }
    return 0;
}

static void print_deletion(const struct group_context *context) {
    json_t *names = json_array();
    for (const struct group_description *group = context->groups;
         group < context->groups + context->group_count; group++) {
        if (!description_exists(group)) {
            continue;
        }
        json_array_append_new(names, json_clean_string(group->name));
        if (!context->json) {
            print_line(stdout, "%s group %s, with its positions in %d partition%s%s.",
                       context->execute ? "Deleted" : "Would delete", group->name,
                       group->positions->cnt, group->positions->cnt == 1 ? "" : "s",
                       group->in_database ? " (in Postgres)" : "");
        }
    }
    if (context->json) {
        print_json(json_pack("{sb so}", "executed", context->execute, "groups", names));
        return;
    }
    json_decref(names);
    if (strcmp(context->groups[0].name, context->config->lanes[LANE_MAIN].group) == 0) {
        print_line(stdout, "Started again, it begins where auto.offset.reset says%s.",
                   context->group_count > 1 ? ", and reads all of the retry topic again" : "");
        print_line(stdout, "%s", context->dedup_remark);
    }
    if (!context->execute) {
        puts("This was a dry run; --execute does it.");
    }
}

static enum exit_status run_group_delete(struct group_context *context) {
    struct error error;
    int result = read_descriptions(context, &error);
    bool exists = false;
    for (size_t i = 0; result == 0 && i < context->group_count; i++) {
        exists |= description_exists(&context->groups[i]);
        result = description_check_idle(&context->groups[i], &error);
    }
    if (result == 0 && !exists) {
        result = error_set(&error, "group %s does not exist; see `weir group list`",
                           context->groups[0].name);
    }
    for (size_t i = 0; result == 0 && context->execute && i < context->group_count; i++) {
        result = delete_group(context, &context->groups[i], &error);
    }
    if (result != 0) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    print_deletion(context);
    return EXIT_DONE;
}

static const struct action {
    const char *name;
    bool takes_name, takes_target;
    enum exit_status (*run)(struct group_context *context);
} actions[] = {
    {"list", false, false, run_group_list},
    {"describe", true, false, run_group_describe},
    {"reset", false, true, run_group_reset},
    {"delete", true, false, run_group_delete},
};

/* `delete --topic T` must not delete more than it seems to. */
static int check_usage(const struct action *action, const struct invocation *invocation,
                       struct error *error) {
    static const char *const target_options[] = {"to", "topic", "partition", "drop-retries"};
    for (size_t i = 0; !action->takes_target && i < COUNT_OF(target_options); i++) {
        if (cli_option(invocation, target_options[i]) != NULL) {
            return error_set(error, "--%s is only for `weir group reset`", target_options[i]);
        }
    }
    if (invocation->operand_count > 1 && !action->takes_name) {
        return error_set(error, "unexpected argument %s%s", invocation->operands[1],
                         action->takes_target ? "; reset moves the config's group, and a time with "
                                                "a space in it needs quotes"
                                              : "");
    }
    if (invocation->operand_count > 1 && invocation->operands[1][0] == '\0') {
        return error_set(error, "the group's name is empty");
    }
    return 0;
}

static char *explain_dedup(const struct config *config) {
    if (config->dedup_store == STORE_NONE) {
        return xstrdup("There is no dedup store, so every record that is read again runs again.");
    }
    bool redis = config->dedup_store == STORE_REDIS;
    bool has_one_id = config->route_count == 1 && config->dedup_id != NULL;
    return xasprintf(
        "Dedup will still suppress records that succeeded in the last %s%s (%s"
        "%s, in %s). To run those again, use a new group.id, or delete this group's %s.",
        amount_format(MEASURE_TIME, config->dedup_keep_ms).text,
        redis ? "" : ", and older ones not yet pruned",
        has_one_id ? "[dedup] id = " : "by their routes' ids", has_one_id ? config->dedup_id : "",
        redis ? "Redis" : "Postgres", redis ? "keys there" : "rows from weir.handled");
}

static enum exit_status run_action(const struct action *action, struct group_context *context) {
    struct error error;
    context->client = group_positions_open_client(context->config, &error);
    if (context->client == NULL) {
        return cli_fail(EXIT_USAGE, "%s", error.text);
    }
    if (context->config->dedup_store == STORE_POSTGRES) {
        context->database = position_table_open(context->config->postgres_url);
    }
    context->dedup_remark = explain_dedup(context->config);
    enum exit_status status =
        client_await_cluster(context->client, context->timeout_ms, &error) == 0
            ? action->run(context)
            : cli_fail(EXIT_FAILED, "%s", error.text);
    for (size_t i = 0; i < context->group_count; i++) {
        description_free(&context->groups[i]);
    }
    if (context->database != NULL) {
        position_table_close(context->database);
    }
    free(context->dedup_remark);
    group_positions_close_client(context->client);
    return finish_output(status);
}

static enum exit_status run_group(struct invocation *invocation) {
    const struct action *action = actions;
    while (strcmp(action->name, invocation->operands[0]) != 0) {
        if (++action == actions + COUNT_OF(actions)) {
            return cli_fail(EXIT_USAGE, "choose list, describe, reset or delete, not %s",
                            invocation->operands[0]);
        }
    }
    struct group_context context = {
        .invocation = invocation,
        .json = cli_option(invocation, "json") != NULL,
        .execute = cli_option(invocation, "execute") != NULL,
    };
    struct error error;
    if (check_usage(action, invocation, &error) != 0 ||
        read_timeout(invocation, DEFAULT_CLUSTER_TIMEOUT, &context.timeout_ms, &error) != 0) {
        return cli_fail(EXIT_USAGE, "%s", error.text);
    }
    context.config = cli_load_config(invocation);
    return context.config != NULL ? run_action(action, &context) : EXIT_USAGE;
}

const struct command group_command = {
    .name = "group",
    .summary = "List, describe, reset or delete consumer groups",
    .details = "  list              every group of the cluster\n"
               "  describe [NAME]   members, offsets and lag\n"
               "  reset --to WHERE  move the config's group\n"
               "  delete [NAME]     forget a group and its positions\n\n"
               "Without a NAME it is the config's group, together with its retry group. reset and\n"
               "delete are dry runs without --execute, and are refused while members are live.",
    .operands = "list|describe|reset|delete [NAME]",
    .min_operands = 1,
    .max_operands = 2,
    .options =
        {
            {"to", "WHERE",
             "earliest, latest, kafka, postgres, an offset, or a time: 14h, 2026-03-01"},
            {"topic", "TOPIC", "reset only this topic (default: all of [main] topics)"},
            {"partition", "N", "reset only this partition"},
            {"drop-retries", NULL, "reset also gives up the records that wait in the retry topic"},
            {"execute", NULL, "do it"},
            {"json", NULL, "print JSON"},
            TIMEOUT_OPTION,
        },
    .run = run_group,
};
