/* The config of a seed and of each reload, and the model's own reading of its rules. */
#include <stdio.h>

#include "core/identity.h"
#include "lane/context.h"
#include "tests/support/sim/model.h"

static const int64_t backoffs_ms[][2] = {{20, 300}, {5, 60}, {150, 400}, {30, 5000}, {6000, 40}};

/* Some have more than an adaptive limit starts with. */
static int64_t choose_workers(struct sim *sim) {
    return 1 + sim_below(sim, sim_one_in(sim, 4) ? 24 : 8);
}

static void choose_limits(struct sim *sim, struct route_settings *route) {
    route->workers = choose_workers(sim);
    route->rate = sim_one_in(sim, 4) ? 200 : 0;
    route->breaker = sim_one_in(sim, 2) ? 6 : 0;
    route->attempts = sim_mode_is(sim, COMMIT_AT_MOST_ONCE) ? 1 : 1 + sim_below(sim, 5);
    route->backoff = (struct backoff){backoffs_ms[sim_below(sim, COUNT_OF(backoffs_ms))], 2,
                                      (unsigned)sim_below(sim, INT32_MAX)};
}

static void choose_rule(struct sim *sim, struct sim_route *route) {
    bool is_default = route->id == SIM_DEFAULT_ROUTE;
    route->type = sim_below(sim, SIM_TYPES);
    route->is_negated = sim_one_in(sim, 5);
    route->reads_value = sim_one_in(sim, 2);
    route->has_own_id = !is_default && sim->store != SIM_NO_STORE && sim_one_in(sim, 3);
    route->settings.ignores = sim_one_in(sim, is_default ? 12 : 4);
}

static struct sim_route new_route(struct sim *sim, int id) {
    struct sim_route route = {.id = id, .settings.times = sim->times[id]};
    snprintf(route.settings.name, sizeof route.settings.name,
             id == SIM_DEFAULT_ROUTE ? DEFAULT_ROUTE : "r%d", id);
    route.settings.adaptive = sim_one_in(sim, 2);
    choose_limits(sim, &route.settings);
    if (sim->has_routes) {
        choose_rule(sim, &route);
    }
    return route;
}

static const char *id_rule_of(const struct sim_route *route) {
    return route->has_own_id ? "json:/id" : "header:id";
}

static void add_rule(const struct sim *sim, struct classifier *classifier,
                     const struct sim_route *route) {
    struct error error;
    char when[40];
    snprintf(when, sizeof when, "%stype is %s%d",
             route->reads_value ? "json:/" : "header:", route->is_negated ? "not " : "",
             route->type);
    SIM_EXPECT(
        classifier_add_route(classifier, route->settings.name,
                             route->id != SIM_DEFAULT_ROUTE ? when : NULL, route->settings.ignores,
                             &error) == 0 &&
            (sim->store == SIM_NO_STORE ||
             classifier_set_id(classifier, id_rule_of(route), route->has_own_id, &error) == 0),
        error.text);
}

/* Makes a copy of the draft the config that members start with, or reload. */
static void publish(struct sim *sim, const struct sim_config *draft) {
    static const char *const orderings[] = {[SIM_BY_KEY] = "key",
                                            [SIM_BY_HEADER] = "header:order",
                                            [SIM_BY_VALUE] = "json:/order",
                                            [SIM_BY_NOTHING] = "none",
                                            [SIM_BY_PARTITION] = "partition"};
    struct sim_config *config = sim_alloc(sim, sizeof *config);
    struct error error;
    *config = *draft;
    config->older = sim->config;
    config->classifier = classifier_new();
    SIM_EXPECT(classifier_set_ordering(config->classifier, orderings[sim->ordering], &error) == 0,
               error.text);
    SIM_EXPECT(sim->tenancy == SIM_NO_TENANTS ||
                   classifier_set_tenant(config->classifier,
                                         sim->tenancy == SIM_TENANT_IN_HEADER ? "header:tenant"
                                                                              : "json:/tenant",
                                         &error) == 0,
               error.text);
    for (size_t i = 0; i < config->count; i++) {
        config->settings[i] = config->routes[i].settings;
        if (sim->tenancy != SIM_NO_TENANTS) {
            config->settings[i].tenant = sim->tenant;
            config->settings[i].tenant.is_on = true;
        }
        add_rule(sim, config->classifier, &config->routes[i]);
    }
    sim->config = config;
}

