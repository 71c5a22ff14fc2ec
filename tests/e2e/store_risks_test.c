/* What `weir run` finds out about its dedup store by itself. */
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/letters.h"
#include "tests/support/e2e/postgres.h"
#include "tests/support/e2e/redis.h"

#define EVICTS "maxmemory-policy is allkeys-lru"

static void assert_run_and_check_say(const char *text) {
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, text));
    WAIT_FOR_VALUE(times_logged(weir, text), 1);
    ASSERT_MENTIONS(weir_command(NULL, WORDS("check")).output, text);
    stop_weir(weir);
}

START_TEST(a_redis_that_evicts_is_named) {
    create_topic(the.topic, 1);
    use_redis("key");
    REDIS("CONFIG", "SET", "maxmemory-policy", "allkeys-lru");
    assert_run_and_check_say(EVICTS);
}
END_TEST

START_TEST(a_postgres_that_may_forget_commits_is_named) {
    create_topic(the.topic, 1);
    use_effects_table("key");
    sql("ALTER DATABASE postgres SET synchronous_commit = off");
    assert_run_and_check_say("fsync and synchronous_commit off");
}
END_TEST

START_TEST(a_risk_goes_once_the_store_is_mended) {
    create_topic(the.topic, 1);
    use_redis("key");
    REDIS("CONFIG", "SET", "maxmemory-policy", "allkeys-lru");
    struct instance *weir = start_weir();
    WAIT_UNTIL(status_mentions(weir, EVICTS));
    REDIS("CONFIG", "SET", "maxmemory-policy", "noeviction");
    WAIT_UNTIL(status_mentions(weir, the.group) && !status_mentions(weir, EVICTS));
    stop_weir(weir);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("store risks");
    add_scenario(suite, a_redis_that_evicts_is_named, "");
    add_scenario(suite, a_postgres_that_may_forget_commits_is_named, "");
    add_scenario(suite, a_risk_goes_once_the_store_is_mended, "slow");
    return suite;
}
