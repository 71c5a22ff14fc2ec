/* A Postgres whose commits wait for a synchronous standby that is not there. */
#include <glob.h>

#include "tests/support/dedup_rig.h"
#include "tests/support/e2e/effects.h"
#include "tests/support/e2e/letters.h"

#define CAUSE "synchronous standby"

static void require_standby(const char *name) {
    sql("ALTER SYSTEM SET synchronous_standby_names = '%s'", name);
    sql("SELECT pg_reload_conf()");
    WAIT_UNTIL(strcmp(sql_text("SHOW synchronous_standby_names"), name) == 0);
    sql("CHECKPOINT"); /* the checkpointer is who tells the backends */
}

static int64_t waiting_commits(const char *purpose) {
    return sql_number("SELECT count(*) FROM pg_stat_activity"
                      " WHERE wait_event = 'SyncRep' AND application_name = 'weir %s'",
                      purpose);
}

START_TEST(waiting_commits_count_toward_the_limit_and_are_not_cancelled) {
    create_topic(the.topic, 1);
    use_effects_table("key");
    configure("postgres", "connections = 2");
    configure("main", "deadline = 1s");
    configure("main", "grace = 1s");
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(running_partitions(weir, "main"), 1);
    require_standby("absent");
    produce_many(20, "");
    flush_produced();
    WAIT_UNTIL(metric_of(weir, "main", "dedup_outages_total") > 4);
    ck_assert_int_eq(waiting_commits("handler"), 2);
    WAIT_UNTIL(status_mentions(weir, CAUSE));

    /* They count for the next process too. */
    kill_weir(weir);
    weir = start_weir();
    WAIT_UNTIL(has_logged(weir, "waited for a " CAUSE));
    ck_assert_int_eq(waiting_commits("handler"), 2);
    ck_assert_int_le(committed_offset(the.group, the.topic, 0), 0);
    ck_assert_int_eq(sql_number("SELECT count(*) FROM effects"), 0);

    require_standby("");
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    assert_each_event_once_in_table(20);
}
END_TEST

START_TEST(positions_wait_on_one_connection_and_can_still_be_read) {
    create_topic(the.topic, 1);
    use_effects_table("key");
    configure("commit", "mode = postgres");
    struct instance *weir = START_WEIR(.lane = "retry");
    WAIT_FOR_VALUE(sql_number("SELECT count(*) FROM weir.positions"), 1);
    require_standby("absent");
    WAIT_UNTIL(has_logged(weir, "waited for a " CAUSE));
    ck_assert_int_eq(waiting_commits("positions"), 1);
    ASSERT_MENTIONS(RUN(0, "group", "describe", the.retry_group).output, the.retry_topic);
    ASSERT_MENTIONS(weir_command(NULL, WORDS("check")).output, CAUSE);

    require_standby("");
    WAIT_UNTIL(has_logged(weir, "commits are getting through again"));
    stop_weir(weir);
}
END_TEST

static size_t open_descriptors(void) {
    glob_t found;
    ck_assert_int_eq(glob("/proc/self/fd/*", 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* The postmaster takes requests to cancel, and backends work without it. */
START_TEST(no_commit_is_sent_while_a_cancel_could_still_reach_it) {
    use_dedup_table();
    pid_t postmaster = (pid_t)sql_number("SELECT pg_read_file('postmaster.pid')");
    struct dedup_entry entry = entry_for(1, 0);
    struct dedup_session *session = begin_session(&entry, 1);
    ck_assert(run_sql(session, EFFECT));
    size_t before = open_descriptors();
    ck_assert_int_gt(postmaster, 1);
    kill(postmaster, SIGSTOP);
    dedup_cancel(session, dedup_transaction_number(session));
    WAIT_UNTIL(open_descriptors() > before);
    enum outcome outcome = commit_session(session, &entry, 1);
    kill(postmaster, SIGCONT);
    ck_assert_int_eq(outcome, OUTCOME_OUTAGE);
    ck_assert_int_eq(effect_rows(), 0);
    WAIT_UNTIL(open_descriptors() < before);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("standby");
    add_scenario(suite, waiting_commits_count_toward_the_limit_and_are_not_cancelled, "slow");
    add_scenario(suite, positions_wait_on_one_connection_and_can_still_be_read, "slow");
    add_scenario(suite, no_commit_is_sent_while_a_cancel_could_still_reach_it, "");
    return suite;
}
