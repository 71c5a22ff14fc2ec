/* How many requests an app gets at once, for how long, and on which connections. */
#include <fcntl.h>
#include <glob.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/support/http/trial.h"

static sem_t releases;
static _Atomic int late_status = 200, held;

/* "hold" waits for a release. "fail" fails once, and then is held. */
static char *answer_when_released(const char *body) {
    static _Atomic bool has_failed;
    if (strcmp(body, "fail") == 0 && !atomic_exchange(&has_failed, true)) {
        return app_reply(500, "text/plain", "");
    }
    if (strcmp(body, "hold") != 0 && strcmp(body, "fail") != 0) {
        return app_reply(200, "text/plain", "");
    }
    held++;
    sem_wait(&releases);
    held--;
    return app_reply(atomic_exchange(&late_status, 200), "text/plain", "");
}

static void release(int count) {
    while (count-- > 0) {
        sem_post(&releases);
    }
}

static void use_holding_app(void) {
    create_topic(the.topic, 1);
    sem_init(&releases, 0, 0);
    START_APP(0);
    app_answer_with(answer_when_released);
}

static int times_sent(const char *body) {
    int count = 0;
    for (int i = 0; i < app_request_count(); i++) {
        count += strcmp(app_request(i).body, body) == 0;
    }
    return count;
}

START_TEST(an_overdue_request_frees_its_worker_and_keeps_its_key) {
    const char *lane = _i % 2 == 0 ? "main" : "retry", *slow = _i % 2 == 0 ? "hold" : "fail";
    bool fails_late = _i >= 2;
    use_holding_app();
    configure(lane, "workers = 1");
    configure(lane, "deadline = 1s");
    configure(lane, "grace = 5m");
    PRODUCE(.key = "a", .value = slow);
    PRODUCE(.key = "a", .value = "second");
    PRODUCE(.key = "b", .value = "other");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, lane, "overdue_calls"), 1);
    WAIT_FOR_VALUE(times_sent("other"), 1);
    int sent = times_sent(slow);
    HOLDS_FOR(500, times_sent("second") == 0 && times_sent(slow) == sent);

    late_status = fails_late ? 500 : 200;
    release(2);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(times_sent(slow), sent + fails_late);
    ck_assert_str_eq(app_request(app_request_count() - 1).body, "second");
    ck_assert_int_eq(written_to(the.dlq_topic), 0);
    stop_weir(weir);
}
END_TEST

START_TEST(no_reply_by_the_end_of_grace_is_a_timeout) {
    use_holding_app();
    configure("main", "deadline = 500ms");
    configure("main", "grace = 500ms");
    configure("retry", "attempts = 1");
    PRODUCE(.key = "a", .value = "hold");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 1);
    release(1);
    ck_assert_str_eq(header_text(read_topic(the.dlq_topic).items, "weir.reason"), "timeout");
    ck_assert_int_eq(metric_of(weir, "main", "calls_overdue_total"), 1);
    stop_weir(weir);
}
END_TEST

static int threads_of_hosts(const struct instance *weir) {
    glob_t found;
    ck_assert_int_eq(glob("/proc/[0-9]*/status", 0, NULL, &found), 0);
    const char *parent = formatted("\nPPid:\t%d\n", weir->process.pid), *name = "\nThreads:";
    int threads = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char status[4096] = "";
        int file = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (file < 0) {
            continue;
        }
        if (read(file, status, sizeof status - 1) > 0 && strstr(status, parent) != NULL) {
            threads += (int)strtol(strstr(status, name) + strlen(name), NULL, 10);
        }
        close(file);
    }
    globfree(&found);
    return threads;
}

START_TEST(hundreds_of_requests_take_few_threads) {
    const int calls = 600;
    use_holding_app();
    configure("main", "workers = %d", calls);
    produce_many(calls + 50, "hold");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(held, calls);
    HOLDS_FOR(300, held == calls);
    int threads = threads_of_hosts(weir);
    ck_assert_msg(threads > 0 && threads < 30, "%d threads", threads);
    release(calls + 50);
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(app_request_count(), calls + 50);
    stop_weir(weir);
}
END_TEST

static char *refuse_beyond_two(const char *body) {
    (void)body;
    bool has_room = ++held <= 2;
    if (has_room) {
        usleep(50000);
    }
    held--;
    return app_reply(has_room ? 200 : 429, "text/plain", "");
}

/* The breaker may open before the first success has shown that the app is alive. */
START_TEST(an_app_that_sheds_load_gets_a_lower_limit_and_no_breaker) {
    use_holding_app();
    app_answer_with(refuse_beyond_two);
    configure("main", "workers = 64");
    produce_many(3000, "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "main", "records_handled_total") >= 200);
    ck_assert_int_le(metric_of(weir, "main", "breaker_opens_total"), 3);
    WAIT_UNTIL(metric_of(weir, "main", "concurrency_limit") <= 2);
    ck_assert_int_eq(written_to(the.retry_topic), 0);
}
END_TEST

static bool is_on_a_later_connection(void) {
    produce_many(1, "");
    flush_produced();
    int count = app_request_count();
    return count > 0 && app_request(count - 1).connection != app_request(0).connection;
}

/* The app is never idle for the lifetime. */
START_TEST(a_busy_connection_is_renewed) {
    create_topic(the.topic, 1);
    START_APP(.delay_ms = 20);
    configure("main", "workers = 1");
    configure("handler", "connection.lifetime = 2s");
    produce_many(5000, "");
    start_weir();
    WAIT_UNTIL(is_on_a_later_connection());
    ck_assert_int_eq(app_request(1).connection, app_request(0).connection);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("http load");
    add_scenario_loop(suite, an_overdue_request_frees_its_worker_and_keeps_its_key, "sanitize", 4);
    add_scenario(suite, no_reply_by_the_end_of_grace_is_a_timeout, "");
    add_scenario(suite, hundreds_of_requests_take_few_threads, "sanitize");
    add_scenario(suite, an_app_that_sheds_load_gets_a_lower_limit_and_no_breaker, "");
    add_scenario(suite, a_busy_connection_is_renewed, "");
    return suite;
}
