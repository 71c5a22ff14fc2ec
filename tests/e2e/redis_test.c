/* weir run with `store = redis`. */
#include "tests/support/e2e.h"
#include "tests/support/e2e/redis.h"

#define ID(text) HEADERS({.name = "id", .value = (text)})

static int64_t over_lanes(struct instance *weir, const char *metric) {
    return metric_of(weir, "main", metric) + metric_of(weir, "retry", metric);
}

static int64_t keys_in_redis(void) {
    return REDIS_NUMBER("DBSIZE");
}

START_TEST(each_event_runs_once_and_a_record_without_an_id_is_counted) {
    enum {
        EVENTS = 200
    };
    create_topic(the.topic, 4);
    use_redis("json:/id, json:/type");
    for (int i = 0; i < 3 * EVENTS; i++) {
        int event = i / 3;
        PRODUCE(.partition = i % 4, .value = formatted("{\"id\":%d,\"type\":\"%s\",\"copy\":%d}",
                                                       event / 2, event % 2 ? "paid" : "made", i));
    }
    PRODUCE(.value = "{\"id\":1,\"note\":\"hunter2\"}");
    PRODUCE(.value = "{\"id\":1,\"note\":\"hunter2\"}");
    PRODUCE(.value = "hunter2");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), EVENTS + 3);
    ck_assert_int_eq(metric_of(weir, "main", "dedup_hits_total"), 2 * EVENTS);
    ck_assert_int_eq(metric_of(weir, "main", "dedup_fallbacks_total"), 3);
    stop_weir(weir);
    ck_assert(has_logged(weir, "json:/type: it is missing"));
    ck_assert(!has_logged(weir, "hunter2"));
    ck_assert_int_eq(keys_in_redis(), EVENTS + 3);
}

START_TEST(a_copy_outwaits_the_claim_of_a_killed_instance_and_takes_effect_once) {
    create_topic(the.topic, 2);
    use_redis("header:id");
    struct instance *weirs[] = {start_weir(), start_weir()};
    WAIT_UNTIL(running_partitions(weirs[0], "main") == 1 &&
               running_partitions(weirs[1], "main") == 1);
    PRODUCE(.partition = 0, .value = "wait-for=go", .headers = ID("e-1"));
    flush_produced();
    WAIT_FOR_VALUE(count_calls(), 1);
    bool first_runs_it = all_calls().items[0].instance == weirs[0]->process.pid;
    struct instance *survivor = weirs[first_runs_it];
    PRODUCE(.partition = 1, .value = "wait-for=go", .headers = ID("e-1"));
    flush_produced();
    WAIT_UNTIL(metric_of(survivor, "main", "dedup_waits_total") > 0);

    kill_weir(weirs[!first_runs_it]);
    WAIT_FOR_VALUE(running_partitions(survivor, "main"), 2);
    ck_assert_int_eq(count_calls(), 1);
    ck_assert_int_eq(lag_of(the.group, the.topic), 2);

    /* The lease is minutes long, like the deadline; Redis is only hurried along. */
    const char *key = REDIS("KEYS", "*");
    ck_assert_int_gt(REDIS_NUMBER("PTTL", key), 0);
    REDIS("PEXPIRE", key, "1");
    WAIT_FOR_VALUE(count_calls(), 2);
    ck_assert_int_eq(metric_of(survivor, "main", "dedup_hits_total"), 0);
    raise_flag("go");
    WAIT_UNTIL(all_is_committed());
    ck_assert_int_eq(count_calls(), 2);
    ck_assert_int_eq(count_verdicts(WEIR_OK), 1);
    ck_assert_int_eq(metric_of(survivor, "main", "dedup_hits_total"), 1);
}

