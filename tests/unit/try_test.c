/* `weir try`, as typed in a shell, and the example order handler through it. */
#include <jansson.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "tests/support/pool_rig.h"

#define SCRIPT "--handler script.so "
#define ORDERS "--handler orders.so "
#define DESCRIBE "{\"topic\":\"describe\",\"timestamp\":5,"

static void write_file(const char *name, const char *text) {
    char *path = xasprintf("%s/%s", rig.folder, name);
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    fclose(file);
    free(path);
}

/* Runs in the rig's folder, with `input` in the file "in". Both outputs go to the file "out". */
static int try(const char *arguments, const char *input) {
    write_file("in", input);
    char *command =
        xasprintf("build=$(cd " BUILD_DIR " && pwd) && cd %s && "
                  "ln -sf \"$build/tests/plugins/pool_script.so\" script.so && "
                  "ln -sf \"$build/handlers/orders.so\" \"$build\"/tests/plugins/pool_*.so . && "
                  "\"$build/weir\" try %s >out 2>&1",
                  rig.folder, arguments);
    int status = system(command);
    free(command);
    ck_assert_msg(strstr(rig_read("out"), "Sanitizer") == NULL, "%.2000s", rig_read("out"));
    return WEXITSTATUS(status);
}

static void expect_output(const char *part) {
    ASSERT_CONTAINS(rig_read("out"), part);
}

static void write_config(const char *main_settings) {
    char *text = xasprintf("[kafka]\nbootstrap.servers = 127.0.0.1:1\ngroup.id = g\n"
                           "[main]\ntopics = ^x.*$, orders\nhandler = script.so\n%s\n"
                           "[handler]\nfolder = %s\ncolour = red\n",
                           main_settings, rig.folder);
    write_file("runtime.conf", text);
    free(text);
}

static const char *const modes[] = {SCRIPT "in", SCRIPT "--in-process in"};

static const struct {
    const char *line, *description;
} formats[] = {
    {DESCRIBE "\"note\":{\"any\":1}}", "0@0 t5 a1 null null\n"},
    {DESCRIBE "\"key\":\"\",\"value\":null,\"headers\":null}", "0@1 t5 a1 <> null\n"},
    {DESCRIBE "\"partition\":3,\"offset\":9007199254740993,\"attempt\":4}",
     "3@9007199254740993 t5 a4 null null\n"},
    {DESCRIBE "\"key\":\"a\\u0000\\\"\",\"value\":\"\\u00e9\"}", "<a%00\"> <%c3%a9>\n"},
    {DESCRIBE "\"key\" : 42 ,\"value\":\t{\"value\": 19.99, \"\xc3\xa9\":[1e2]} }",
     "<42> <{\"value\": 19.99, \"%c3%a9\":[1e2]}>\n"},
    {DESCRIBE "\"key\":\"\xc3\xa9\",\"val\\u0075e\":false}", "<%c3%a9> <false>\n"},
    {DESCRIBE "\"key_base64\":\"AP8=\",\"value_base64\":\"+/+/aA\"}", "<%00%ff> <%fb%ff%bfh>\n"},
    {DESCRIBE "\"key_base64\":\"\",\"value_base64\":null}", "0@7 t5 a1 <> null\n"},
    {DESCRIBE "\"headers\":{\"b\":\"1\",\"a\":null}}", "null b=<1> a=null\n"},
    {DESCRIBE "\"headers\":[{\"name\":\"a\",\"value\":\"\"},{\"name\":\"a\",\"value_base64\":"
              "\"gA==\"},{\"name\":\"a\"}]}",
     "null a=<> a=<%80> a=null\n"},
};

START_TEST(lines_become_records) {
    char input[4096] = "";
    for (size_t i = 0, size = 0; i < COUNT_OF(formats); i++) {
        size += (size_t)snprintf(input + size, sizeof input - size, "%s\n", formats[i].line);
    }
    ck_assert_int_eq(try(modes[_i], input), 1);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        expect_output(formats[i].description);
    }
    expect_output("10 records: 10 failed\n");
}

