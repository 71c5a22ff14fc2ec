/* The admin socket and its client. The server's loop runs on a second thread. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "admin/client.h"
#include "admin/command_socket.h"
#include "admin/socket.h"
#include "base/alloc.h"
#include "tests/support/config_text.h"
#include "tests/support/suite.h"

static char folder[] = "/tmp/weir-admin-XXXXXX";
static struct config config;
static struct error error;
static struct ev_loop *loop;
static struct admin *admin;
static ev_async stop;
static pthread_t thread;

static json_t *run_echo(void *context, const json_t *request, struct error *refusal) {
    (void)context;
    json_int_t size = json_integer_value(json_object_get(request, "size"));
    if (size < 0) {
        error_set(refusal, "no such size \xff");
        return NULL;
    }
    char *text = xasprintf("%*s", (int)size, "");
    json_t *reply = json_pack("{ss}", "text", text);
    free(text);
    return reply;
}

static void on_stop(struct ev_loop *running, ev_async *watcher, int events) {
    (void)watcher, (void)events;
    ev_break(running, EVBREAK_ALL);
}

static void *run_loop(void *unused) {
    ev_run(loop, 0);
    return unused;
}

static void serve(void) {
    admin = admin_open(loop, &config, &error);
    ck_assert_msg(admin != NULL, "%s", error.text);
    admin_register(admin, "echo", run_echo, NULL);
    ev_async_init(&stop, on_stop);
    ev_async_start(loop, &stop);
    ck_assert_int_eq(pthread_create(&thread, NULL, run_loop, NULL), 0);
}

static void begin(void) {
    ck_assert_ptr_nonnull(mkdtemp(folder));
    config.admin_socket = xasprintf("%s/admin.sock", folder);
    loop = ev_loop_new(0);
}

/* Fails if the socket's file was left behind. */
static void end(void) {
    if (admin != NULL) {
        ev_async_send(loop, &stop);
        pthread_join(thread, NULL);
        admin_close(admin);
    }
    ev_loop_destroy(loop);
    free(config.admin_socket);
    ck_assert_int_eq(rmdir(folder), 0);
}

/* The length of the reply's text, or -1. */
static int64_t echo(int size) {
    json_t *reply =
        admin_request(&config, json_pack("{ss si}", "command", "echo", "size", size), &error);
    int64_t length =
        reply != NULL ? (int64_t)json_string_length(json_object_get(reply, "text")) : -1;
    json_decref(reply);
    return length;
}

static int connect_and_send(const char *bytes) {
    struct sockaddr_un address;
    ck_assert_int_eq(socket_address(&config, &address, &error), 0);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(connection, (struct sockaddr *)&address, sizeof address), 0);
    send(connection, bytes, strlen(bytes), MSG_NOSIGNAL);
    return connection;
}

static const char *reply_to(const char *bytes) {
    static char reply[1024];
    int connection = connect_and_send(bytes);
    shutdown(connection, SHUT_WR);
    ssize_t count = read(connection, reply, sizeof reply - 1);
    reply[MAX(count, 0)] = '\0';
    close(connection);
    return reply;
}

START_TEST(replies_of_any_size_and_refusals_arrive) {
    serve();
    ck_assert_int_eq(echo(0), 0);
    ck_assert_int_eq(echo(3000000), 3000000);
    ck_assert_int_eq(echo(-1), -1);
    ck_assert_str_eq(error.text, "no such size ?");
    ck_assert_ptr_null(admin_ask(&config, "dance", &error));
    ASSERT_HAS(error.text, "no command \"dance\"");
}
END_TEST

START_TEST(bad_requests_are_explained) {
    serve();
    ASSERT_HAS(reply_to("status\n"), "not a JSON object");
    ASSERT_HAS(reply_to("[]\n"), "names no command");
    char *endless = xasprintf("%*s", ADMIN_MAX_REQUEST, "");
    ASSERT_HAS(reply_to(endless), "longer than");
    free(endless);
    ck_assert_str_eq(reply_to("{\"command\":\"echo\"}\r\n"), "{\"text\":\"\"}\n");
    ck_assert_str_eq(reply_to("{\"command\":\"echo\"}"), "{\"text\":\"\"}\n");
}
END_TEST