static void insert_route(struct sim_config *config, size_t index, struct sim_route route) {
    memmove(&config->routes[index + 1], &config->routes[index],
            (config->count++ - index) * sizeof route);
    config->routes[index] = route;
}

void sim_choose_config(struct sim *sim) {
    struct sim_config draft = {0};
    insert_route(&draft, 0, new_route(sim, SIM_DEFAULT_ROUTE));
    for (int id = 0; id < SIM_DEFAULT_ROUTE && sim->has_routes; id++) {
        if (!sim_one_in(sim, 3)) {
            insert_route(&draft, 0, new_route(sim, id));
        }
    }
    if (sim->trouble != SIM_NO_TROUBLE) {
        sim_fit_config_to_trouble(sim, &draft);
    }
    sim->counts[SIM_ADAPTIVE_SEEDS] += draft.routes[0].settings.adaptive;
    publish(sim, &draft);
}

static size_t index_of(const struct sim_config *config, int id) {
    size_t index = 0;
    while (index < config->count && config->routes[index].id != id) {
        index++;
    }
    return index;
}

static void change_route(struct sim *sim, struct sim_config *draft, int id) {
    size_t index = index_of(draft, id);
    if (index == draft->count) {
        sim->counts[SIM_ADDED_ROUTES]++;
        insert_route(draft, (size_t)sim_below(sim, (int64_t)draft->count), new_route(sim, id));
    } else if (id == SIM_DEFAULT_ROUTE || sim_one_in(sim, 3)) {
        sim->counts[SIM_CHANGED_ROUTES]++;
        choose_rule(sim, &draft->routes[index]);
        choose_limits(sim, &draft->routes[index].settings);
    } else {
        struct sim_route route = draft->routes[index];
        memmove(&draft->routes[index], &draft->routes[index + 1],
                (--draft->count - index) * sizeof route);
        bool moves = draft->count > 1 && sim_one_in(sim, 2);
        sim->counts[moves ? SIM_MOVED_ROUTES : SIM_REMOVED_ROUTES]++;
        if (moves) {
            insert_route(draft, index > 0 ? 0 : draft->count - 1, route);
        }
    }
}

void sim_edit_config(struct sim *sim) {
    struct sim_config draft = *sim->config;
    struct route_settings *route = &draft.routes[sim_below(sim, (int64_t)draft.count)].settings;
    route->workers = choose_workers(sim);
    route->adaptive ^= sim_one_in(sim, 4);
    while (sim->has_routes && !sim_one_in(sim, 3)) {
        change_route(sim, &draft, sim_below(sim, SIM_ROUTES));
    }
    publish(sim, &draft);
}

void sim_change_ordering(struct sim *sim) {
    sim->ordering =
        (sim->ordering + 1 + (unsigned)sim_below(sim, SIM_BY_PARTITION - 1)) % SIM_BY_PARTITION;
    sim->tenancy = (enum sim_tenancy)sim_below(sim, SIM_TENANT_IN_VALUE + 1);
    sim->first_ordered = sim->record_count;
    publish(sim, sim->config);
}

void sim_free_configs(struct sim *sim) {
    for (const struct sim_config *config = sim->config; config != NULL; config = config->older) {
        classifier_free(config->classifier);
    }
}

void sim_take_config(struct sim_member *member) {
    const struct sim_config *config = member->config = member->sim->config;
    struct classifier *classifier = config->classifier;
    struct lane_settings *settings = &member->settings;
    bool is_plain = classifier->fields.first == NULL && !settings->decodes && config->count == 1 &&
                    !config->settings[0].ignores;
    settings->classifier = is_plain ? NULL : classifier;
    settings->scheduling.ordering = classifier->ordering;
    settings->scheduling.routes = config->settings;
    settings->scheduling.route_count = config->count;
    settings->routing.order_stamp = classifier->order_stamp;
    for (int id = 0; id < SIM_ROUTES; id++) {
        struct sim_pool *pool = &member->executor.pools[id];
        pool->member = member;
        pool->index = index_of(config, id);
        pool->is_served = pool->index < config->count && !config->settings[pool->index].ignores;
        pool->is_paused &= pool->is_served;
        if (pool->index < config->count) {
            pool->settings = config->settings[pool->index];
        }
    }
}

