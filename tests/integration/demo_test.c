/* `weir demo`, as a newcomer runs it. */
#include <netinet/in.h>
#include <unistd.h>

#include "tests/support/config_text.h"
#include "tests/support/e2e.h"
#include "tests/support/visitor.h"

static const char program[] = BUILD_DIR "/weir";
static const char handler[] = BUILD_DIR "/handlers/demo.so";

static struct child start_demo(const char *const *arguments) {
    /* None of a user's overrides may reach the demo's runtime. */
    return child_start((struct child_options){
        .arguments = arguments,
        .environment = WORDS("WEIR_MAIN_TOPICS=elsewhere", "KAFKA_GROUP_ID=another", "TERM=xterm"),
        .output = in_folder("demo.log"),
    });
}

static const char *printed(void) {
    return keep(file_contents(in_folder("demo.log"), 0));
}

/* The word that follows `prefix` in the output. */
static const char *word_after(const char *prefix) {
    WAIT_UNTIL(strstr(printed(), prefix) != NULL);
    const char *word = strstr(printed(), prefix) + strlen(prefix);
    return keep(strndup(word, strcspn(word, " \r\n")));
}

/* The table's row for a kind of event, with single spaces. */
static const char *row_of(const char *kind) {
    const char *line = strstr(printed(), formatted("\n  %s  ", kind));
    ck_assert_msg(line != NULL, "there is no row for %s", kind);
    char *row = keep(calloc(strlen(line), 1)), *end = row;
    for (line += 3; *line != '\n' && *line != '\r'; line++) {
        if (line[0] != ' ' || line[1] != ' ') {
            *end++ = *line;
        }
    }
    return row;
}

static void run_to_success(const char *const *arguments) {
    struct child child =
        child_start((struct child_options){.arguments = arguments, .output = in_folder("run.log")});
    ck_assert_int_eq(child_wait(&child), 0);
}

/* A loaded machine can make a quick event late or a slow one punctual, so only what load cannot
 * change is compared. */
START_TEST(an_installed_demo_accounts_for_every_event) {
    run_to_success(WORDS("install", "-D", program, in_folder("bin/weir")));
    run_to_success(WORDS("install", "-D", handler, in_folder("lib/weir/demo.so")));
    struct child demo = start_demo(WORDS(in_folder("bin/weir"), "demo"));
    ck_assert_int_eq(child_wait(&demo), 0);

    ck_assert_str_eq(row_of("flaky"), "flaky fails twice 40 0 40 0 0");
    ASSERT_HAS(row_of("slow"), "slow overruns deadline 10 ");
    ck_assert_str_eq(row_of("poison"), "poison rejects it 10 0 0 10 (rejected) 0");
    ck_assert_str_eq(row_of("crash"), "crash segfaults 3 0 0 3 (crash) 0");
    ck_assert_str_eq(row_of("hung"), "hung never returns 1 0 0 1 (timeout) 0");
    ASSERT_HAS(row_of("all"), "all 3,000 ");
    ASSERT_HAS(row_of("megamart"), "megamart the flood 12,000 ");
    /* Fairness within the buffer alone would leave less than a thousand. */
    ASSERT_HAS(word_after("The shops were done with "), ",");
    ASSERT_HAS(printed(), "Nothing was lost");
    ASSERT_LACKS(printed(), "\x1b");
    ASSERT_LACKS(printed(), "http://");
    ck_assert_int_ne(access(word_after("status -c "), F_OK), 0);
}
END_TEST

static int64_t handled_by(const char *config_path) {
    struct instance weir = {.config_path = config_path};
    int64_t handled = metric_of(&weir, "main", "records_handled_total");
    json_decref(weir.status);
    return handled;
}

/* A socket that is bound but does not listen keeps its port from others, yet lets weir take it. */
static int reserve_port(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(holder >= 0 &&
              setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(holder, (struct sockaddr *)&address, size) == 0 &&
              getsockname(holder, (struct sockaddr *)&address, &size) == 0);
    *port = ntohs(address.sin_port);
    return holder;
}

START_TEST(a_demo_that_stays_runs_until_it_is_interrupted) {
    int port;
    reserve_port(&port);
    const char *address = formatted("127.0.0.1:%d", port);
    struct child demo = start_demo(WORDS(program, "demo", "--stay", "--listen", address));
    const char *config_path = word_after("status -c ");
    WAIT_UNTIL(handled_by(config_path) > 100);
    ck_assert_str_eq(word_after("http://"), formatted("%s/", address));
    ck_assert_int_eq(visit(port, "/").status, 200);
    child_signal(&demo, SIGINT);
    ck_assert_int_eq(child_wait(&demo), 0);
    ASSERT_HAS(printed(), "drained and stopped");
    ck_assert_int_ne(access(config_path, F_OK), 0);
}
END_TEST

START_TEST(an_interrupted_demo_leaves_nothing_behind) {
    struct child demo = start_demo(WORDS(program, "demo"));
    const char *config_path = word_after("status -c ");
    child_signal(&demo, SIGINT);
    ck_assert_int_eq(child_wait(&demo), 1);
    ASSERT_HAS(printed(), "interrupted");
    ck_assert_int_ne(access(config_path, F_OK), 0);
}
END_TEST

START_TEST(a_bad_address_and_a_missing_handler_are_explained) {
    struct child demo = start_demo(WORDS(program, "demo", "--stay", "--listen", "nowhere"));
    ck_assert_int_eq(child_wait(&demo), 2);
    ASSERT_HAS(printed(), "--listen");
    demo = start_demo(WORDS(program, "demo", "--stay", "--listen", "127.0.0.1:0"));
    ck_assert_int_eq(child_wait(&demo), 2);

    int port;
    ck_assert_int_eq(listen(reserve_port(&port), 1), 0);
    demo = start_demo(WORDS(program, "demo", "--listen", formatted("127.0.0.1:%d", port)));
    ck_assert_int_eq(child_wait(&demo), 1);
    ASSERT_HAS(printed(), "choose another with --listen");

    run_to_success(WORDS("install", "-D", program, in_folder("bin/weir")));
    demo = start_demo(WORDS(in_folder("bin/weir"), "demo"));
    ck_assert_int_eq(child_wait(&demo), 1);
    ASSERT_HAS(printed(), "demo.so, is missing");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("demo");
    add_scenario(suite, an_installed_demo_accounts_for_every_event, "");
    add_scenario(suite, a_demo_that_stays_runs_until_it_is_interrupted, "");
    add_scenario(suite, an_interrupted_demo_leaves_nothing_behind, "");
    add_scenario(suite, a_bad_address_and_a_missing_handler_are_explained, "");
    return suite;
}