START_TEST(what_kcat_and_rpk_print_becomes_records) {
    const char *input =
        "{\"topic\":\"describe\",\"partition\":1,\"offset\":4,\"tstype\":\"create\",\"ts\":7,"
        "\"broker\":1,\"headers\":[\"a\",\"b\",\"a\",null],\"key\":\"k\","
        "\"payload\":\"{\\\"id\\\":1}\"}\n"
        "{\"topic\":\"describe\",\"ts\":8,\"headers\":{\"a\":[\"1\",\"2\"]},\"key\":null,"
        "\"payload\":\"\\u0000\xff\"}\n"
        "{\n  \"topic\": \"describe\",\n  \"key\": \"k\",\n  \"value\": "
        "\"\\u003c\\ud83d\\ude00\",\n"
        "  \"headers\": [\n    {\n      \"key\": \"a\",\n      \"value\": \"b\"\n    }\n  ],\n"
        "  \"timestamp\": 9,\n  \"partition\": 2,\n  \"offset\": 5\n}\n"
        "{\"topic\":\"describe\",\"timestamp\":10,\"partition\":2,\"offset\":6}\n";
    ck_assert_int_eq(try(SCRIPT "in", input), 1);
    expect_output("1@4 t7 a1 <k> <{\"id\":1}> a=<b> a=null\n");
    expect_output("0@1 t8 a1 null <%00%ff> a=<1> a=<2>\n");
    expect_output("2@5 t9 a1 <k> <<%f0%9f%98%80> a=<b>\nline 17 ");
    expect_output("2@6 t10 a1 null null\n4 records: 4 failed\n");
}

/* A parser that builds a tree refuses each of these. */
START_TEST(a_value_is_passed_on_unparsed) {
    const char *value = "[1e999,18446744073709551616,{\"a\":1,\"a\":2}]";
    char *input = xasprintf(DESCRIBE "\"value\":%s}", value);
    ck_assert_int_eq(try(SCRIPT "in", input), 1);
    free(input);
    expect_output(value);
}

START_TEST(endless_headers_are_refused) {
    char *input;
    size_t size;
    FILE *text = open_memstream(&input, &size);
    fputs("{\"headers\":[", text);
    for (int i = 0; i < 1000000; i++) {
        fputs("\"\",\"\",", text);
    }
    fputs("\"\",\"\"]}", text);
    fclose(text);
    ck_assert_int_eq(try(SCRIPT "in", input), 1);
    free(input);
    expect_output("header 1000001: a record may have 1000000");
}

START_TEST(files_as_people_save_them) {
    const char *input = "\xef\xbb\xbf{\"value\":[]}\r\n\r\n \t\n  {\"value\":\"ok\"}";
    ck_assert_int_eq(try(SCRIPT "- <in", input), 0);
    expect_output("line 4    ok");
    expect_output("2 records: 2 ok\n");
}

static const struct {
    const char *line, *message;
} bad_lines[] = {
    {"{", "write one JSON object on each line"},
    {"{} {}", "write one JSON object on each line"},
    {"{\"key\":1,\"key\":2}", "duplicate"},
    {"[1]", "not an object; write each record as"},
    {"{\"order_id\":\"o1\"}", "no member \"order_id\"; put the event under \"value\""},
    {"{\"\\u001b[2J\":1}", "no member \"\\x1b[2J\""},
    {"{\"value\":\"a\",\"value_base64\":\"YQ==\"}", "keep one"},
    {"{\"key_base64\":\"Y=Q=\"}", "\"key_base64\" is not base64"},
    {"{\"value_base64\":\"Y\"}", "is not base64"},
    {"{\"value_base64\":7}", "is not base64"},
    {"{\"headers\":\"a\"}", "an array or an object"},
    {"{\"headers\":[{\"name\":\"a\"},3]}", "header 2: write each header as"},
    {"{\"headers\":{\"a\":1}}", "put it in quotes"},
    {"{\"topic\":1}", "a name in quotes"},
    {"{\"partition\":2147483648}", "from 0 to 2147483647"},
    {"{\"offset\":\"1\"}", "without quotes"},
    {"{\"attempt\":0}", "from 1 to"},
    {"{\"offset\":9223372036854775808}", "from 0 to"},
    {"{\"value\":1,\"payload\":2}", "keep one"},
    {"{\"headers\":[\"a\",\"b\",\"c\"]}", "header 2: write each header as"},
    {"{\"offset\":1,\"epoch\":2,\"value\":3}", "no member \"epoch\"; rename or remove it"},
    {"{\"payload\":{},\"value_schema_id\":7}", "run kcat without -s"},
    {"{\"value_size\":7}", "without --meta-only"},
    {"{\"key\":\"k\",\"pointer\":\"expired\"}", "only points at a record"},
    {"{\"expect\":\"fine\"}", "\"expect\" must be one of"},
    {"{\"expect\":1}", "\"expect\" must be one of"},
    {"{\"replay\":\"true\"}", "true or false"},
    {"{\"id\":7,\"value\":1}", "put the event under"},
    {"{\"id\":\"0123456789abcdef0123456789abcdef\"}", "put the event under"},
    {"{\"records\":[]}", "jq -c '.records[]'"},
    {"[\n  {\n  }\n]", "jq -c '.[]'"},
};

