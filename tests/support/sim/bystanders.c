/* Nobody waits behind another's backlog. A seed of this kind has no faults, and one trouble that is
 * larger than the buffer or lasts long. A trickle of other records, the bystanders, must get
 * through meanwhile. */
#include "tests/support/sim/model.h"

#define TROUBLED_RECORDS 90
#define POISONED_RECORDS 12
#define TRICKLE_MS 700
#define TROUBLE_MS 30000
#define PATIENCE_MS 3000
/* Poison may have opened the breaker, whose probes come at least this often. */
#define PROBE_PATIENCE_MS 6000

static bool is_poison(const struct sim *sim) {
    return sim->trouble == SIM_POISON || sim->trouble == SIM_POISON_THAT_ASKS_FOR_REST;
}

static bool is_in_retries(const struct sim *sim) {
    return sim->trouble == SIM_HOT_KEY || sim->trouble == SIM_LONG_RETRIES;
}

static void check_bystander(void *subject) {
    SIM_EXPECT(sim_is_settled(subject), "a record waited behind another's trouble");
}

static void check_poison(const struct sim *sim) {
    for (int i = 0; i < sim->record_count; i++) {
        SIM_EXPECT(!sim->records[i].is_poison || sim->records[i].dead_letters > 0,
                   "a record stayed unavailable while others succeeded, and is no dead letter");
    }
}

static struct sim_record *next_record(struct sim *sim, int party) {
    struct sim_record *record = &sim->records[sim->record_count];
    *record = (struct sim_record){.original = record,
                                  .key = sim->record_count,
                                  .order = -1,
                                  .type = party,
                                  .tenant = party,
                                  .schema = -1};
    return record;
}

static void produce_troubled(struct sim *sim) {
    struct sim_record *record = next_record(sim, 0);
    record->is_poison = is_poison(sim);
    sim->counts[SIM_LASTING_POISON] += record->is_poison;
    record->is_slow = sim->trouble == SIM_FLOOD;
    record->key = sim->trouble == SIM_HOT_KEY ? 0 : record->key;
    record->failures =
        sim->trouble == SIM_LONG_RETRIES || (sim->trouble == SIM_HOT_KEY && sim->record_count == 0);
    sim_produce(sim, &sim->topics[LANE_MAIN].logs[0]);
}

static void trickle(void *subject) {
    struct sim *sim = subject;
    if (sim->record_count == SIM_RECORDS) {
        check_poison(sim);
        return;
    }
    if (sim->trouble == SIM_POISON_THAT_ASKS_FOR_REST && sim->record_count < 2 * POISONED_RECORDS) {
        produce_troubled(sim);
    }
    struct sim_record *record = next_record(sim, 1);
    record->failures = is_in_retries(sim) && sim_one_in(sim, 2);
    sim_produce(sim, &sim->topics[LANE_MAIN].logs[0]);
    sim->counts[SIM_BYSTANDERS]++;
    sim_after(sim, is_poison(sim) ? PROBE_PATIENCE_MS : PATIENCE_MS, check_bystander, record);
    sim_after(sim, TRICKLE_MS, trickle, sim);
}

void sim_choose_trouble(struct sim *sim) {
    sim->trouble = (enum sim_trouble)(1 + sim_below(sim, SIM_TROUBLE_KINDS - 1));
    sim->counts[SIM_TROUBLED_SEEDS]++;
    memset(sim->allows, 0, sizeof sim->allows);
    sim->settings.commit_mode = COMMIT_WATERMARK;
    sim->store = SIM_NO_STORE;
    sim->logs_change = sim->refills_cuts = false;
    sim->metadata_limit = SIM_METADATA_SIZE;
}

void sim_fit_fields_to_trouble(struct sim *sim) {
    bool has_tenants = sim->trouble == SIM_FLOOD || sim->trouble == SIM_TENANT_DOWN;
    sim->ordering = SIM_BY_KEY;
    sim->tenancy = has_tenants ? SIM_TENANT_IN_HEADER : SIM_NO_TENANTS;
    sim->tenant = (struct tenant_settings){0};
    sim->has_routes = sim->trouble == SIM_ROUTE_DOWN || is_in_retries(sim);
    sim->settings.decodes = sim->settings.delivers_decoded = false;
}

/* The troubled records take the first route, if there are two. */
void sim_fit_config_to_trouble(const struct sim *sim, struct sim_config *draft) {
    static const int64_t short_ms = 50, long_ms = TROUBLE_MS;
    draft->routes[1] = draft->routes[0] = draft->routes[draft->count - 1];
    draft->count = sim->has_routes ? 2 : 1;
    for (size_t i = 0; i < draft->count; i++) {
        struct sim_route *route = &draft->routes[i];
        bool is_troubled = i + 1 < draft->count;
        *route = (struct sim_route){
            .id = is_troubled ? 0 : SIM_DEFAULT_ROUTE,
            .settings = {DEFAULT_ROUTE, .workers = sim->trouble == SIM_FLOOD ? 1 : 16,
                         .attempts = sim->trouble == SIM_POISON_THAT_ASKS_FOR_REST ? 1 : 2,
                         .backoff = {is_troubled ? &long_ms : &short_ms, 1, 1}}};
        route->settings.times = sim->times[route->id];
        if (is_troubled) {
            strcpy(route->settings.name, "r0");
        }
    }
}

void sim_start_trouble(struct sim *sim) {
    struct lane_settings *settings = &sim->settings;
    settings->scheduling.buffer = (struct load){
        sim->trouble == SIM_POISON ? 4 * POISONED_RECORDS : 8 + sim_below(sim, 24), 1 << 20};
    settings->backlog_records = SIM_ENTRIES;
    settings->routing.parked_keys = SIM_RECORDS;
    sim->topics[LANE_MAIN].partition_count = 1;
    if (sim->trouble == SIM_TENANT_DOWN || sim->trouble == SIM_ROUTE_DOWN) {
        sim->outage = OUTCOME_UNAVAILABLE;
        sim->outage_ends_at_ms = sim_now_ms(sim) + TROUBLE_MS;
        sim->route_in_outage = sim->trouble == SIM_ROUTE_DOWN ? 0 : -1;
        sim->tenant_in_outage = 0;
    }
    int count = sim->trouble == SIM_POISON ? POISONED_RECORDS
                : is_poison(sim)           ? 0
                                           : TROUBLED_RECORDS;
    for (int i = 0; i < count; i++) {
        produce_troubled(sim);
    }
    sim_after(sim, PATIENCE_MS, trickle, sim);
}
