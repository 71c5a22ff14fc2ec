/* Defaults that follow from other settings, and ids that must name their topic. */
#include "tests/support/config_text.h"
#include "tests/support/e2e.h"

#define KAFKA "[kafka]\nbootstrap.servers = broker:9092\ngroup.id = shop\n"
#define PLUGIN KAFKA "[main]\ntopics = orders\nhandler = orders.so\n"
#define APP KAFKA "[main]\ntopics = orders\nhandler = http://127.0.0.1:8080/orders\n"

static const struct {
    const char *text;
    int64_t main_ms, retry_ms, retry_grace_ms, revoke_drain_ms;
} limits[] = {
    {PLUGIN, 2000, 30000, 1000, 1000},
    {PLUGIN "deadline = 5m\ngrace = 20s", 300000, 300000, 20000, 1000},
    {PLUGIN "deadline = 5m\ngrace = 0\n[retry]\ndeadline = 10s", 300000, 10000, 1000, 1000},
    {APP, 30000, 30000, 60000, 90000},
    {APP "deadline = 2s", 2000, 30000, 60000, 90000},
    {APP "grace = 5s", 30000, 30000, 5000, 35000},
    {APP "revoke.drain = 0\n[retry]\ndeadline = 1m", 30000, 60000, 60000, 0},
    {APP "[retry]\ndeadline = 1m", 30000, 60000, 60000, 120000},
    {APP "deadline = 1d", 86400000, 86400000, 60000, 150000},
    {APP "[kafka]\nsession.timeout.ms = 10000\nmax.poll.interval.ms = 20000", 30000, 30000, 60000,
     10000},
    {APP "deadline = 1d\n[kafka]\nmax.poll.interval.ms = 86400000", 86400000, 86400000, 60000,
     3600000},
};

START_TEST(time_limits_follow_the_handler_and_the_main_lane) {
    const struct config *config = config_from(limits[_i].text);
    ck_assert_int_eq(config->lanes[LANE_MAIN].deadline_ms, limits[_i].main_ms);
    ck_assert_int_eq(config->lanes[LANE_RETRY].deadline_ms, limits[_i].retry_ms);
    ck_assert_int_eq(config->lanes[LANE_RETRY].grace_ms, limits[_i].retry_grace_ms);
    ck_assert_int_eq(config->revoke_drain_ms, limits[_i].revoke_drain_ms);
}

START_TEST(concurrency_follows_the_handler_and_the_workers) {
    ck_assert(config_from(APP)->adaptive);
    ck_assert(!config_from(APP "adaptive = false")->adaptive);
    ck_assert(!config_from(PLUGIN)->adaptive);
    ck_assert_int_eq(config_from(APP "workers = 4096")->lanes[LANE_MAIN].buffer_records, 10000);
    ck_assert_int_eq(config_from(APP "workers = 10000")->lanes[LANE_MAIN].buffer_records, 30000);
    ck_assert_int_eq(config_from(APP "batch = 100\n[handler]\nformat = json")->batch, 100);
    const struct config *config = config_from(APP "[dedup]\nid = key");
    ck_assert_ptr_nonnull(config_lane_settings(config, LANE_MAIN).classifier);
}

START_TEST(check_shows_the_limits_that_hold) {
    const char *path = file_with("app.conf", APP);
    struct instance app = {.config_path = path};
    const char *output = weir_command(&app, WORDS("check", "--offline")).output;
    ASSERT_LACKS(output, "deadline = 2s");
    ASSERT_HAS(output, "\nrevoke.drain = 90s\n");

    setenv("WEIR_MAIN_DEADLINE", "5m", 1);
    output = weir_command(&app, WORDS("check", "--offline")).output;
    ASSERT_HAS(strstr(output, "\n[retry]\n"), "\ndeadline = 5m\n");
    ASSERT_LACKS(output, "is shorter than");

    setenv("WEIR_RETRY_DEADLINE", "30s", 1);
    ASSERT_HAS(weir_command(&app, WORDS("check", "--offline")).output,
               "[retry] deadline (30s) is shorter than [main] deadline (5m)");
}

static const char *with_dedup(const char *topics, const char *lines) {
    return formatted(KAFKA "[main]\nhandler = h.so\ntopics = %s\n[postgres]\nurl = host=db\n"
                           "[dedup]\n%s",
                     topics, lines);
}

START_TEST(with_several_topics_an_id_must_say_whether_it_spans_them) {
    const char *topics = _i % 2 == 0 ? "orders, refunds" : "^orders-.*";
    const char *store = _i / 2 == 0 ? "store = redis\n" : "store = postgres\n";
    const char *error = config_error_from(with_dedup(topics, formatted("%sid = json:/id", store)));
    ASSERT_HAS(error, "[dedup] id = json:/id");
    ASSERT_HAS(error, "add the part `topic`");
    ASSERT_HAS(error, "across.topics = true");

    config_from(with_dedup(topics, formatted("%sid = Topic, json:/id", store)));
    config_from(with_dedup(topics, formatted("%sid = position", store)));
    config_from(with_dedup(topics, formatted("%sid = key\nacross.topics = true", store)));
    config_from(with_dedup("orders", formatted("%sid = key", store)));
    config_from(with_dedup(topics, "id = key"));
    ASSERT_HAS(config_error_from(with_dedup(topics, formatted("%sid = topic", store))),
               "all the records of a topic");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("config defaults");
    add_scenario_loop(suite, time_limits_follow_the_handler_and_the_main_lane, "sanitize",
                      COUNT_OF(limits));
    add_scenario(suite, concurrency_follows_the_handler_and_the_workers, "sanitize");
    add_scenario(suite, check_shows_the_limits_that_hold, "sanitize");
    add_scenario_loop(suite, with_several_topics_an_id_must_say_whether_it_spans_them, "sanitize",
                      4);
    return suite;
}
