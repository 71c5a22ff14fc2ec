/* weir group describe. The text is printed from the JSON, so the two cannot differ. */
#include <string.h>

#include "admin/table.h"
#include "cli/group/group.h"
#include "kafka/topic_bounds.h"

static json_t *members_json(const struct group_description *group) {
    json_t *members = json_array();
    for (size_t i = 0; i < group->info.members; i++) {
        const struct group_member *member = &group->members[i];
        json_array_append_new(members,
                              json_pack("{so so so so si}", "id", json_clean_string(member->id),
                                        "client_id", json_clean_string(member->client_id), "host",
                                        json_clean_string(member->host), "instance_id",
                                        json_clean_string(member->instance_id), "partitions",
                                        member->assignment->cnt));
    }
    return members;
}

static json_t *owner_of(const struct group_description *group,
                        const rd_kafka_topic_partition_t *at) {
    for (size_t i = 0; i < group->info.members; i++) {
        if (rd_kafka_topic_partition_list_find(group->members[i].assignment, at->topic,
                                               at->partition) != NULL) {
            return json_clean_string(group->members[i].id);
        }
    }
    return json_null();
}

static json_t *group_json(const struct group_context *context,
                          const struct group_description *group) {
    rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_copy(group->positions);
    struct error error;
    /* What is known of a group is worth showing even while a partition has no leader. */
    if (offsets_look_up(context->client, ends, RD_KAFKA_OFFSET_END, context->timeout_ms, &error) !=
        0) {
        log_warn(NULL, "some lags of group %s are unknown: %s", group->name, error.text);
    }
    json_t *partitions = json_array();
    json_int_t total_lag = 0;
    for (int i = 0; i < ends->cnt; i++) {
        const rd_kafka_topic_partition_t *at = &group->positions->elems[i];
        int64_t end = ends->elems[i].offset;
        int64_t lag = at->offset >= 0 && end >= 0 ? MAX(end - at->offset, 0) : -1;
        total_lag += MAX(lag, 0);
        json_array_append_new(partitions,
                              json_pack("{so si so so so so}", "topic",
                                        json_clean_string(at->topic), "partition", at->partition,
                                        "offset", json_known(at->offset), "end", json_known(end),
                                        "lag", json_known(lag), "member", owner_of(group, at)));
    }
    rd_kafka_topic_partition_list_destroy(ends);
    return json_pack("{so ss so ss sI so so}", "group", json_clean_string(group->name), "state",
                     group->info.state, "assignor", json_clean_string(group->info.assignor),
                     "positions_in", group->in_database ? "postgres" : "kafka", "lag", total_lag,
                     "members", members_json(group), "partitions", partitions);
}

static void print_group(const struct group_description *group, const json_t *json) {
    print_line(stdout, "%s: %s, %zu member%s%s%s, lag %s%s", group->name, group->info.state,
               group->info.members, group->info.members == 1 ? "" : "s",
               group->info.assignor[0] != '\0' ? ", assignor " : "", group->info.assignor,
               phrase_count(json_integer_value(json_object_get(json, "lag"))).text,
               group->in_database ? ", positions in Postgres" : "");
    print_rows(json_object_get(json, "partitions"), "lrrrrl",
               "TOPIC|PARTITION|OFFSET|END|LAG|MEMBER",
               (const char *const[]){"topic", "partition", "offset", "end", "lag", "member"});
    print_rows(json_object_get(json, "members"), "lllrl", "MEMBER|CLIENT|HOST|PARTITIONS|INSTANCE",
               (const char *const[]){"id", "client_id", "host", "partitions", "instance_id"});
}

static void warn_of_doubt(const struct group_positions *stored) {
    for (int i = 0; i < stored->chosen->cnt; i++) {
        if (group_positions_choice(stored, i) == CHOICE_IN_DOUBT) {
            struct error doubt;
            group_positions_explain_doubt(stored, i, &doubt);
            log_warn(NULL, "%s", doubt.text);
            return;
        }
    }
}

enum exit_status run_group_describe(struct group_context *context) {
    struct error error;
    if (read_descriptions(context, &error) != 0) {
        return cli_fail(EXIT_FAILED, "%s", error.text);
    }
    json_t *groups = json_array();
    for (const struct group_description *group = context->groups;
         group < context->groups + context->group_count; group++) {
        if (!description_exists(group)) {
            continue;
        }
        warn_of_doubt(&group->stored);
        json_t *json = group_json(context, group);
        if (!context->json) {
            fputs(json_array_size(groups) > 0 ? "\n" : "", stdout);
            print_group(group, json);
        }
        json_array_append_new(groups, json);
    }
    bool exists = json_array_size(groups) > 0;
    if (context->json && exists) {
        print_json(json_pack("{sO}", "groups", groups));
    }
    json_decref(groups);
    return exists ? EXIT_DONE
                  : cli_fail(EXIT_FAILED, "group %s does not exist; see `weir group list`",
                             context->groups[0].name);
}
