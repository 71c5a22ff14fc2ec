/* Finding and following Redis's master through real Sentinels. */
#include <signal.h>

#include "tests/support/e2e/sentinels.h"
#include "tests/support/lease_rig.h"

static struct redis *client_of_set(void) {
    return redis_client_with(
        formatted("timeout = 1m\nurl = redis+sentinel://%s/" MASTER_NAME, sentinel_list()));
}

static bool has_key(const struct redis_node *node, int id) {
    return strcmp(ASK(node, "EXISTS", redis_key_of(id)), "1") == 0;
}

static void claim_in_new_master_only(struct redis *redis, int id) {
    ck_assert_int_eq(claim_when_back(redis, id)->answer, OUTCOME_OK);
    ck_assert(has_key(&redis_set.second, id));
    ck_assert(!has_key(&redis_set.first, id));
    ck_assert(starts_with(ASK(&redis_set.first, "ROLE"), "master"));
}

static bool names(size_t sentinel, const struct redis_node *node) {
    const char *address =
        ASK(&redis_set.sentinels[sentinel], "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME);
    return strcmp(address, formatted("127.0.0.1\n%d", node->port)) == 0;
}

/* The first Sentinel of the URL goes on naming the old master. */
START_TEST(an_old_master_that_still_answers_is_not_used) {
    start_sentinels((struct sentinel_options){.first_is_apart = true});
    struct redis *redis = client_of_set();
    lease_done(claim(redis, 1)->lease);
    struct ticket *held = claim(redis, 2);
    RUN_UNTIL(has_key(&redis_set.second, 2));

    fail_over();
    ASK(&redis_set.second, "DEL", redis_key_of(2)); /* as if it had not been replicated */
    RUN_UNTIL(has_key(&redis_set.second, 2));
    ck_assert_int_eq(claim_when_back(redis, 1)->answer, OUTCOME_DUPLICATE);
    claim_in_new_master_only(redis, 3);
    lease_done(held->lease);
    RUN_UNTIL(strcmp(ASK(&redis_set.second, "GET", redis_key_of(2)), "1") == 0);

    RUN_UNTIL(names(1, &redis_set.second)); /* until then, a majority names the old master */
    struct redis *later = client_of_set();
    claim_in_new_master_only(later, 4);
    child_kill(&redis_set.sentinels[1].process);
    child_kill(&redis_set.sentinels[2].process);
    ck_assert(names(0, &redis_set.first));
    int id = 10;
    HOLDS_FOR(1000, (claim_in_new_master_only(later, id++), true));
}
END_TEST

START_TEST(a_sentinel_that_hangs_holds_up_no_failover) {
    start_sentinels((struct sentinel_options){0});
    child_signal(&redis_set.sentinels[0].process, SIGSTOP);
    struct redis *redis = redis_client_with(
        formatted("timeout = 1h\nurl = redis+sentinel://%s/" MASTER_NAME, sentinel_list()));
    ck_assert_int_eq(claim(redis, 1)->answer, OUTCOME_OK);
    fail_over();
    int id = 2;
    WAIT_UNTIL((claim_when_back(redis, ++id), !has_key(&redis_set.first, id)));
    child_kill(&redis_set.sentinels[0].process);
}
END_TEST

/* Empty if the claim is granted. */
static const char *problem_with(const char *scheme_and_login, const char *path, const char *more) {
    static int id;
    struct redis *redis = redis_client_with(formatted(
        "timeout = 1m\nurl = %s%s/%s\n%s", scheme_and_login, sentinel_list(), path, more));
    const char *problem = claim(redis, ++id)->problem;
    ASSERT_LACKS(problem, "secret");
    return problem;
}

#define PLAIN "redis+sentinel://"

START_TEST(sentinels_have_no_password_or_the_masters) {
    start_sentinels((struct sentinel_options){.password = "a/secret",
                                              .sentinel_password = _i == 0 ? NULL : "a/secret"});
    ck_assert_str_eq(problem_with(PLAIN ":a%2Fsecret@", MASTER_NAME "/3", ""), "");
    ck_assert_str_eq(problem_with(PLAIN, MASTER_NAME "?db=3", "password = a/secret"), "");
    ASSERT_HAS(ASK(&redis_set.first, "INFO"), "db3:keys=2,");
    ASSERT_HAS(problem_with(PLAIN, "other", "password = a/secret"), "correct the master's name");
}
END_TEST

#define TLS_FILES "tls.ca = ca.crt\ntls.cert = client.pem\n"
#define OWN_LOGIN "sentinel.user = asker\nsentinel.password = third-secret\n"

START_TEST(tls_and_users_with_the_documented_permissions_work) {
    start_sentinels((struct sentinel_options){
        .password = "one-secret", .sentinel_password = "other-secret", .uses_tls = true});
    ASK(&redis_set.first, "ACL", "SETUSER", "weir", "on", ">own-secret", "~weir:*", "+set", "+get",
        "+del", "+pexpire", "+eval", "+select", "+ping", "+role");
    for (size_t i = 0; i < SENTINEL_COUNT; i++) {
        ASK(&redis_set.sentinels[i], "ACL", "SETUSER", "asker", "on", ">third-secret", "+ping",
            "+sentinel|master", "+sentinel|get-master-addr-by-name");
    }
    const char *start = "rediss+sentinel://weir:own-secret@";
    ck_assert_str_eq(problem_with(start, MASTER_NAME, TLS_FILES OWN_LOGIN), "");
    ASSERT_HAS(problem_with(start, MASTER_NAME, TLS_FILES), "[redis] sentinel.password");
    ASSERT_HAS(problem_with(start, MASTER_NAME, "tls.ca = stranger.crt\n" OWN_LOGIN), "tls.ca");
    ASSERT_HAS(problem_with(PLAIN, MASTER_NAME, ""), "rediss+sentinel://");
    ASSERT_HAS(problem_with("rediss+sentinel://weir:no-secret@", MASTER_NAME, TLS_FILES OWN_LOGIN),
               "correct [redis] user and password");
}
END_TEST

static const char *checked(const char *url, int expected_status) {
    configure("redis", "url = %s", url);
    struct printed result = weir_command(NULL, WORDS("check", "--timeout", "30s"));
    ck_assert_msg(result.exit_status == expected_status, "%.1000s", result.errors);
    return formatted("%s%s", result.output, result.errors);
}

START_TEST(check_finds_the_master_and_names_what_is_wrong) {
    use_mock_cluster();
    create_topic(the.topic, 1);
    create_topic(the.retry_topic, 1);
    create_topic(the.dlq_topic, 1);
    start_sentinels((struct sentinel_options){.first_is_apart = true});
    configure("dedup", "store = redis");
    configure("dedup", "id = key");
    configure("redis", "timeout = 30s");
    const char *url = formatted(PLAIN "%s/" MASTER_NAME, sentinel_list());
    fail_over();
    ASK(&redis_set.first, "CONFIG", "SET", "maxmemory", "1");
    child_kill(&redis_set.sentinels[1].process);
    const char *text = checked(url, 0);
    ASSERT_HAS(text, "takes claims and marks");
    ASSERT_HAS(text, formatted("or be missed: the Sentinel at 127.0.0.1:%d: cannot connect",
                               redis_set.sentinels[1].port));

    ASSERT_HAS(checked(formatted(PLAIN "127.0.0.1:%d/" MASTER_NAME, redis_set.second.port), 1),
               "and not Redis itself");
    const int stale = redis_set.sentinels[0].port;
    ASSERT_HAS(checked(formatted("redis://127.0.0.1:%d", stale), 1), "with redis+sentinel://");
    ASK(&redis_set.first, "ACL", "SETUSER", "default", "+replicaof");
    ASK(&redis_set.first, "REPLICAOF", "127.0.0.1", formatted("%d", redis_set.second.port));
    ASSERT_HAS(checked(formatted(PLAIN "127.0.0.1:%d/" MASTER_NAME, stale), 1), "it is a replica");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sentinel");
    add_scenario(suite, an_old_master_that_still_answers_is_not_used, "sanitize");
    add_scenario(suite, a_sentinel_that_hangs_holds_up_no_failover, "slow");
    add_scenario_loop(suite, sentinels_have_no_password_or_the_masters, "slow", 2);
    add_scenario(suite, tls_and_users_with_the_documented_permissions_work, "slow");
    add_scenario(suite, check_finds_the_master_and_names_what_is_wrong, "slow");
    return suite;
}
