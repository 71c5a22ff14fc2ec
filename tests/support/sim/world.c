/* Builds a world from a seed and runs it: first with faults, then without until every record is
 * through, and last through an orderly stop of every member. */
#include "base/alloc.h"
#include "core/identity.h"
#include "tests/support/sim/model.h"

#define START_MS 1000000
/* An open breaker allows one call in 5 s, and many records may have to fail several times. */
#define CALM_MS 3600000
#define LOOK_PERIOD_MS 200
#define MOST_STEPS_AT_ONCE 10000

static const int64_t backoff_ms[] = {20, 300};

static void choose_modes(struct sim *sim) {
    static const enum commit_mode modes[] = {COMMIT_WATERMARK,    COMMIT_WATERMARK,
                                             COMMIT_WATERMARK,    COMMIT_POSTGRES,
                                             COMMIT_AT_MOST_ONCE, COMMIT_TRANSACTION};
    enum commit_mode mode = sim->settings.commit_mode = modes[sim_below(sim, COUNT_OF(modes))];
    sim->protocol = (enum sim_protocol)sim_below(sim, mode == COMMIT_TRANSACTION ? 2 : 3);
    sim->hides_members = sim->protocol == SIM_KIP_848 && sim_one_in(sim, 10);
    if (mode == COMMIT_WATERMARK) {
        sim->store = sim_one_in(sim, 2)   ? SIM_NO_STORE
                     : sim_one_in(sim, 4) ? SIM_POSTGRES
                                          : SIM_REDIS;
    } else if (mode == COMMIT_POSTGRES || (mode == COMMIT_TRANSACTION && sim_one_in(sim, 3))) {
        sim->store = SIM_POSTGRES;
    }
    sim->logs_change = sim_one_in(sim, 4);
    sim->metadata_limit =
        !sim->logs_change && sim_one_in(sim, 6) ? (size_t)sim_below(sim, 32) : SIM_METADATA_SIZE;
    for (int fault = 0; fault < SIM_COUNT_KINDS; fault++) {
        sim->allows[fault] = !sim_one_in(sim, 3);
    }
    sim->allows[SIM_ELECTIONS] = sim->allows[SIM_TRUNCATIONS] = true;

    sim->counts[SIM_WATERMARK_SEEDS + mode]++;
    sim->counts[SIM_EAGER_SEEDS + sim->protocol]++;
    sim->counts[SIM_GATE_SEEDS] += sim->store == SIM_REDIS;
    sim->counts[SIM_CHANGING_LOG_SEEDS] += sim->logs_change;
}

/* Only a plugin can share a transaction with the Postgres store. */
static void choose_handler(struct sim *sim) {
    struct lane_settings *settings = &sim->settings;
    int64_t deadline_ms = 100 + sim_below(sim, 300), stop_ms = 20 + sim_below(sim, 80);
    sim->route.times = (struct call_times){0, deadline_ms, stop_ms};
    settings->revoke_drain_ms = sim_below(sim, 200);
    if (sim->store != SIM_POSTGRES && sim_one_in(sim, 2)) {
        int64_t grace_ms = sim_one_in(sim, 8) ? 0 : 20 + sim_below(sim, 3 * deadline_ms);
        sim->route.times = (struct call_times){deadline_ms, deadline_ms + grace_ms, stop_ms};
        if (sim_one_in(sim, 2)) {
            settings->revoke_drain_ms = sim->route.times.cancel_ms;
        }
    }
    sim->route.adaptive = sim_one_in(sim, 2);
    list_init(&sim->app.requests);
    sim->counts[SIM_HTTP_SEEDS] += sim_is_http(sim);
    sim->counts[SIM_NO_GRACE_SEEDS] += sim_is_http(sim) && !sim_has_overdue_calls(sim);
    sim->counts[SIM_ADAPTIVE_SEEDS] += sim->route.adaptive;
}

/* Some have more than an adaptive limit starts with. */
int64_t sim_choose_workers(struct sim *sim) {
    return 1 + sim_below(sim, sim_one_in(sim, 4) ? 24 : 8);
}

