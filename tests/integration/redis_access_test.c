/* Reaching Redis and logging in, and what `weir check` says about the server. */
#include "config/units.h"
#include "tests/support/lease_rig.h"

static const char *check_with(int expected_status) {
    struct printed result = weir_command(NULL, WORDS("check", "--timeout", "30s"));
    const char *text = formatted("%s%s", result.output, result.errors);
    ck_assert_msg(result.exit_status == expected_status, "exit status %d: %.1000s",
                  result.exit_status, result.errors);
    return text;
}

static void prepare_check(void) {
    use_mock_cluster();
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    create_topic(the.dlq_topic, 1);
    use_redis("key");
}

/* Empty if the claim is granted. */
static const char *problem_with(const char *settings) {
    static int id;
    struct ticket *ticket = claim(redis_client_with(formatted("timeout = 1m\n%s", settings)), ++id);
    ck_assert(ticket->answer == OUTCOME_OK || ticket->answer == OUTCOME_OUTAGE);
    return ticket->problem;
}

START_TEST(a_password_logs_in) {
    start_redis(NULL);
    int port = open_redis_port("port");
    REDIS("CONFIG", "SET", "requirepass", "p@ss/ #word");
    const char *url = formatted("url = redis://127.0.0.1:%d\n", port);
    ck_assert_str_eq(problem_with(formatted("%spassword = p@ss/ #word", url)), "");
    ck_assert_str_eq(
        problem_with(formatted("url = REDIS://:p%%40ss%%2F%%20%%23word@localhost:%d/", port)), "");
    ASSERT_HAS(problem_with(url), "set [redis] password");
    const char *problem = problem_with(formatted("%spassword = hunter2", url));
    ASSERT_HAS(problem, "correct [redis] user and password");
    ASSERT_LACKS(problem, "hunter2");
}

START_TEST(a_server_that_echoes_the_password_is_not_quoted) {
    start_redis(WORDS("--rename-command", "AUTH", ""));
    const char *problem = problem_with(formatted("url = %s\npassword = hunter2", redis_url()));
    ASSERT_HAS(problem, "unknown command");
    ASSERT_LACKS(problem, "hunter2");
}

START_TEST(a_database_is_chosen_by_number) {
    start_redis(NULL);
    int port = open_redis_port("port");
    ck_assert_str_eq(problem_with(formatted("url = redis://127.0.0.1:%d/3", port)), "");
    ck_assert_str_eq(problem_with(formatted("url = %s?db=3", redis_url())), "");
    ASSERT_HAS(problem_with(formatted("url = %s?db=16", redis_url())), "database number");
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), 0);
    REDIS("SELECT", "3");
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), 2);
}

START_TEST(proxy_variables_are_ignored) {
    start_redis(NULL);
    setenv("no_proxy", "", 1);
    setenv("NO_PROXY", "", 1);
    setenv("http_proxy", "not a proxy", 1);
    int port = open_redis_port("port");
    ck_assert_str_eq(problem_with(formatted("url = redis://127.0.0.1:%d", port)), "");
}

/* Self-signed, and so its own authority. */
static void make_certificate(const char *name) {
    struct child openssl = child_start((struct child_options){
        .arguments = WORDS("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                           "ec_paramgen_curve:prime256v1", "-nodes", "-subj",
                           formatted("/CN=%s", name), "-addext", "subjectAltName=DNS:localhost",
                           "-keyout", formatted("%s.key", in_folder(name)), "-out",
                           formatted("%s.pem", in_folder(name))),
        .output = in_folder("openssl.log"),
    });
    ck_assert_int_eq(child_wait(&openssl), 0);
}

static int start_redis_with_tls(void) {
    make_certificate("server");
    make_certificate("client");
    start_redis(WORDS("--tls-cert-file", in_folder("server.pem"), "--tls-key-file",
                      in_folder("server.key"), "--tls-ca-cert-file", in_folder("client.pem")));
    return open_redis_port("tls-port");
}

#define CLIENT_CERTIFICATE "tls.cert = client.pem\ntls.key = client.key\n"

