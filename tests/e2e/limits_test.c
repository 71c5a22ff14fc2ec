/* weir under the system's limits on tasks, descriptors, file size and address space. */
#include <sys/resource.h>

#include "tests/support/e2e.h"
#include "tests/support/limited.h"

/* These words follow env(1), so they can name a program that runs weir. */
static struct instance *start_limited(const char *limit) {
    return START_WEIR(.environment = WORDS("prlimit", limit));
}

static const struct {
    const char *limit, *script, *mode, *logged;
} leaks[] = {
    {"--nproc=150", "leak-threads", "watermark", "running out of threads"},
    {"--nproc=150", "leak-threads", "transaction", "running out of threads"},
    {"--nofile=128", "leak-descriptors", "watermark", "running out of descriptors"},
};

START_TEST(a_handler_that_leaks_harms_only_its_host) {
    count_tasks_apart();
    create_topic(the.topic, 1);
    produce_many(400, leaks[_i].script);
    configure("main", "handler = %s", test_plugin("pool_script"));
    configure("commit", "mode = %s", leaks[_i].mode);
    configure("retry", "topic = none");
    configure("retry", "attempts = 1");
    struct instance *weir = start_limited(leaks[_i].limit);
    WAIT_UNTIL(has_exited(weir) || lag_of(the.group, the.topic) == 0);
    ck_assert(!has_exited(weir));
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
    ck_assert(has_logged(weir, leaks[_i].logged));
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), 1);
    stop_weir(weir);
}
END_TEST

START_TEST(a_running_weir_needs_no_new_thread) {
    count_tasks_apart();
    create_topic(the.topic, 1);
    configure("commit", "mode = transaction");
    configure("retry", "topic = none");
    PRODUCE(.value = "fail*1");
    struct instance *weir = start_weir();
    WAIT_UNTIL(lag_of(the.group, the.topic) == 0);

    ck_assert_int_eq(prlimit(weir->process.pid, RLIMIT_NPROC, &(struct rlimit){1, 1}, NULL), 0);
    produce_many(20, "fail*1");
    WAIT_UNTIL(has_exited(weir) || lag_of(the.group, the.topic) == 0);
    ck_assert_int_eq(count_succeeded(), 21);
    stop_weir(weir);
}
END_TEST

static const char *const ample_limits[] = {"--fsize=1000000000", "--as=1000000000"};

START_TEST(large_records_run_under_an_ample_limit) {
    static char value[40000];
    memset(value, ' ', sizeof value - 1);
    create_topic(the.topic, 1);
    produce_many(20, value);
    struct instance *weir = start_limited(ample_limits[_i]);
    WAIT_UNTIL(has_exited(weir) || count_succeeded() == 20);
    ck_assert_int_eq(count_calls(), 20);
    stop_weir(weir);
}
END_TEST

static const struct {
    const char *limit, *setting, *named;
} hopeless[] = {
    {"--fsize=10485760", "workers = 8", "the limit on file size is 10MB"},
    {"--as=314572800", "workers = 8", "the limit on address space is 300MB"},
    {"--as=1048576000", "workers = 200", "the limit on address space is 1000MB"},
    {"--data=104857600", "workers = 8", "the limit on data size is 100MB"},
    {"--nofile=24", "workers = 8", "the limit on open files is 24"},
    {"--nproc=20", "workers = 8", "the limit on processes and threads"},
};

START_TEST(a_limit_that_cannot_work_is_named_at_start) {
    count_tasks_apart();
    configure("main", "%s", hopeless[_i].setting);
    struct instance *weir = start_limited(hopeless[_i].limit);
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert(has_logged(weir, hopeless[_i].named));

    const char *program = BUILD_DIR "/weir";
    struct child check = child_start((struct child_options){
        .arguments =
            WORDS("prlimit", hopeless[_i].limit, program, "check", "-c", weir->config_path),
        .output = in_folder("check"),
    });
    ck_assert_int_eq(child_wait(&check), 1);
    const char *printed = keep(file_contents(in_folder("check"), 0));
    ck_assert_msg(strstr(printed, hopeless[_i].named) != NULL, "%.2000s", strstr(printed, "error"));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("limits");
    add_scenario_loop(suite, a_handler_that_leaks_harms_only_its_host, "slow", COUNT_OF(leaks));
    add_scenario(suite, a_running_weir_needs_no_new_thread, "");
    add_scenario_loop(suite, large_records_run_under_an_ample_limit, "", COUNT_OF(ample_limits));
    add_scenario_loop(suite, a_limit_that_cannot_work_is_named_at_start, "", COUNT_OF(hopeless));
    return suite;
}
