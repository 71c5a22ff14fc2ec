/* The HTTP port by itself. The test plays a poll thread that never answers a request for news. */
#include "admin/web.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/config_text.h"
#include "tests/support/made_up_snapshot.h"
#include "tests/support/suite.h"
#include "tests/support/visitor.h"

static struct web *web;
static int port;
static atomic_int times_wanted;

static void count_wish(void *context) {
    (void)context;
    times_wanted++;
}

static struct web *open_on(const char *address, struct error *error) {
    struct snapshot *snapshot = healthy_snapshot(0);
    struct web *opened = web_open(address, snapshot, count_wish, NULL, error);
    snapshot_release(snapshot);
    return opened;
}

static void begin(void) {
    struct error error;
    web = open_on("127.0.0.1:0", &error);
    ck_assert_msg(web != NULL, "%s", error.text);
    port = web_port(web);
}

static void end(void) {
    web_close(web);
}

/* From the future, so that a slow test never looks like a stuck loop. */
static void turn(struct probe_state probe_state) {
    probe_state.turned_at_ms = clock_now_ms() + 600000;
    web_set_probe_state(web, probe_state);
}

START_TEST(a_stuck_loop_fails_the_probes_and_everything_is_still_answered) {
    web_set_probe_state(web,
                        (struct probe_state){clock_now_ms() - WEB_STUCK_AFTER_MS, .ready = true});
    ck_assert_str_eq(visit(port, "/healthz").body, "the poll loop is stuck\n");
    ck_assert_int_eq(visit(port, "/healthz").status, 503);
    ck_assert_int_eq(visit(port, "/readyz").status, 503);
    ck_assert(scraped(port, "weir_workers", "main") == 8);
    ck_assert_int_gt(times_wanted, 0);

    turn((struct probe_state){.ready = true});
    ck_assert_int_eq(visit(port, "/healthz").status, 200);
    ck_assert_int_eq(visit(port, "/readyz?verbose").status, 200);
    turn((struct probe_state){.ready = true, .failed = true});
    ck_assert_int_eq(visit(port, "/healthz").status, 503);
}
END_TEST

START_TEST(a_fresh_snapshot_serves_many_requests) {
    struct snapshot *snapshot = healthy_snapshot(clock_now_ms() + 600000);
    snapshot->pid = 4711;
    web_publish(web, snapshot);
    snapshot_release(snapshot);
    for (int i = 0; i < 5; i++) {
        ASSERT_HAS(visit(port, "/status").body, "\"pid\":4711");
    }
    ck_assert_int_eq(times_wanted, 0);
}
END_TEST

START_TEST(the_port_only_reads) {
    const char *post = "POST /drained HTTP/1.1\r\nHost: weir\r\nContent-Length: 0\r\n\r\n";
    ck_assert_int_eq(visit_end(visit_send(port, post)).status, 405);
    ck_assert_int_eq(visit(port, "/drain").status, 404);
    ck_assert_int_eq(visit(port, "/../runtime.conf").status, 404);
    ck_assert_int_ne(visit_end(visit_send(port, "nonsense\r\n\r\n")).status, 200);

    struct visit head = visit_end(visit_send(port, "HEAD / HTTP/1.0\r\n\r\n"));
    ASSERT_HAS(head.text, "Content-Security-Policy: default-src 'self'");
    ck_assert_str_eq(head.body, "");
    ASSERT_HAS(visit(port, "/").body, "<!doctype html>");
}
END_TEST

START_TEST(drained_tells_a_failed_drain_from_a_good_one) {
    int waiting = visit_begin(port, "/drained");
    ck_assert_int_eq(visit(port, "/").status, 200);
    ck_assert(!visit_is_answered(waiting));
    turn((struct probe_state){.drain = DRAIN_FAILED});
    ck_assert_int_eq(visit_end(waiting).status, 503);

    turn((struct probe_state){.ready = true});
    waiting = visit_begin(port, "/drained");
    ck_assert_int_eq(visit(port, "/").status, 200);
    ck_assert(!visit_is_answered(waiting));
    turn((struct probe_state){.drain = DRAIN_SUCCEEDED});
    ck_assert_str_eq(visit_end(waiting).body, "drained\n");
}
END_TEST

