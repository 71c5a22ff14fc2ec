/* Today's weir on what was written against version 1, or stored with it. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/postgres.h"
#include "tests/support/e2e/redis.h"
#include "tests/support/visitor.h"

#define FIXTURES "tests/fixtures/v1/"

static const char *output_topic;

/* With this test's names, and no newline at its end. */
static char *fixture(const char *name) {
    const char *text = keep(file_contents(formatted(FIXTURES "%s", name), 0));
    ck_assert_msg(*text != '\0', "there is no fixture %s", name);
    for (const char *at; (at = strchr(text, '$')) != NULL;) {
        text = formatted("%.*s%s%s", (int)(at - text), text, at[1] == 'G' ? the.group : the.topic,
                         at + strlen("$GROUP"));
    }
    return keep(strndup(text, strlen(text) - 1));
}

static void use_old_plugin(void) {
    output_topic = formatted("%s.out", the.topic);
    create_topic(the.topic, 1);
    create_topic(output_topic, 1);
    configure("main", "handler = %s",
              (char *)keep(realpath(BUILD_DIR "/" FIXTURES "plugin.so", NULL)));
    configure("handler", "output = %s", output_topic);
    configure("retry", "attempts = 5");
}

/* The stored samples speak of offsets up to 100, and of the event at offset 10. */
static void produce_orders(void) {
    for (int offset = 0; offset <= 100; offset++) {
        PRODUCE(.key = offset == 10 ? "a" : formatted("k%d", offset),
                .value = "{\"event_id\":\"e1\"}",
                .headers = HEADERS({.name = "origin", .value = "shop"}));
    }
}

static void run_to_the_end(struct instance *weir) {
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
}

static void load_records(void) {
    const char *const *for_ever = WORDS("retention.ms=-1");
    create_topic_with(the.retry_topic, 1, for_ever);
    create_topic_with(the.dlq_topic, 1, for_ever);
    create_topic_with(formatted("%s.replays", the.dlq_topic), 1, for_ever);
    char *lines = fixture("records.jsonl");
    for (const char *line; (line = strsep(&lines, "\n")) != NULL;) {
        json_t *record = json_loads(line, 0, NULL);
        struct message_header headers[16] = {0};
        size_t i;
        json_t *pair;
        json_array_foreach (json_object_get(record, "headers"), i, pair) {
            json_unpack(pair, "[ss]", &headers[i].name, &headers[i].value);
        }
        PRODUCE(.topic = text_in(record, "topic"), .timestamp_ms = number_in(record, "timestamp"),
                .key = text_in(record, "key"), .value = text_in(record, "value"),
                .headers = headers);
        json_decref(record);
    }
    flush_produced();
}

START_TEST(its_config_loads) {
    const char *program = BUILD_DIR "/weir", *config = FIXTURES "runtime.conf";
    struct child check = child_start((struct child_options){
        .arguments = WORDS(program, "check", "--offline", "-c", config),
        /* Its id spans several topics, which a config must now say. */
        .environment = WORDS("GROUP=shop", "WEIR_DEDUP_ACROSS_TOPICS=true"),
        .output = in_folder("check.log"),
    });
    ck_assert_int_eq(child_wait(&check), 0);
    const char *printed = keep(file_contents(in_folder("check.log"), 0));
    ck_assert_ptr_nonnull(strstr(printed, "topic = shop.retry\n"));
    ck_assert_ptr_nonnull(strstr(printed, "backoff = 100ms, 10s, 1h\n"));
}
END_TEST

START_TEST(its_commands_routes_and_metrics_are_there) {
    char *lines = fixture("commands");
    for (char *line; (line = strsep(&lines, "\n")) != NULL;) {
        struct printed help = weir_command(NULL, WORDS(strsep(&line, " "), "--help"));
        for (const char *flag; (flag = strsep(&line, " ")) != NULL;) {
            ck_assert_msg(strstr(help.output, formatted("%s ", flag)) != NULL, "%s is gone", flag);
        }
    }

    use_old_plugin();
    produce_orders();
    configure("admin", "listen = 127.0.0.1:0");
    struct instance *weir = start_weir();
    int port = port_of(weir);
    WAIT_UNTIL(scraped(port, "weir_partition_lag_records", "lane=\"main\"") == 0);
    const char *metrics = formatted("%s", visit(port, "/metrics").body);
    lines = fixture("metrics");
    for (const char *name; (name = strsep(&lines, "\n")) != NULL;) {
        ck_assert_msg(strstr(metrics, formatted("# TYPE %s ", name)) != NULL, "%s is gone", name);
    }
    for (const char *const *route = WORDS("/", "/status", "/healthz", "/readyz"); *route; route++) {
        ck_assert_int_eq(visit(port, *route).status, 200);
    }
    weir_command(weir, WORDS("drain"));
    ck_assert_int_eq(visit(port, "/drained").status, 200);
    stop_weir(weir);
}
END_TEST