START_TEST(a_bad_line_is_named_and_the_rest_still_run) {
    char *input = xasprintf("{}\n%s\n{}\n", bad_lines[_i].line);
    ck_assert_int_eq(try(SCRIPT "in", input), 1);
    free(input);
    expect_output("weir: in:2: ");
    expect_output(bad_lines[_i].message);
    expect_output("2 records: 2 ok; 1 bad line\n");
}

START_TEST(input_that_cannot_be_used) {
    ck_assert_int_eq(try(SCRIPT "in", "\xff\xfe{"), 1);
    expect_output("save it as UTF-8");
    ck_assert_int_eq(try(SCRIPT "in", "\n"), 1);
    expect_output("in has no records");
    ck_assert_int_eq(try(SCRIPT ".", ""), 1);
    expect_output("Is a directory");
    ck_assert_int_eq(try(SCRIPT "absent", ""), 2);
    expect_output("cannot read absent");
    ck_assert_int_eq(try("in", "{}"), 2);
    expect_output("runtime.conf");
    ck_assert_int_eq(try("-c absent.conf " SCRIPT "in", "{}"), 2);
    expect_output("absent.conf");
    ck_assert_int_eq(try("--handler absent.so in", "{}"), 1);
    expect_output("cannot read the handler ./absent.so");
    ck_assert_int_eq(try("--handler absent.so --in-process in", "{}"), 1);
    expect_output("cannot read the handler ./absent.so");
}

START_TEST(crashes_and_hangs_are_outcomes) {
    write_config("deadline = 1s\ngrace = 10ms");
    ck_assert_int_eq(try("in", "{\"value\":\"segfault\"}\n{\"value\":\"block\"}\n"
                               "{\"value\":\"say:\\u001b reject\"}\n{\"value\":\"unavailable\"}\n"
                               "{}\n"),
                     1);
    expect_output("ms  the handler died of SIGSEGV");
    expect_output("ms  cancelled at the 1000ms deadline");
    expect_output("ms  \\x1b\n");
    expect_output("5 records: 1 ok, 1 timeout, 1 crash, 1 rejected, 1 unavailable\n");
}

START_TEST(settings_hooks_and_logs_work) {
    write_config("");
    const char *input = "{\"value\":\"log:1 setting:colour retry\"}\n{\"partition\":1}\n{}\n";
    ck_assert_int_eq(try(modes[_i], input), 1);
    expect_output("ms  red\n");
    expect_output("orders[0]@0: handler: a line");
    ck_assert_int_eq(rig_count("open in"), 1);
    ck_assert_str_eq(strchr(rig_read("journal"), '\n'),
                     "\nassigned 1: orders/0 to orders/0\nassigned 1: orders/1 to orders/1\n"
                     "revoked 2: orders/0 to orders/1\nclose own\n");
}

START_TEST(in_process_has_no_deadline) {
    write_config("deadline = 1ms\ngrace = 1ms");
    ck_assert_int_eq(try("--in-process in", "{\"value\":\"poll:0 sleep:50 retry\"}"), 1);
    expect_output("ms  slept=1\n");
    ck_assert_int_eq(rig_count("ready 0 for 0"), 1);
}

START_TEST(a_dependency_that_is_down_is_not_waited_for) {
    write_config("");
    rig_touch("open-waits");
    ck_assert_int_eq(try(modes[_i], "{}\n"), 1);
    expect_output("weir: what the handler depends on is unavailable: the app is not up");
}