START_TEST(a_client_that_stops_waiting_frees_its_place) {
    int waiting = visit_begin(port, "/drained");
    shutdown(waiting, SHUT_WR);
    ck_assert_int_ne(visit_end(waiting).status, 200);
}
END_TEST

/* Clients that never finish a request, that wait for a drain, or that keep their connection. */
static const char *const lingering[] = {"G", "GET /drained HTTP/1.1\r\nHost: weir\r\n\r\n",
                                        "GET /healthz HTTP/1.1\r\nHost: weir\r\n\r\n"};

START_TEST(probes_are_answered_however_many_clients_linger) {
    turn((struct probe_state){.ready = true});
    int clients[3 * WEB_MAX_CONNECTIONS];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = visit_send(port, lingering[_i]);
        if (i % 8 == 7) {
            ck_assert_int_eq(visit(port, "/healthz").status, 200);
        }
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        close(clients[i]);
    }
}
END_TEST

START_TEST(a_wait_for_the_drain_outlasts_slow_clients) {
    turn((struct probe_state){.ready = true});
    int waiting = visit_begin(port, "/drained");
    int clients[2 * WEB_MAX_CONNECTIONS];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = visit_send(port, "G");
        ck_assert_int_eq(visit(port, "/readyz").status, 200);
    }
    turn((struct probe_state){.drain = DRAIN_SUCCEEDED});
    ck_assert_int_eq(visit_end(waiting).status, 200);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        close(clients[i]);
    }
}
END_TEST

START_TEST(closing_waits_for_no_client) {
    int clients[] = {visit_connect(port), visit_send(port, "GET /met"),
                     visit_begin(port, "/drained")};
    ck_assert_int_eq(visit(port, "/").status, 200);
    web_close(web);
    web = NULL;
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        ck_assert_int_ne(visit_end(clients[i]).status, 200);
    }
}
END_TEST

START_TEST(a_taken_address_is_named) {
    char address[32];
    snprintf(address, sizeof address, "[127.0.0.1]:%d", port);
    struct error error;
    ck_assert_ptr_null(open_on(address, &error));
    ASSERT_HAS(error.text, address);
    ASSERT_HAS(error.text, "Address already in use");
}
END_TEST

START_TEST(a_bare_port_serves_both_ip_families) {
    struct error error;
    struct web *both = open_on(":0", &error);
    ck_assert_msg(both != NULL, "%s", error.text);
    ck_assert_int_ne(visit(web_port(both), "/healthz").status, 0);

    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int connection = socket(AF_INET6, SOCK_STREAM, 0);
    bool has_ipv6 =
        connection >= 0 && bind(connection, (struct sockaddr *)&address, sizeof address) == 0;
    if (has_ipv6) {
        address.sin6_port = htons((uint16_t)web_port(both));
        ck_assert_int_eq(connect(connection, (struct sockaddr *)&address, sizeof address), 0);
        close(connection);
    }
    web_close(both);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("web");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, begin, end);
    tcase_add_test(cases, a_stuck_loop_fails_the_probes_and_everything_is_still_answered);
    tcase_add_test(cases, a_fresh_snapshot_serves_many_requests);
    tcase_add_test(cases, the_port_only_reads);
    tcase_add_test(cases, drained_tells_a_failed_drain_from_a_good_one);
    tcase_add_test(cases, a_client_that_stops_waiting_frees_its_place);
    tcase_add_loop_test(cases, probes_are_answered_however_many_clients_linger, 0,
                        COUNT_OF(lingering));
    tcase_add_test(cases, a_wait_for_the_drain_outlasts_slow_clients);
    tcase_add_test(cases, closing_waits_for_no_client);
    tcase_add_test(cases, a_taken_address_is_named);
    tcase_add_test(cases, a_bare_port_serves_both_ip_families);
    Suite *suite = suite_create("web");
    suite_add_tcase(suite, cases);
    return suite;
}
