/* A change of config while retries wait. */
#include "tests/support/config_text.h"
#include "tests/support/e2e/letters.h"
#include "tests/support/e2e/members.h"
#include "tests/support/e2e/postgres.h"

#define DAY_MS INT64_C(86400000)

/* Two records wait in that topic, and a later one of the first's key in the source. */
static void leave_retries(const char *topic, const char *lane) {
    create_topic(the.topic, 1);
    configure("retry", "topic = %s", topic);
    configure("retry", "attempts = 100000");
    raise_flag("broken");
    PRODUCE(.key = "a", .value = "fail-while=broken");
    PRODUCE(.key = "b", .value = "fail-while=broken");
    struct instance *weir = START_WEIR(.lane = lane);
    WAIT_FOR_VALUE(committed_offset(the.group, the.topic, 0), 2);
    WAIT_UNTIL(lane != NULL || committed_metadata(the.retry_group, topic, 0)[0] != '\0');
    stop_weir(weir);
    lower_flag("broken");
    unconfigure("retry", "attempts");
    unconfigure("retry", "topic");
    PRODUCE(.key = "a", .value = "");
}

static struct instance *expect_refusal(const char *cause) {
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_exited(weir) || count_calls_in(weir) > 0);
    ck_assert_int_eq(count_calls_in(weir), 0);
    ck_assert_int_eq(exit_status_of(weir), 1);
    ck_assert(has_logged(weir, cause));
    ASSERT_HAS(RUN(1, "check", "--timeout", "30s").errors, cause);
    return weir;
}

/* Gives a shell the command that the log quotes. */
static void apply_cure(const struct instance *refused, const char *topic) {
    const char *command = strstr(keep(file_contents(refused->log_path, 0)), "first run `");
    ck_assert_ptr_nonnull(command);
    command += strlen("first run `");
    struct child cure = child_start((struct child_options){
        .arguments =
            WORDS("sh", "-c", formatted("exec env %.*s", (int)strcspn(command, "`"), command)),
        .environment = WORDS(formatted("PATH=" BUILD_DIR ":%s", getenv("PATH"))),
        .output = in_folder("cure.log"),
    });
    WAIT_UNTIL(child_has_ended(&cure) || lag_of(the.retry_group, topic) == 0);
    ck_assert_msg(!child_has_ended(&cure), "the cure does not run: see cure.log");
    child_signal(&cure, SIGTERM);
    ck_assert_int_eq(child_wait(&cure), 0);
}

static void expect_refusal_until_cured(const char *topic) {
    apply_cure(expect_refusal(formatted("2 retries wait in topic %s,", topic)), topic);
    ck_assert_int_eq(count_succeeded(), 2);
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(count_succeeded(), 3);
    ck_assert(!has_logged(weir, "no lane"));
    stop_weir(weir);
}

START_TEST(no_retry_topic_is_refused_while_retries_wait) {
    leave_retries(the.retry_topic, NULL);
    configure("retry", "topic = none");
    expect_refusal_until_cured(the.retry_topic);
}

START_TEST(another_mode_topic_or_ordering_is_refused_while_retries_wait) {
    leave_retries(the.retry_topic, NULL);
    if (_i == 0) {
        configure("commit", "mode = at-most-once");
    } else if (_i == 1) {
        configure("commit", "mode = transaction");
        configure("retry", "topic = none");
    } else if (_i == 2) {
        configure("retry", "topic = %s-new", the.retry_topic);
    } else {
        configure("main", "ordering = partition");
    }
    expect_refusal_until_cured(the.retry_topic);
}

START_TEST(retries_that_no_retry_lane_ever_saw_are_found) {
    const char *topic = _i == 0 ? the.retry_topic : formatted("%s-again", the.group);
    leave_retries(topic, "main");
    configure("retry", "topic = none");
    expect_refusal_until_cured(topic);
}

START_TEST(retries_are_found_by_their_positions_in_postgres) {
    const char *topic = formatted("%s-again", the.group);
    use_postgres();
    configure("dedup", "store = postgres");
    configure("dedup", "id = position");
    configure("commit", "mode = postgres");
    leave_retries(topic, NULL);
    kafka_tool(WORDS("consumer-groups", "--delete", "--group", the.retry_group), NULL);
    expect_refusal_until_cured(topic);
}