START_TEST(emitted_records_are_printed_as_text) {
    const char *input = "{\"key\":\"\\u001b\",\"value\":\"emit:0\"}\n{\"value\":\"emit:2\"}\n"
                        "{\"value\":\"emit:1 retry\"}\n";
    ck_assert_int_eq(try(modes[_i], input), 1);
    expect_output("ms\n  emit to out: key '\\x1b', value '', header 'from'='try'\n");
    expect_output("ms\n  emit to out: key null, value '11', header 'from'='try'\n");
    expect_output("WEIR_RETRY\n3 records");
    expect_output("other effects are real");
}

START_TEST(ids_are_shown_and_a_rule_that_fits_no_record_fails) {
    write_config(
        "[dedup]\nstore = redis\nid = topic, json:/id\n[redis]\nurl = redis://127.0.0.1:1");
    ck_assert_int_eq(try("in", "{\"value\":{\"id\":1}}\n{\"value\":{}}\n{\"value\":{\"id\":1}}\n"),
                     0);
    expect_output("ms\n  id ");
    expect_output(
        "ms\n  no id, so it is deduplicated by position alone: json:/id: it is missing\n");
    expect_output("line 3    duplicate");

    ck_assert_int_eq(try("in", "{\"value\":{\"ID\":1}}\n{\"value\":{\"ID\":2}}\n"), 1);
    expect_output("2 records: 2 ok\n");
    expect_output("no record has an id");
}

START_TEST(expectations_decide_the_exit_status) {
    ck_assert_int_eq(try(modes[_i], "{\"value\":\"reject\",\"expect\":\"reject\"}\n"
                                    "{\"value\":\"retry\",\"expect\":\"retry\"}\n"
                                    "{\"value\":\"retry\",\"expect\":\"failed\"}\n"
                                    "{\"value\":\"unavailable\",\"expect\":\"unavailable\"}\n"
                                    "{\"expect\":null}\n"),
                     0);
    expect_output("; 4 of 4 as expected\n");
    ck_assert_int_eq(try(modes[_i], "{\"expect\":\"reject\"}\n{\"expect\":\"ok\"}\n"), 1);
    expect_output("ms\n  but the line expects reject\nline 2 ");
    expect_output("2 records: 2 ok; 1 of 2 as expected\n");
}

START_TEST(json_has_one_object_for_each_line_and_nothing_else) {
    const char *input = "{\"key\":{\"n\": 19.990},\"value\":\"emit:1\"}\n"
                        "{\"key_base64\":\"/w==\",\"value\":\"emit:1\"}\n"
                        "{\"key\":\"[1,\\n2]\",\"value\":\"emit:1\"}\n"
                        "{\"value\":\"say:\\u001b reject\",\"expect\":\"reject\"}\n"
                        "nonsense\n";
    char *arguments = xasprintf("--json %s 2>errors >lines; exit", modes[_i]);
    ck_assert_int_eq(try(arguments, input), 1);
    free(arguments);
    ASSERT_CONTAINS(rig_read("errors"), "4 records: 3 ok, 1 rejected");
    static const char *const parts[] = {
        "\"emits\":[{\"topic\":\"out\",\"key\":{\"n\": 19.990},\"value\":\"0\","
        "\"headers\":[{\"name\":\"from\",\"value\":\"try\"}]}]}",
        "\"key_base64\":\"/w==\",",
        "\"key\":\"[1,\\n2]\",",
        "{\"line\":4,\"verdict\":\"reject\",\"expect\":\"reject\",\"passed\":true,"
        "\"error\":\"\\u001B\",\"id\":\"",
        "{\"line\":5,\"verdict\":\"invalid\",\"expect\":null,\"passed\":false,\"error\":\"this is",
    };
    char *lines = xstrdup(rig_read("lines"));
    char *rest = lines;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *line = strsep(&rest, "\n");
        ASSERT_CONTAINS(line, parts[i]);
        json_t *object = json_loads(line, 0, NULL);
        ck_assert_msg(json_is_object(object), "not JSON: %s", line);
        json_decref(object);
    }
    ck_assert_str_eq(rest, "");
    free(lines);
}

/* The idempotency key of the only line. */
static struct error id_of(const char *line) {
    ck_assert_int_eq(try("--json in", line), 0);
    expect_output("\"id\":\"");
    struct error key;
    error_set(&key, "%.32s", strstr(rig_read("out"), "\"id\":\"") + strlen("\"id\":\""));
    return key;
}

