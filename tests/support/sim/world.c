/* Builds a world from a seed and runs it: first with faults, then without until every record is
 * through, and last through an orderly stop of every member. */
#include "base/alloc.h"

#include "tests/support/sim/model.h"

#define START_MS 1000000
/* An open breaker allows one call in 5 s, and many records may have to fail several times. */
#define CALM_MS 3600000
#define LOOK_PERIOD_MS 200
#define MOST_STEPS_AT_ONCE 10000

static void allow_only(struct sim *sim, const enum sim_count *faults, size_t count) {
    memset(sim->allows, 0, sizeof sim->allows);
    for (size_t i = 0; i < count; i++) {
        sim->allows[faults[i]] = sim->is_frequent[faults[i]] = true;
    }
    sim->counts[SIM_AIMED_SEEDS]++;
}

/* Two situations take so many coincidences that chance alone would hardly reach them. */
static void aim(struct sim *sim) {
    /* A first commit has no room for what the last owner gave back, and its answer is lost. */
    static const enum sim_count at_first_commit[] = {SIM_RESHUFFLES, SIM_PAUSES,
                                                     SIM_LOST_COMMIT_ANSWERS, SIM_STOPS};
    /* A log that was cut grows back to the group's offset just before a revoke. */
    static const enum sim_count at_same_offset[] = {SIM_RESHUFFLES, SIM_ELECTIONS, SIM_TRUNCATIONS};
    if (sim_mode_is(sim, COMMIT_AT_MOST_ONCE)) {
        sim->logs_change = false;
        sim->metadata_limit = 16 + (size_t)sim_below(sim, 16);
        allow_only(sim, at_first_commit, COUNT_OF(at_first_commit));
    } else if (sim_mode_is(sim, COMMIT_TRANSACTION)) {
        sim->logs_change = sim->refills_cuts = true;
        sim->metadata_limit = SIM_METADATA_SIZE;
        allow_only(sim, at_same_offset, COUNT_OF(at_same_offset));
    }
}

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
        !sim->logs_change && sim_one_in(sim, 6) ? (size_t)sim_below(sim, 48) : SIM_METADATA_SIZE;
    for (int fault = 0; fault < SIM_COUNT_KINDS; fault++) {
        sim->allows[fault] = !sim_one_in(sim, 3);
    }
    sim->allows[SIM_ELECTIONS] = sim->allows[SIM_TRUNCATIONS] = true;
    if (sim_one_in(sim, 4)) {
        aim(sim);
    }

    if (sim_one_in(sim, 25)) {
        sim_choose_trouble(sim);
    }

    sim->counts[SIM_WATERMARK_SEEDS + sim->settings.commit_mode]++;
    sim->counts[SIM_EAGER_SEEDS + sim->protocol]++;
    sim->counts[SIM_GATE_SEEDS] += sim->store == SIM_REDIS;
    sim->counts[SIM_CHANGING_LOG_SEEDS] += sim->logs_change;
}

/* Only a plugin can share a transaction with the Postgres store. */
static void choose_handlers(struct sim *sim) {
    bool is_http = sim->store != SIM_POSTGRES && sim_one_in(sim, 2);
    bool has_grace = is_http && !sim_one_in(sim, 8);
    int64_t stop_ms = 20 + sim_below(sim, 80);
    for (int id = 0; id < SIM_ROUTES; id++) {
        int64_t deadline_ms = 100 + sim_below(sim, 300);
        int64_t grace_ms = has_grace ? 20 + sim_below(sim, 3 * deadline_ms) : 0;
        sim->times[id] =
            (struct call_times){is_http ? deadline_ms : 0, deadline_ms + grace_ms, stop_ms};
    }
    sim->settings.revoke_drain_ms = is_http && sim_one_in(sim, 2)
                                        ? sim->times[SIM_DEFAULT_ROUTE].cancel_ms
                                        : sim_below(sim, 200);
    list_init(&sim->app.requests);
    sim->counts[SIM_HTTP_SEEDS] += is_http;
    sim->counts[SIM_NO_GRACE_SEEDS] += is_http && !has_grace;
}