START_TEST(a_rolling_switch_is_refused_until_the_old_instances_are_gone) {
    create_topic(the.topic, 1);
    struct instance *old = start_weir();
    WAIT_UNTIL(committed_metadata(the.retry_group, the.retry_topic, 0)[0] != '\0');
    configure("retry", "topic = none");
    struct instance *early = start_weir();
    WAIT_UNTIL(has_exited(early) || has_logged(early, "assigned"));
    ck_assert(has_logged(early, formatted("still uses the retry topic %s", the.retry_topic)));
    ck_assert_int_eq(exit_status_of(early), 1);
    stop_weir(old);
    PRODUCE(.value = "");
    start_weir();
    WAIT_UNTIL(has_succeeded(0, 0));
}

static void write_retry(const char *group, const char *reason, int64_t timestamp_ms) {
    PRODUCE(.topic = the.retry_topic, .key = "k", .value = "", .timestamp_ms = timestamp_ms,
            .headers = HEADERS({.name = "weir.group", .value = group},
                               {.name = "weir.reason", .value = reason}));
}

START_TEST(finished_retries_and_those_of_other_groups_stop_nothing) {
    create_all_topics(1);
    write_retry(the.group, "failed", 0);
    write_retry("another", "failed", 0);
    write_retry(the.group, "failed", 0);
    set_committed(the.retry_group, the.retry_topic, 0, 1, "weir1:1::BB:");
    configure("retry", "topic = none");
    PRODUCE(.value = "");
    start_weir();
    WAIT_UNTIL(has_succeeded(0, 0));
}

START_TEST(the_cure_runs_while_the_new_topic_holds_retries_too) {
    leave_retries(the.retry_topic, NULL);
    const char *second = formatted("%s-new", the.retry_topic);
    create_topic(second, 1);
    PRODUCE(.topic = second, .key = "c", .value = "",
            .headers = HEADERS({.name = "weir.group", .value = the.group}));
    set_committed(the.retry_group, second, 0, 0, NULL);
    configure("retry", "topic = %s", second);
    apply_cure(expect_refusal("2 retries wait"), the.retry_topic);
    start_weir();
    WAIT_FOR_VALUE(count_verdicts(WEIR_OK), 4);
}

START_TEST(a_waiting_replay_does_not_stop_partition_order) {
    create_all_topics(1);
    write_retry(the.group, "replay", 0);
    configure("main", "ordering = partition");
    start_weir();
    WAIT_FOR_VALUE(count_verdicts(WEIR_OK), 1);
}

START_TEST(retries_whose_commit_may_have_expired_are_only_a_risk) {
    create_topic(the.topic, 1);
    create_topic_with(the.retry_topic, 1, WORDS("retention.ms=-1"));
    write_retry(the.group, "failed", clock_wall_ms() - 8 * DAY_MS);
    configure("retry", "topic = none");
    PRODUCE(.value = "");
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 0));
    ck_assert(status_mentions(weir, "may be retries that never ran"));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("retry switch");
    add_scenario(suite, no_retry_topic_is_refused_while_retries_wait, "sanitize");
    add_scenario_loop(suite, another_mode_topic_or_ordering_is_refused_while_retries_wait, "slow",
                      4);
    add_scenario_loop(suite, retries_that_no_retry_lane_ever_saw_are_found, "slow", 2);
    add_scenario(suite, retries_are_found_by_their_positions_in_postgres, "slow");
    add_scenario(suite, a_rolling_switch_is_refused_until_the_old_instances_are_gone, "");
    add_scenario(suite, finished_retries_and_those_of_other_groups_stop_nothing, "");
    add_scenario(suite, the_cure_runs_while_the_new_topic_holds_retries_too, "slow");
    add_scenario(suite, a_waiting_replay_does_not_stop_partition_order, "");
    add_scenario(suite, retries_whose_commit_may_have_expired_are_only_a_risk, "");
    return suite;
}