START_TEST(only_a_position_that_is_given_has_the_key_of_a_real_record) {
    write_config(_i == 0 ? "" : "[dedup]\nid = position");
    const char *real = "{\"topic\":\"orders\",\"partition\":0,\"offset\":0,\"timestamp\":5}";
    struct error key = id_of(real);
    struct error again = id_of(real);
    struct error made_up = id_of("{\"timestamp\":5}");
    ck_assert_str_eq(key.text, again.text);
    ck_assert_str_ne(key.text, made_up.text);
}

START_TEST(without_a_store_copies_share_a_key_and_all_run) {
    write_config("[dedup]\nid = key");
    char *shown = xasprintf("ms\n  Weir-Id %s\nline 2    ok", id_of("{\"key\":\"a\"}").text);
    ck_assert_int_eq(try("in", "{\"key\":\"a\",\"offset\":9}\n{\"key\":\"a\"}\n{}\n"), 0);
    expect_output(shown);
    free(shown);
    expect_output("no id, so it is identified by position alone: key: it is null\n");
    ck_assert_int_eq(try("in", "{}\n"), 1);
    expect_output("no record has an id");
}

START_TEST(a_pending_call_is_waited_for) {
    write_config("");
    const char *input = "{\"value\":\"emit\\u0000\"}\n{\"value\":\"early\\u0000\"}\n"
                        "{\"value\":\"reject\\u0000\"}\n";
    ck_assert_int_eq(
        try(_i == 0 ? "--handler pool_pending.so in" : "--handler pool_pending.so --in-process in",
            input),
        1);
    expect_output("ms\n  emit to out: key null, value '000', header 'from'=''\nline 2    ok");
    expect_output("3 records: 2 ok, 1 rejected\n");
}

START_TEST(the_pending_handler_of_the_manual_works) {
    char *command = xasprintf("sed -n '/^## Pending calls/,/^WEIR_HANDLER/p' docs/handlers.md | "
                              "sed '1,/^```c/d' | cc -x c - -std=c99 -Wall -Werror -pthread "
                              "-shared -fPIC -fvisibility=hidden -I handlers -o %s/manual.so",
                              rig.folder);
    ck_assert_int_eq(system(command), 0);
    free(command);
    write_config("");
    struct error id = id_of("{\"timestamp\":5}");
    ck_assert_int_eq(try("--handler manual.so in", "{\"timestamp\":5}"), 0);
    expect_output("emit to receipts: key null, value '");
    expect_output(id.text);
}

START_TEST(a_batch_ends_when_it_is_full_and_at_a_repeated_key_or_a_bad_line) {
    const char *input =
        "{}\n{}\n{}\n{\"key\":\"a\"}\n{\"key\":\"b\"}\n{\"key\":\"a\"}\nbad\n{}\n{}\n";
    ck_assert_int_eq(try("--handler pool_batch_only.so --batch 3 --json in", input), 1);
    static const char *const errors[] = {"1 of 3", "2 of 3",  "3 of 3", "1 of 2", "2 of 2",
                                         "1 of 1", "this is", "1 of 2", "2 of 2"};
    const char *rest = rig_read("out");
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        rest = strstr(rest, "\"error\":\"");
        ck_assert_ptr_nonnull(rest);
        rest += strlen("\"error\":\"");
        ck_assert_msg(strncmp(rest, errors[i], strlen(errors[i])) == 0, "%zu: %.200s", i, rest);
    }
}

START_TEST(a_batch_has_no_two_copies_and_a_crash_costs_one_line) {
    write_config(
        "[dedup]\nstore = redis\nid = topic, header:id\n[redis]\nurl = redis://127.0.0.1:1");
    const char *input = "{\"headers\":{\"id\":\"1\"}}\n"
                        "{\"value\":\"segfault\",\"expect\":\"crash\"}\n"
                        "{\"headers\":{\"id\":\"1\"},\"expect\":\"duplicate\"}\n";
    ck_assert_int_eq(try("--batch 10 in", input), 0);
    expect_output("3 records: 1 ok, 1 crash, 1 duplicate");
}

