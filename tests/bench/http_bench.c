/* The HTTP handler beside wrk: the same POST over the same number of connections to one server. */
#include <stdio.h>
#include <unistd.h>

#include "admin/table.h"
#include "tests/support/bench.h"
#include "tests/support/http/trial.h"

enum {
    CONNECTIONS = 64,
    PARTITIONS = 6,
    WRK_SECONDS = 10,
    DELAY_MS = 5,
    RECORDS_WITH_DELAY = 120000,
    RECORDS_AT_ONCE = 400000,
};

struct target {
    const char *url;
    int64_t records;
};

static void write_text(const char *name, const char *text) {
    FILE *file = fopen(in_folder(name), "we");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    ck_assert_int_eq(fclose(file), 0);
}

static const char *run_to_end(const char *const *arguments) {
    const char *log = in_folder("tool.log");
    struct child tool = child_start((struct child_options){.arguments = arguments, .output = log});
    ck_assert_msg(child_wait(&tool) == 0, "%s failed: see tool.log", arguments[0]);
    return keep(file_contents(log, 0));
}

/* Debian keeps nginx in /usr/sbin. */
static void install_tools(void) {
    setenv("PATH", formatted("%s:/usr/sbin", getenv("PATH")), 1);
    run_to_end(WORDS("scripts/deps", "programs", "wrk=wrk", "nginx=nginx-light"));
}

static void write_wrk_script(void) {
    write_text("post.lua",
               formatted("wrk.method = 'POST'\n"
                         "wrk.body = string.rep('x', %d)\n"
                         "for name, value in pairs{\n"
                         "  ['User-Agent'] = 'weir/0.0.0', Accept = '*/*',\n"
                         "  ['Content-Type'] = 'application/octet-stream',\n"
                         "  ['Weir-Topic'] = '%s', ['Weir-Partition'] = '0',\n"
                         "  ['Weir-Offset'] = '10000', ['Weir-Timestamp'] = '1700000000000',\n"
                         "  ['Weir-Attempt'] = '1', ['Weir-Time-Left-Ms'] = '2000',\n"
                         "  ['Weir-Key'] = 'order-10000',\n"
                         "} do wrk.headers[name] = value end\n",
                         BENCH_VALUE_SIZE, the.topic));
}

static struct sample run_wrk(const void *argument) {
    const struct target *target = argument;
    const char *output = run_to_end(WORDS(
        "wrk", "--threads", "2", "--connections", formatted("%d", CONNECTIONS), "--duration",
        formatted("%d", (int)scaled(WRK_SECONDS)), "--script", in_folder("post.lua"), target->url));
    ASSERT_LACKS(output, "Non-2xx");
    ASSERT_LACKS(output, "Socket errors");
    const char *label = "Requests/sec:";
    ASSERT_HAS(output, label);
    return (struct sample){.rate = strtod(strstr(output, label) + strlen(label), NULL)};
}

static struct sample run_weir(const void *argument) {
    return MEASURE_WEIR(.handled = ((const struct target *)argument)->records);
}

static void compare_on(const char *server, struct target target) {
    fill_topic(PARTITIONS, target.records);
    write_wrk_script();
    use_weir_defaults();
    use_url(target.url);
    configure("main", "workers = %d", CONNECTIONS);
    struct contender contenders[] = {
        {.name = "wrk", .run = run_wrk, .argument = &target},
        {.name = "weir", .run = run_weir, .argument = &target},
    };
    compare(formatted("%s POSTs of %d bytes on %d connections to %s",
                      phrase_count(target.records).text, BENCH_VALUE_SIZE, CONNECTIONS, server),
            contenders, COUNT_OF(contenders));
}

START_TEST(an_app_that_answers_after_5_ms) {
    install_tools();
    const char *url = app_start((struct app_options){.for_benchmark = true, .delay_ms = DELAY_MS});
    compare_on("an app that answers after 5 ms (target: 85% of wrk)",
               (struct target){url, scaled(RECORDS_WITH_DELAY)});
}
END_TEST

/* One process, so that it dies with the benchmark. It shares the port that app_reserve holds. */
static struct child start_nginx(const char *url) {
    const char *address = url + strlen("http://");
    write_text("nginx.conf",
               formatted("daemon off; master_process off; pid nginx.pid; events {}\n"
                         "http {\n"
                         "  access_log off; keepalive_requests 1000000000;\n"
                         "  client_body_temp_path temp; proxy_temp_path temp;\n"
                         "  fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;\n"
                         "  server { listen %.*s reuseport; return 204; }\n"
                         "}\n",
                         (int)strcspn(address, "/"), address));
    struct child nginx = child_start((struct child_options){
        .arguments = WORDS("nginx", "-p", the.folder, "-c", "nginx.conf", "-e", "stderr"),
        .output = in_folder("nginx.log"),
    });
    WAIT_UNTIL(access(in_folder("nginx.pid"), F_OK) == 0);
    return nginx;
}

START_TEST(nginx_answering_at_once) {
    install_tools();
    const char *url = app_reserve((struct app_options){0});
    struct child nginx = start_nginx(url);
    compare_on("nginx answering at once", (struct target){url, scaled(RECORDS_AT_ONCE)});
    child_kill(&nginx);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("HTTP benchmark");
    add_benchmark(suite, an_app_that_answers_after_5_ms);
    add_benchmark(suite, nginx_answering_at_once);
    return suite;
}