static void choose_settings(struct sim *sim, unsigned seed) {
    static const enum ordering orderings[] = {ORDERING_KEY, ORDERING_KEY,       ORDERING_KEY,
                                              ORDERING_KEY, ORDERING_PARTITION, ORDERING_NONE};
    struct lane_settings *settings = &sim->settings;
    settings->group = "g";
    settings->dlq_topic = "dead";
    strings_add(&settings->topics, sim->topics[LANE_MAIN].name);
    choose_handler(sim);

    struct scheduler_settings *scheduling = &settings->scheduling;
    scheduling->ordering = orderings[sim_below(sim, COUNT_OF(orderings))];
    scheduling->buffer.records = 4 + sim_below(sim, 40);
    scheduling->buffer.bytes = 3000 + sim_below(sim, 30000);
    sim->route.workers = sim_choose_workers(sim);
    sim->route.rate = sim_one_in(sim, 4) ? 200 : 0;
    sim->route.breaker = sim_one_in(sim, 2) ? 6 : 0;

    bool has_retry_topic = !sim_mode_is(sim, COMMIT_AT_MOST_ONCE) &&
                           !sim_mode_is(sim, COMMIT_TRANSACTION) &&
                           scheduling->ordering != ORDERING_PARTITION && !sim_one_in(sim, 8);
    sim->lane_count = has_retry_topic ? LANE_COUNT : 1;
    settings->retry_topic = has_retry_topic ? sim->topics[LANE_RETRY].name : NULL;

    struct router_settings *routing = &settings->routing;
    routing->group = settings->group;
    routing->retries_in_place = !has_retry_topic;
    sim->route.backoff = (struct backoff){backoff_ms, COUNT_OF(backoff_ms), seed};
    sim->route.attempts = sim_mode_is(sim, COMMIT_AT_MOST_ONCE) ? 1 : 1 + sim_below(sim, 5);
    routing->parked_keys = sim_one_in(sim, 4) ? 1 + sim_below(sim, 2) : 1000;
    routing->commit_interval_ms = 100 + sim_below(sim, 300);

    sim->key_count = 2 + sim_below(sim, 12);
    sim->failure_odds = 3 + sim_below(sim, 8);
    sim->outages_left = 2; /* a record that more of them hit would be taken for poison */
}

static void run_until(struct sim *sim, int64_t end_ms) {
    for (int steps = 0;; steps++) {
        SIM_EXPECT(steps < MOST_STEPS_AT_ONCE, "a lane never lets its loop sleep");
        struct sim_member *next = NULL;
        int64_t at_ms = sim_next_timer_ms(sim);
        SIM_EACH_MEMBER(member, sim) {
            if (MAX(member->turn_at_ms, sim_now_ms(sim)) < at_ms) {
                at_ms = MAX(member->turn_at_ms, sim_now_ms(sim));
                next = member;
            }
        }
        steps = at_ms > sim_now_ms(sim) ? 0 : steps;
        sim->clock.now_ms = MIN(at_ms, end_ms);
        if (at_ms > end_ms) {
            return;
        }
        if (next != NULL) {
            sim_take_turn(next);
        } else {
            sim_fire_timer(sim);
        }
    }
}

static bool has_ended(const struct sim *sim) {
    SIM_EACH_MEMBER(member, sim) {
        return false;
    }
    return sim->unlanded == 0;
}

static void run_calmly(struct sim *sim, bool (*is_over)(const struct sim *)) {
    for (int64_t end_ms = sim_now_ms(sim) + CALM_MS; !is_over(sim);) {
        SIM_EXPECT(sim_now_ms(sim) < end_ms, "records are stuck although the faults have ended");
        run_until(sim, sim_now_ms(sim) + LOOK_PERIOD_MS);
    }
}

void sim_run(unsigned seed, int64_t counts[SIM_COUNT_KINDS]) {
    struct sim *sim = xcalloc(1, sizeof *sim);
    sim->clock = (struct sim_clock){.now_ms = START_MS, .random = (uint64_t)seed << 32};
    sim->counts = counts;
    sim_set_log_context(START_MS, 0);
    choose_modes(sim);
    sim_open_topics(sim);
    choose_settings(sim, seed);
    sim->classifier = classifier_new();
    sim->classifier->ordering = sim->settings.scheduling.ordering;
    classifier_add_route(sim->classifier, DEFAULT_ROUTE, NULL, false, &(struct error){0});
    classifier_set_id(sim->classifier, "header:id", false, &(struct error){0});
    sim->settings.classifier = sim->store != SIM_NO_STORE ? sim->classifier : NULL;
    sim->settings.scheduling.route_count = 1;
    strcpy(sim->route.name, DEFAULT_ROUTE);
    log_debug(NULL, "commit mode %d, protocol %d, store %d, ordering %d, metadata limit %zu",
              sim->settings.commit_mode, sim->protocol, sim->store,
              sim->settings.scheduling.ordering, sim->metadata_limit);

    sim_start_operator(sim);
    run_until(sim, START_MS + SIM_STORM_MS);
    log_debug(NULL, "the faults end");
    sim->is_calm = true;
    run_calmly(sim, sim_is_finished);
    sim->is_ending = true;
    SIM_EACH_MEMBER(member, sim) {
        sim_stop(member);
    }
    run_calmly(sim, has_ended);

    classifier_free(sim->classifier);
    strings_clear(&sim->settings.topics);
    sim_free_topics(sim);
    sim_free_clock(sim);
    free(sim);
}