START_TEST(a_retried_record_is_marked_only_once_it_succeeds) {
    create_topic(the.topic, 1);
    use_redis(_i == 0 ? "position" : "header:id");
    PRODUCE(.key = "a", .value = "fail*2", .headers = ID("e-1"));
    struct instance *weir = start_weir();
    WAIT_UNTIL(has_succeeded(0, 0) && all_is_committed());
    ck_assert_int_eq(count_calls(), 3);
    stop_weir(weir);
    ck_assert_str_eq(REDIS("GET", REDIS("KEYS", "*")), "1");

    /* The retry lane's mark is the one that the main lane looks for. */
    set_committed(the.group, the.topic, 0, 0, NULL);
    weir = start_weir();
    WAIT_FOR_VALUE(metric_of(weir, "main", "dedup_hits_total"), 1);
    ck_assert_int_eq(count_calls(), 3);
}

START_TEST(a_dead_letter_is_never_marked_so_its_copy_runs) {
    create_topic(the.topic, 1);
    use_redis("header:id");
    PRODUCE(.value = "reject", .headers = ID("e-1"));
    PRODUCE(.value = "fail", .headers = ID("e-2"));
    PRODUCE(.value = "segv*1 reject", .headers = ID("e-3"));
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 3);
    WAIT_FOR_VALUE(keys_in_redis(), 0);
    for (int i = 1; i <= 3; i++) {
        PRODUCE(.value = "mended", .headers = ID(formatted("e-%d", i)));
    }
    flush_produced();
    WAIT_FOR_VALUE(count_succeeded(), 3);
    ck_assert_int_eq(over_lanes(weir, "dedup_hits_total"), 0);
}

START_TEST(a_replayed_record_runs_unless_a_copy_has_succeeded_meanwhile) {
    create_topic(the.topic, 1);
    use_redis("header:id");
    configure("retry", "attempts = 1");
    raise_flag("broken");
    PRODUCE(.value = "fail-while=broken", .headers = ID("e-1"));
    PRODUCE(.value = "fail-while=broken", .headers = ID("e-2"));
    struct instance *weir = start_weir();
    WAIT_FOR_VALUE(written_to(the.dlq_topic), 2);
    lower_flag("broken");
    PRODUCE(.value = "mended", .headers = ID("e-2"));
    flush_produced();
    WAIT_UNTIL(has_succeeded(0, 2));

    ck_assert_int_eq(weir_command(weir, WORDS("dlq", "replay")).exit_status, 0);
    WAIT_UNTIL(has_succeeded(0, 0) && over_lanes(weir, "dedup_hits_total") == 1);
    ck_assert_int_eq(count_succeeded(), 2);
}

START_TEST(groups_do_not_share_marks) {
    create_topic(the.topic, 1);
    use_redis("key");
    produce_many(10, "fine");
    start_weir();
    WAIT_UNTIL(all_is_committed());
    configure("kafka", "group.id = %s-audit", the.group);
    start_weir();
    WAIT_FOR_VALUE(count_verdicts(WEIR_OK), 20);
    WAIT_FOR_VALUE(keys_in_redis(), 20);
}

/* The new records repeat the old ones' offsets, keys and values. */
static void produce_numbered(int count) {
    for (int i = 0; i < count; i++) {
        PRODUCE(.key = formatted("k%d", i), .value = "fine");
    }
    flush_produced();
}

START_TEST(marks_suppress_nothing_in_a_topic_that_is_created_again) {
    create_topic(the.topic, 1);
    use_redis("position");
    produce_numbered(100);
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    stop_weir(weir);
    close_producer();
    delete_topic(the.topic);
    create_topic(the.topic, 1);
    produce_numbered(50);
    weir = start_weir();
    WAIT_FOR_VALUE(count_verdicts(WEIR_OK), 150);
    ck_assert_int_eq(metric_of(weir, "main", "dedup_hits_total"), 0);
}

static void restart_redis(void) {
    start_redis(NULL);
}

static void fill_redis(void) {
    REDIS("CONFIG", "SET", "maxmemory", "1");
}

static void enlarge_redis(void) {
    REDIS("CONFIG", "SET", "maxmemory", "0");
}