START_TEST(tls_verifies_both_sides) {
    int port = start_redis_with_tls();
    const char *url = formatted("url = rediss://localhost:%d\n", port);
    ck_assert_str_eq(problem_with(formatted("%stls.ca = server.pem\n" CLIENT_CERTIFICATE, url)),
                     "");
    ASSERT_HAS(problem_with(formatted("%s" CLIENT_CERTIFICATE, url)), "[redis] tls.ca");
    ASSERT_HAS(problem_with(formatted(
                   "url = rediss://127.0.0.1:%d\ntls.ca = server.pem\n" CLIENT_CERTIFICATE, port)),
               "127.0.0.1'");
    ASSERT_HAS(problem_with(formatted("%stls.ca = server.pem", url)), "tls.cert");
    ASSERT_HAS(problem_with(formatted("url = redis://localhost:%d", port)), "rediss://");
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), 1);
}

START_TEST(tls_carries_a_long_pipeline_and_reconnects) {
    enum {
        COUNT = 60000
    }; /* more than a socket holds */
    int port = start_redis_with_tls();
    struct redis *redis = redis_client_with(formatted(
        "url = rediss://localhost:%d\ntimeout = 1m\ntls.ca = server.pem\n" CLIENT_CERTIFICATE,
        port));
    ck_assert_int_eq(claim(redis, 0)->answer, OUTCOME_OK);
    freeze_redis();
    struct ticket *last = NULL;
    for (int id = 1; id < COUNT; id++) {
        last = begin_claim(redis, id, LONG_LEASE_MS);
        if (id % 1000 == 0) {
            turn_loop();
        }
    }
    thaw_redis();
    while (last->answers == 0) {
        turn_loop();
    }
    ck_assert_int_eq(last->answer, OUTCOME_OK);
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), COUNT);
    REDIS("CLIENT", "KILL", "TYPE", "normal");
    ck_assert_int_eq(claim_when_back(redis, COUNT)->answer, OUTCOME_OK);
}

START_TEST(check_predicts_the_memory_of_ids_and_leaves_nothing) {
    prepare_check();
    const char *text = check_with(0);
    ASSERT_LACKS(text, "maxmemory-policy");
    ASSERT_HAS(text, "Redis needs about ");
    int64_t predicted = strtoll(strstr(text, "needs about ") + strlen("needs about "), NULL, 10);
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), 0);

    int64_t before = redis_figure("used_memory");
    REDIS("EVAL",
          "for i=1,1e5 do redis.call('set',ARGV[1]..string.format('%022d',i),1,'ex',1e4) end", "0",
          formatted("weir:1:%s:", the.group));
    int64_t actual = 10 * (redis_figure("used_memory") - before) / MEGABYTE;
    ck_assert_int_lt(llabs(predicted - actual), actual / 4);
}

START_TEST(check_warns_of_eviction_and_fails_on_an_outage) {
    prepare_check();
    REDIS("CONFIG", "SET", "maxmemory-policy", "volatile-lru");
    ASSERT_HAS(check_with(0), "warning: Redis's maxmemory-policy is volatile-lru");
    REDIS("CONFIG", "SET", "maxmemory", "1");
    ASSERT_HAS(check_with(1), "raise its maxmemory");
    kill_redis();
    ASSERT_HAS(check_with(1), "cannot connect");
}

START_TEST(the_documented_permissions_are_enough_and_check_names_a_missing_one) {
    prepare_check();
    REDIS("ACL", "SETUSER", "weir", "on", ">hunter2", "~weir:*", "+set", "+get", "+del", "+pexpire",
          "+eval", "+select", "+ping");
    configure("redis", "url = unix://weir:hunter2@%s", redis_socket());
    const char *text = check_with(0);
    ASSERT_HAS(text, "takes claims and marks");
    ASSERT_HAS(text, "needs MEMORY USAGE");
    ASSERT_LACKS(text, "hunter2");

    REDIS("ACL", "SETUSER", "weir", "-eval");
    ASSERT_HAS(check_with(1), "'eval'");
    ck_assert_int_eq(REDIS_NUMBER("DBSIZE"), 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("redis access");
    add_scenario(suite, a_password_logs_in, "sanitize");
    add_scenario(suite, a_server_that_echoes_the_password_is_not_quoted, "");
    add_scenario(suite, a_database_is_chosen_by_number, "");
    add_scenario(suite, proxy_variables_are_ignored, "");
    add_scenario(suite, tls_verifies_both_sides, "sanitize");
    add_scenario(suite, tls_carries_a_long_pipeline_and_reconnects, "");
    add_scenario(suite, check_predicts_the_memory_of_ids_and_leaves_nothing, "sanitize");
    add_scenario(suite, check_warns_of_eviction_and_fails_on_an_outage, "");
    add_scenario(suite, the_documented_permissions_are_enough_and_check_names_a_missing_one, "");
    return suite;
}