static void choose_fields(struct sim *sim) {
    static const enum sim_ordering orderings[] = {SIM_BY_KEY,     SIM_BY_KEY,      SIM_BY_KEY,
                                                  SIM_BY_HEADER,  SIM_BY_VALUE,    SIM_BY_VALUE,
                                                  SIM_BY_NOTHING, SIM_BY_PARTITION};
    sim->ordering = orderings[sim_below(sim, COUNT_OF(orderings))];
    sim->has_routes = sim_one_in(sim, 2);
    sim->settings.decodes = sim_one_in(sim, sim->has_routes ? 2 : 4);
    sim->settings.delivers_decoded = sim->settings.decodes && !sim_one_in(sim, 4);
    sim->tenancy = sim_one_in(sim, 2) ? SIM_NO_TENANTS : SIM_TENANT_IN_HEADER + sim_one_in(sim, 3);
    sim->tenant.workers = sim_one_in(sim, 3) ? 1 + sim_below(sim, 2) : 0;
    sim->tenant.rate = sim_one_in(sim, 3) ? 3 + sim_below(sim, 30) : 0;
    if (sim->trouble != SIM_NO_TROUBLE) {
        sim_fit_fields_to_trouble(sim);
    }
    sim->counts[SIM_TENANT_SEEDS] += sim->tenancy != SIM_NO_TENANTS;
    sim->counts[SIM_ROUTED_SEEDS] += sim->has_routes;
    sim->counts[SIM_DECODING_SEEDS] += sim->settings.decodes;
    sim->counts[SIM_FIELD_ORDER_SEEDS] +=
        sim->ordering == SIM_BY_HEADER || sim->ordering == SIM_BY_VALUE;
}

static void choose_settings(struct sim *sim) {
    struct lane_settings *settings = &sim->settings;
    settings->group = "g";
    settings->dlq_topic = "dead";
    strings_add(&settings->topics, sim->topics[LANE_MAIN].name);
    choose_handlers(sim);
    choose_fields(sim);
    sim_choose_config(sim);
    settings->scheduling.buffer.records = 4 + sim_below(sim, 40);
    settings->scheduling.buffer.bytes = 3000 + sim_below(sim, 30000);

    bool may_have_backlog =
        (sim_mode_is(sim, COMMIT_WATERMARK) || sim_mode_is(sim, COMMIT_POSTGRES)) &&
        sim->ordering != SIM_BY_PARTITION;
    if (may_have_backlog && !sim_one_in(sim, 8)) {
        settings->backlog_records = sim_one_in(sim, 4) ? 1 + sim_below(sim, 20) : SIM_ENTRIES;
    }

    bool has_retry_topic = !sim_mode_is(sim, COMMIT_AT_MOST_ONCE) &&
                           !sim_mode_is(sim, COMMIT_TRANSACTION) &&
                           sim->ordering != SIM_BY_PARTITION && !sim_one_in(sim, 8);
    sim->lane_count = has_retry_topic ? LANE_COUNT : 1;
    settings->retry_topic = has_retry_topic ? sim->topics[LANE_RETRY].name : NULL;

    struct router_settings *routing = &settings->routing;
    routing->group = settings->group;
    routing->retries_in_place = !has_retry_topic;
    routing->parked_keys = sim_one_in(sim, 4) ? 1 + sim_below(sim, 2) : 1000;
    routing->commit_interval_ms = 100 + sim_below(sim, 300);

    sim->key_count = 2 + sim_below(sim, 12);
    sim->has_hot_key = sim_one_in(sim, 4);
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
    choose_settings(sim);
    sim_choose_holding(sim, seed);
    log_debug(NULL,
              "commit mode %d, protocol %d, store %d, ordering %d, metadata limit %zu, tenancy %d, "
              "trouble %d",
              sim->settings.commit_mode, sim->protocol, sim->store, sim->ordering,
              sim->metadata_limit, sim->tenancy, sim->trouble);

    if (sim->trouble != SIM_NO_TROUBLE) {
        sim_start_trouble(sim);
    }
    sim_start_operator(sim);
    if (sim->letters != NULL) {
        sim_start_replays(sim);
    }
    run_until(sim, START_MS + SIM_STORM_MS);
    log_debug(NULL, "the faults end");
    sim->is_calm = true;
    run_calmly(sim, sim_is_finished);
    sim->is_ending = true;
    SIM_EACH_MEMBER(member, sim) {
        sim_stop(member);
    }
    run_calmly(sim, has_ended);

    sim_free_configs(sim);
    strings_clear(&sim->settings.topics);
    sim_free_letters(sim);
    sim_free_topics(sim);
    sim_free_clock(sim);
    free(sim);
}