START_TEST(stalled_clients_hold_up_nobody_and_are_dropped) {
    serve();
    int mute = connect_and_send("{\"comm");
    int deaf = connect_and_send("{\"command\":\"echo\", \"size\":3000000}\n");
    ck_assert_int_eq(echo(1), 1);
    char byte;
    ck_assert_int_eq(read(mute, &byte, 1), 0);
    close(mute);
    close(deaf);
}
END_TEST

START_TEST(the_oldest_client_gives_way_to_a_new_one) {
    serve();
    int idle[ADMIN_MAX_CONNECTIONS];
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        idle[i] = connect_and_send("");
    }
    ck_assert_int_eq(echo(1), 1);
    char farewell[256] = "";
    ck_assert_int_gt(read(idle[0], farewell, sizeof farewell - 1), 0);
    ASSERT_HAS(farewell, "too many admin connections");
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        close(idle[i]);
    }
}
END_TEST

START_TEST(a_dead_socket_is_replaced_and_a_live_one_is_not) {
    ck_assert_int_eq(echo(1), -1);
    ASSERT_HAS(error.text, "no instance is listening");
    struct listener listener;
    ck_assert_int_eq(socket_listen(&listener, &config, &error), 0);
    close(listener.descriptor); /* as a crash would */
    ck_assert_int_eq(echo(1), -1);
    ASSERT_HAS(error.text, "no instance is listening");

    serve();
    struct stat file;
    ck_assert_int_eq(stat(config.admin_socket, &file), 0);
    ck_assert_uint_eq(file.st_mode & 0777, 0600);
    ck_assert_int_eq(socket_listen(&listener, &config, &error), -1);
    ASSERT_HAS(error.text, "another instance");
    ck_assert_int_eq(echo(1), 1);
}
END_TEST

START_TEST(a_file_in_the_way_is_left_alone) {
    fclose(fopen(config.admin_socket, "we"));
    ck_assert_ptr_null(admin_open(loop, &config, &error));
    ASSERT_HAS(error.text, "is not a socket");
    ck_assert_int_eq(unlink(config.admin_socket), 0);
}
END_TEST

START_TEST(an_unusable_path_is_explained) {
    char *missing = xasprintf("%s/missing/admin.sock", folder);
    char *endless = xasprintf("%s/%0200d", folder, 0);
    ck_assert_ptr_null(admin_open(loop, &(struct config){.admin_socket = missing}, &error));
    ASSERT_HAS(error.text, "a directory that exists");
    ck_assert_ptr_null(admin_open(loop, &(struct config){.admin_socket = endless}, &error));
    ASSERT_HAS(error.text, "choose a shorter one");
    free(missing);
    free(endless);
}
END_TEST

START_TEST(the_default_path_follows_the_group_and_the_port) {
    const struct config configs[] = {
        {.lanes[LANE_MAIN].group = "a/../b", .admin_listen = ":1"},
        {.lanes[LANE_MAIN].group = "a/../b", .admin_listen = ":1", .attempts = 9},
        {.lanes[LANE_MAIN].group = "a/../b", .admin_listen = ":2"},
        {.lanes[LANE_MAIN].group = "other", .admin_listen = ":1"},
    };
    struct sockaddr_un addresses[COUNT_OF(configs)];
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        ck_assert_int_eq(socket_address(&configs[i], &addresses[i], &error), 0);
        ck_assert_int_eq(strcmp(addresses[i].sun_path, addresses[0].sun_path) == 0, i < 2);
        ASSERT_LACKS(addresses[i].sun_path, "..");
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("admin");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, begin, end);
    tcase_add_test(cases, replies_of_any_size_and_refusals_arrive);
    tcase_add_test(cases, bad_requests_are_explained);
    tcase_add_test(cases, stalled_clients_hold_up_nobody_and_are_dropped);
    tcase_add_test(cases, the_oldest_client_gives_way_to_a_new_one);
    tcase_add_test(cases, a_dead_socket_is_replaced_and_a_live_one_is_not);
    tcase_add_test(cases, a_file_in_the_way_is_left_alone);
    tcase_add_test(cases, an_unusable_path_is_explained);
    tcase_add_test(cases, the_default_path_follows_the_group_and_the_port);
    Suite *suite = suite_create("admin");
    suite_add_tcase(suite, cases);
    return suite;
}