START_TEST(a_batch_needs_a_number_a_host_and_a_batch_handler) {
    ck_assert_int_eq(try(SCRIPT "--batch 0 in", "{}"), 2);
    expect_output("from 1 to 10000");
    ck_assert_int_eq(try(SCRIPT "--batch 2 --in-process in", "{}"), 2);
    expect_output("one record");
    ck_assert_int_eq(try("--handler pool_level_one.so --batch 2 in", "{}"), 1);
    expect_output("handle_batch");
}

START_TEST(a_hook_that_keeps_crashing_ends_the_run) {
    write_config("");
    rig_touch("assigned-crashes");
    ck_assert_int_eq(try("in", "{}\n"), 1);
    expect_output("weir: in:1: the handler died of SIGSEGV (Segmentation fault) in a hook");
}

START_TEST(the_sample_orders_succeed) {
    char *samples = realpath("handlers/orders.jsonl", NULL);
    char *arguments = xasprintf(ORDERS "'%s'", samples);
    ck_assert_int_eq(try(arguments, ""), 0);
    expect_output("4 records: 4 ok\n");
    free(arguments);
    free(samples);
}

START_TEST(bad_orders_are_rejected_without_their_values) {
    const char *input =
        "{}\n"
        "{\"value\":\"\"}\n"
        "{\"value\":\"{\\\"card\\\":SECRET}\"}\n"
        "{\"value\":[\"SECRET\"]}\n"
        "{\"value\":{\"event_id\":\"SECRET\",\"order_id\":7,\"event_type\":\"paid\"}}\n"
        "{\"value\":{\"event_id\":\"e\",\"order_id\":\"o\",\"event_type\":\"SECRET\"}}\n";
    ck_assert_int_eq(try(ORDERS "in", input), 1);
    expect_output("tombstone");
    expect_output("not valid JSON");
    expect_output("not a JSON object");
    expect_output("order_id is missing");
    expect_output("event_type is not");
    expect_output("6 records: 6 rejected\n");
    ck_assert_ptr_null(strstr(rig_read("out"), "SECRET"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("try");
    TCase *input = rig_case(suite, "input");
    tcase_add_loop_test(input, lines_become_records, 0, COUNT_OF(modes));
    tcase_add_test(input, what_kcat_and_rpk_print_becomes_records);
    tcase_add_test(input, a_value_is_passed_on_unparsed);
    tcase_add_test(input, endless_headers_are_refused);
    tcase_add_test(input, files_as_people_save_them);
    tcase_add_loop_test(input, a_bad_line_is_named_and_the_rest_still_run, 0, COUNT_OF(bad_lines));
    tcase_add_test(input, input_that_cannot_be_used);

    TCase *running = rig_case(suite, "running");
    tcase_add_test(running, crashes_and_hangs_are_outcomes);
    tcase_add_loop_test(running, settings_hooks_and_logs_work, 0, COUNT_OF(modes));
    tcase_add_test(running, in_process_has_no_deadline);
    tcase_add_loop_test(running, a_dependency_that_is_down_is_not_waited_for, 0, COUNT_OF(modes));
    tcase_add_loop_test(running, emitted_records_are_printed_as_text, 0, COUNT_OF(modes));
    tcase_add_test(running, ids_are_shown_and_a_rule_that_fits_no_record_fails);
    tcase_add_loop_test(running, expectations_decide_the_exit_status, 0, COUNT_OF(modes));
    tcase_add_loop_test(running, json_has_one_object_for_each_line_and_nothing_else, 0,
                        COUNT_OF(modes));
    tcase_add_loop_test(running, only_a_position_that_is_given_has_the_key_of_a_real_record, 0, 2);
    tcase_add_test(running, without_a_store_copies_share_a_key_and_all_run);
    tcase_add_loop_test(running, a_pending_call_is_waited_for, 0, COUNT_OF(modes));
    tcase_add_test(running, the_pending_handler_of_the_manual_works);
    tcase_add_test(running, a_batch_ends_when_it_is_full_and_at_a_repeated_key_or_a_bad_line);
    tcase_add_test(running, a_batch_has_no_two_copies_and_a_crash_costs_one_line);
    tcase_add_test(running, a_batch_needs_a_number_a_host_and_a_batch_handler);
    tcase_add_test(running, a_hook_that_keeps_crashing_ends_the_run);

    TCase *orders = rig_case(suite, "orders");
    tcase_add_test(orders, the_sample_orders_succeed);
    tcase_add_test(orders, bad_orders_are_rejected_without_their_values);
    return suite;
}
