/* Builds a world from a seed and runs it. */
#include "tests/support/sim.h"

#include <check.h>
#include <string.h>

#include "base/alloc.h"

#define STORMY_STEPS 6000
#define CALM_STEPS 400000

static const int64_t backoff_ms[] = {20, 300};

int sim_below(struct sim *sim, int limit) {
    return rand_r(&sim->random) % limit;
}

static void choose_settings(struct sim *sim) {
    static const enum ordering orderings[] = {ORDERING_KEY, ORDERING_KEY, ORDERING_KEY,
                                              ORDERING_PARTITION, ORDERING_NONE};
    sim->scheduling.ordering = orderings[sim_below(sim, COUNT_OF(orderings))];
    sim->scheduling.buffer.records = 4 + sim_below(sim, 40);
    sim->scheduling.buffer.bytes = 3000 + sim_below(sim, 30000);
    sim->scheduling.workers = 1 + sim_below(sim, 8);
    sim->scheduling.rate = sim_below(sim, 4) == 0 ? 200 : 0;
    sim->scheduling.breaker = sim_below(sim, 2) == 0 ? 6 : 0;

    sim->routing = (struct router_settings){
        .group = SIM_GROUP,
        .backoff = {backoff_ms, COUNT_OF(backoff_ms), sim->seed},
        .commit_interval_ms = 10,
    };
    sim->routing.retries_in_place =
        sim->scheduling.ordering == ORDERING_PARTITION || sim_below(sim, 8) == 0;
    sim->routing.attempts = 1 + sim_below(sim, 5);
    sim->routing.parked_keys = sim_below(sim, 4) == 0 ? 2 : 1000;

    sim->metadata_size = sim_below(sim, 4) == 0 ? 16 : CHECKPOINT_TEXT_SIZE;
    sim->partition_counts[SIM_MAIN] = 1 + sim_below(sim, SIM_PARTITIONS);
    sim->partition_counts[SIM_RETRY] = 1 + sim_below(sim, 2);
    sim->outages_left = sim_below(sim, 3);
}

static void produce(struct sim *sim, struct sim_event *event, int keys) {
    event->partition = sim_below(sim, sim->partition_counts[SIM_MAIN]);
    event->key = sim_below(sim, keys + 1) - 1;
    event->failures = sim_below(sim, 5) == 0 ? 1 + sim_below(sim, 5) : 0;
    event->rejected = sim_below(sim, 40) == 0;
    event->too_big = sim_below(sim, 30) == 0;
    event->size = (size_t)sim_below(sim, 600);

    struct sim_log *log = &sim->logs[SIM_MAIN][event->partition];
    event->offset = log->end;
    log->end += 1 + (sim_below(sim, 5) == 0 ? sim_below(sim, 4) : 0);

    char value[600];
    memset(value, (int)event->offset, sizeof value);
    struct header header = {"trace", {NULL, 0}};
    struct record record = {
        .topic = SIM_TOPIC,
        .partition = event->partition,
        .offset = event->offset,
        .key = {event->key >= 0 ? &event->key : NULL, event->key >= 0 ? sizeof event->key : 0},
        .value = {value, event->size},
        .headers = &header,
        .header_count = 1,
    };
    log->entries[event->offset] = (struct sim_entry){event, task_new(&record)};
}

void sim_open_member(struct sim *sim, struct sim_member *member, enum sim_lane lane) {
    struct router_settings routing = sim->routing;
    routing.reads_retry_topic = lane == SIM_RETRY;
    routing.retries_in_place |= lane == SIM_RETRY;
    *member = (struct sim_member){.lane = lane};
    scheduler_init(&member->scheduler, &sim->scheduling);
    scheduler_tick(&member->scheduler, sim->now_ms);
    router_init(&member->router, &routing, &member->scheduler, &member->metrics);
    member->router.partition_counts[TO_RETRY] = sim->partition_counts[SIM_RETRY];
    member->router.partition_counts[TO_DLQ] = 1;
}

static void build(struct sim *sim) {
    choose_settings(sim);
    int keys = 2 + sim_below(sim, 12);
    for (int i = 0; i < SIM_EVENTS; i++) {
        produce(sim, &sim->events[i], keys);
    }
    for (enum sim_lane lane = 0; lane < SIM_LANES; lane++) {
        for (int i = 0; i < SIM_PARTITIONS; i++) {
            sim->logs[lane][i].commit.offset = -1;
        }
        for (int i = 0; i < SIM_MEMBERS; i++) {
            sim_open_member(sim, &sim->members[lane][i], lane);
        }
    }
}

static void demolish(struct sim *sim) {
    for (enum sim_lane lane = 0; lane < SIM_LANES; lane++) {
        for (int i = 0; i < SIM_PARTITIONS; i++) {
            struct sim_log *log = &sim->logs[lane][i];
            if (log->claim.owner != NULL) {
                sim_release(sim, &log->claim);
            }
            for (int64_t offset = 0; offset < log->end; offset++) {
                if (log->entries[offset].event != NULL) {
                    task_free(log->entries[offset].copy);
                }
            }
        }
        for (int i = 0; i < SIM_MEMBERS; i++) {
            scheduler_free(&sim->members[lane][i].scheduler);
        }
    }
    free(sim);
}

void sim_run(unsigned seed, struct sim_coverage *coverage) {
    struct sim *sim = xcalloc(1, sizeof *sim);
    sim->seed = seed;
    sim->random = seed * 2654435761U;
    sim->now_ms = 1000000;
    sim->coverage = coverage;
    build(sim);

    for (int step = 0; !sim->calm || step % 64 != 0 || !sim_is_finished(sim); step++) {
        if (step == STORMY_STEPS + CALM_STEPS) {
            ck_abort_msg("seed %u: records are stuck although the faults have ended", seed);
        }
        sim->calm = step >= STORMY_STEPS;
        sim->outage &= !sim->calm;
        sim_step(sim);
        sim_check_bounds(sim);
    }
    demolish(sim);
}
