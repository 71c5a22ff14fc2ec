/* A member that stops tells its group. Sessions here outlast every wait, so nothing else could. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/members.h"

static void begin(enum protocol protocol, int partitions) {
    ck_assert(use_protocol(protocol));
    configure("kafka", "session.timeout.ms = 240000");
    create_topic(the.topic, partitions);
}

static void expect_a_newcomer_to_work(int partitions) {
    produce_many(partitions, "fail*1");
    start_weir();
    WAIT_FOR_VALUE(count_succeeded(), partitions);
}

static const enum protocol classic[] = {PROTOCOL_COOPERATIVE, PROTOCOL_RANGE};

START_TEST(a_member_that_holds_nothing_leaves) {
    begin(classic[_i], 1);
    struct instance *members[] = {start_weir(), start_weir()};
    WAIT_UNTIL(stable_members(the.group) == 2 && stable_members(the.retry_group) == 2);
    WAIT_FOR_VALUE(running_partitions(members[0], "main") + running_partitions(members[1], "main"),
                   1);
    bool first_is_busy = running_partitions(members[0], "main") == 1;
    stop_weir(members[first_is_busy]);
    stop_weir(members[!first_is_busy]);
    expect_a_newcomer_to_work(1);
}

static const struct {
    enum protocol protocol;
    const char *logged;
} moments[] = {
    {PROTOCOL_COOPERATIVE, "main: rebalance: assigned nothing"},
    {PROTOCOL_COOPERATIVE, "main: joining group"},
    {PROTOCOL_RANGE, "main: joining group"},
};

START_TEST(a_member_that_is_still_joining_leaves) {
    begin(moments[_i].protocol, 2);
    configure("kafka", "heartbeat.interval.ms = 1500");
    struct instance *first = start_weir();
    wait_for_shares("retry", 2, MEMBERS(first));
    struct instance *second = start_weir();
    WAIT_UNTIL(has_logged(second, moments[_i].logged));
    stop_weir(second);
    stop_weir(first);
    expect_a_newcomer_to_work(2);
}

START_TEST(a_newcomer_says_that_it_waits_for_a_member_that_was_killed) {
    begin(PROTOCOL_COOPERATIVE, 1);
    struct instance *killed = START_WEIR(.lane = "main");
    wait_for_shares("main", 1, MEMBERS(killed));
    kill_weir(killed);
    struct instance *newcomer = START_WEIR(.lane = "main");
    WAIT_UNTIL(status_mentions(newcomer, "until its session.timeout.ms is over"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("leaving");
    add_scenario_loop(suite, a_member_that_holds_nothing_leaves, "sanitize", COUNT_OF(classic));
    add_scenario_loop(suite, a_member_that_is_still_joining_leaves, "", COUNT_OF(moments));
    add_scenario(suite, a_newcomer_says_that_it_waits_for_a_member_that_was_killed, "slow");
    return suite;
}