const struct sim_route *sim_route_of(const struct sim_member *member,
                                     const struct sim_record *record) {
    for (const struct sim_route *route = member->config->routes;; route++) {
        bool is_last = route->id == SIM_DEFAULT_ROUTE;
        if (!is_last && route->reads_value && record->is_undecodable) {
            return NULL;
        }
        if (is_last || (record->type == route->type) != route->is_negated) {
            return route->settings.ignores || !record->is_undecodable ? route : NULL;
        }
    }
}

void sim_note_rules(const struct sim_member *member, struct sim_record *record) {
    const struct sim_route *route = sim_route_of(member, record);
    record->may_be_ignored |= route != NULL && route->settings.ignores;
}

static struct identity identity_on(const struct sim_route *route, const struct sim_record *record) {
    struct record plain = record->entry->bytes->record;
    struct field_table table = {0};
    struct field_list rule = {0};
    struct field_reader reader;
    struct identity identity;
    struct error error;
    plain.value = sim_json_of(record);
    identity_rule_parse(&table, id_rule_of(route), &rule, &error);
    field_reader_open(&reader, &table, &plain);
    identity_of(&rule, route->has_own_id ? route->settings.name : NULL, &reader, &identity, &error);
    field_reader_close(&reader);
    field_table_free(&table);
    return identity;
}

struct sim_pool *sim_check_route(struct sim_member *member, const struct sim_record *record,
                                 const struct task *task) {
    const struct sim *sim = member->sim;
    const struct sim_route *route = sim_route_of(member, record);
    SIM_EXPECT(route != NULL && !route->settings.ignores,
               "an ignored or undecodable record got a call");
    struct identity identity = {0};
    if (sim->store != SIM_NO_STORE) {
        identity = identity_on(route, record->original);
        sim->counts[SIM_OWN_IDS] += route->has_own_id;
    } else if (record->schema >= 0 && sim->settings.delivers_decoded) {
        identity = identity_of_position(&task->record);
    }
    SIM_EXPECT(memcmp(&identity, &task->record.identity, sizeof identity) == 0,
               "a record did not have the identity that its route gives its original");
    return &member->executor.pools[route->id];
}

const struct route *sim_lanes_route(const struct sim_pool *pool) {
    ROUTES_EACH (route, &sim_context_of(pool->member)->scheduler) {
        if (strcmp(route->settings.name, pool->settings.name) == 0) {
            return route;
        }
    }
    sim_fail("a lane has forgotten a route");
}

/* Whatever has become of the other routes, and of the registry. */
void sim_check_routes_after_turn(struct sim_member *member) {
    const struct scheduler *scheduler = &sim_context_of(member)->scheduler;
    for (struct sim_pool *pool = member->executor.pools; pool < member->executor.pools + SIM_ROUTES;
         pool++) {
        if (pool->settings.ignores) {
            sim_note_recovery(pool);
        }
        if (!pool->is_served) {
            continue;
        }
        const struct route *route = sim_lanes_route(pool);
        sim_check_limit_after_turn(pool);
        SIM_EXPECT(pool->has_met_trouble || route->breaker.state == BREAKER_CLOSED,
                   "a route's breaker opened for another's trouble");
        bool is_held_back = pool->has_met_trouble || pool->is_paused || pool->settings.rate > 0 ||
                            scheduler->emitted.used.records > 0 ||
                            member->turn_at_ms <= sim_now_ms(member->sim);
        SIM_EXPECT(is_held_back || !route_has_ready(route) ||
                       sim_room(pool, pool->settings.tenant.is_on) <= route->at_gate,
                   "a healthy route left its workers idle while records were ready");
    }
}