static const struct {
    void (*begin)(void), (*end)(void);
} outages[] = {
    {kill_redis, restart_redis}, {freeze_redis, thaw_redis}, {fill_redis, enlarge_redis}};

START_TEST(an_outage_of_redis_spends_nothing_and_passes_unaided) {
    create_topic(the.topic, 3);
    use_redis("key");
    configure("redis", "timeout = 1s");
    produce_many(100, "fine");
    struct instance *weir = start_weir();
    WAIT_UNTIL(all_is_committed());
    int64_t rebalances = metric_of(weir, "main", "rebalances_total");

    outages[_i].begin();
    PRODUCE(.key = "poison", .value = "fail");
    produce_many(500, "fine");
    flush_produced();
    WAIT_UNTIL(metric_of(weir, "main", "breaker_opens_total") > 0 &&
               status_mentions(weir, "is unavailable"));
    int64_t outages_met = metric_of(weir, "main", "dedup_outages_total");
    WAIT_UNTIL(metric_of(weir, "main", "dedup_outages_total") > outages_met);
    ck_assert_int_eq(count_calls(), 100);
    ck_assert_int_eq(written_to(the.retry_topic) + written_to(the.dlq_topic), 0);

    outages[_i].end();
    WAIT_UNTIL(written_to(the.dlq_topic) == 1 && all_is_committed());
    ck_assert_int_eq(count_verdicts(WEIR_OK), 600);
    ck_assert_int_eq(count_calls(), 603);
    ck_assert_int_eq(written_to(the.retry_topic), 1);
    ck_assert_int_eq(metric_of(weir, "main", "rebalances_total"), rebalances);
}

START_TEST(weir_starts_and_stops_without_redis) {
    create_topic(the.topic, 1);
    use_redis("key");
    kill_redis();
    produce_many(5, "fine");
    struct instance *weir = start_weir();
    WAIT_UNTIL(metric_of(weir, "main", "dedup_outages_total") > 0);
    stop_weir(weir);
    ck_assert(has_logged(weir, "cannot connect"));
    ck_assert_int_eq(count_calls(), 0);
    ck_assert_int_eq(lag_of(the.group, the.topic), 5);
}

START_TEST(a_drain_leaves_marks_but_no_claims) {
    create_topic(the.topic, 1);
    use_redis("key");
    configure("main", "workers = 2");
    produce_many(50, "wait-for=go");
    struct instance *weir = start_weir();
    WAIT_UNTIL(count_calls() == 2 && keys_in_redis() > 2);
    signal_weir(weir, SIGTERM);
    WAIT_FOR_VALUE(keys_in_redis(), 2);
    raise_flag("go");
    ck_assert_int_eq(exit_status_of(weir), 0);
    ck_assert_int_eq(count_verdicts(WEIR_OK), 2);
    ck_assert_str_eq(REDIS("EVAL", "return redis.call('mget',unpack(redis.call('keys','*')))", "0"),
                     "1\n1");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("redis");
    add_scenario(suite, each_event_runs_once_and_a_record_without_an_id_is_counted, "sanitize");
    add_scenario(suite, a_copy_outwaits_the_claim_of_a_killed_instance_and_takes_effect_once, "");
    add_scenario_loop(suite, a_retried_record_is_marked_only_once_it_succeeds, "", 2);
    add_scenario(suite, a_dead_letter_is_never_marked_so_its_copy_runs, "");
    add_scenario(suite, a_replayed_record_runs_unless_a_copy_has_succeeded_meanwhile, "");
    add_scenario(suite, groups_do_not_share_marks, "");
    add_scenario(suite, marks_suppress_nothing_in_a_topic_that_is_created_again, "");
    add_scenario_loop(suite, an_outage_of_redis_spends_nothing_and_passes_unaided, "",
                      COUNT_OF(outages));
    add_scenario(suite, weir_starts_and_stops_without_redis, "sanitize");
    add_scenario(suite, a_drain_leaves_marks_but_no_claims, "sanitize");
    return suite;
}