START_TEST(its_plugin_runs_on_its_retry_records) {
    use_old_plugin();
    configure("main", "batch = %d", _i == 0 ? 1 : 10);
    load_records();
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    run_to_the_end(weir);
    ck_assert(has_logged(weir, "saw b: 0@1 of 1798230036000, attempt 1, 1 headers, shop"));
    ck_assert(has_logged(weir, "saw d: 0@3 of 1798230036000, attempt 2, 1 headers, shop"));
    ck_assert(has_logged(weir, "(rejected): a bad order"));
    ck_assert(has_logged(weir, formatted("assigned 1 of %s", the.topic)));
    ck_assert(has_logged(weir, formatted("handler: revoked 1 of %s", the.topic)));
    ck_assert(has_logged(weir, "closed its state"));
    struct messages emitted = read_topic(output_topic);
    ck_assert_uint_eq(emitted.count, 1);
    ck_assert_str_eq(emitted.items[0].value, "{\"event_id\":\"e4\"}");
}
END_TEST

START_TEST(its_dead_letters_and_their_journal_are_read) {
    use_old_plugin();
    load_records();
    json_t *open = json_loads(weir_command(NULL, WORDS("dlq", "list", "--json")).output, 0, NULL);
    ck_assert_str_eq(text_in(open, "key"), "c");
    ck_assert_int_eq(number_in(open, "offset"), 2);
    json_decref(open);
    ck_assert_int_eq(weir_command(NULL, WORDS("dlq", "replay")).exit_status, 0);
    struct messages retries = read_topic(the.retry_topic);
    ck_assert_uint_eq(retries.count, 3);
    ck_assert_str_eq(retries.items[2].key, "c");
}
END_TEST

static void assert_only_the_unfinished_ran(const struct instance *weir) {
    ck_assert_int_eq(times_logged(weir, "handler: saw "), 2);
    ck_assert_int_eq(times_matched(weir, "saw k50: 0@50 .* attempt 4,"), 1);
    ck_assert_int_eq(times_matched(weir, "saw k100: 0@100 .* attempt 1,"), 1);
}

START_TEST(its_commit_metadata_and_redis_keys_count) {
    use_old_plugin();
    produce_orders();
    set_committed(the.group, the.topic, 0, 10, fixture("commit-metadata"));
    use_redis("key, header:origin, json:/event_id");
    REDIS("SET", fixture("redis-key"), "1");
    struct instance *weir = start_weir();
    run_to_the_end(weir);
    assert_only_the_unfinished_ran(weir);
}
END_TEST

START_TEST(its_tables_count_after_a_migration) {
    use_old_plugin();
    produce_orders();
    use_empty_postgres(NULL);
    sql_file(FIXTURES "sql/001_dedup.sql");
    sql_file(FIXTURES "sql/002_positions.sql");
    sql("%s", fixture("rows.sql"));
    configure("dedup", "store = postgres");
    configure("dedup", "id = key, header:origin, json:/event_id");
    configure("commit", "mode = postgres");
    ck_assert_int_eq(weir_command(NULL, WORDS("migrate")).exit_status, 0);
    ck_assert_int_eq(sql_number("SELECT weir.first_time(md5('new'))::integer"), 1);
    struct instance *weir = start_weir();
    run_to_the_end(weir);
    assert_only_the_unfinished_ran(weir);
    ck_assert_int_eq(times_logged(weir, "in a transaction"), 2);

    struct messages emitted = read_topic(output_topic);
    int kept = 0;
    for (size_t i = 0; i < emitted.count; i++) {
        kept += emitted.items[i].key == NULL && strcmp(emitted.items[i].value, "kept") == 0;
    }
    ck_assert_int_eq(kept, 1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("version 1");
    add_scenario(suite, its_config_loads, "");
    add_scenario(suite, its_commands_routes_and_metrics_are_there, "");
    add_scenario_loop(suite, its_plugin_runs_on_its_retry_records, "", 2);
    add_scenario(suite, its_dead_letters_and_their_journal_are_read, "");
    add_scenario(suite, its_commit_metadata_and_redis_keys_count, "");
    add_scenario(suite, its_tables_count_after_a_migration, "");
    return suite;
}
