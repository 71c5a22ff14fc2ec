/* Time, chance and memory. */
#include "base/alloc.h"
#include "tests/support/sim/model.h"

#define BLOCK_SIZE ((size_t)64 * 1024)
#define FREQUENT_FACTOR 6

struct sim_timer {
    int64_t at_ms, order;
    sim_timer_fn *fire;
    void *subject;
};

struct sim_block {
    struct sim_block *next;
    size_t used;
    _Alignas(max_align_t) char space[BLOCK_SIZE];
};

static bool is_before(const struct sim_timer *a, const struct sim_timer *b) {
    return a->at_ms != b->at_ms ? a->at_ms < b->at_ms : a->order < b->order;
}

void sim_after(struct sim *sim, int64_t delay_ms, sim_timer_fn *fire, void *subject) {
    struct sim_clock *clock = &sim->clock;
    if (clock->count == clock->capacity) {
        clock->capacity = 2 * clock->capacity + 64;
        clock->timers = xreallocarray(clock->timers, clock->capacity, sizeof *clock->timers);
    }
    struct sim_timer timer = {clock->now_ms + delay_ms, clock->timers_set++, fire, subject};
    size_t at = clock->count++;
    for (; at > 0 && is_before(&timer, &clock->timers[(at - 1) / 2]); at = (at - 1) / 2) {
        clock->timers[at] = clock->timers[(at - 1) / 2];
    }
    clock->timers[at] = timer;
}

int64_t sim_next_timer_ms(const struct sim *sim) {
    return sim->clock.count > 0 ? sim->clock.timers[0].at_ms : NEVER;
}

void sim_fire_timer(struct sim *sim) {
    struct sim_timer *timers = sim->clock.timers;
    size_t count = --sim->clock.count;
    struct sim_timer first = timers[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&timers[child + 1], &timers[child]);
        if (!is_before(&timers[child], &timers[count])) {
            break;
        }
        timers[at] = timers[child];
    }
    timers[at] = timers[count];
    sim_set_log_context(sim_now_ms(sim), 0);
    first.fire(first.subject);
}

/* SplitMix64, so that a seed means the same with every C library. */
int sim_below(struct sim *sim, int64_t limit) {
    uint64_t bits = sim->clock.random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return (int)(((bits >> 32) * (uint64_t)limit) >> 32);
}

bool sim_one_in(struct sim *sim, int odds) {
    return sim_below(sim, odds) == 0;
}

bool sim_fault(struct sim *sim, enum sim_count fault, int odds) {
#define X(name, least) #name,
    static const char *const names[] = {SIM_COUNTS(X)};
#undef X
    odds = sim->is_frequent[fault] ? MAX(2, odds / FREQUENT_FACTOR) : odds;
    if (sim->is_calm || !sim->allows[fault] || !sim_one_in(sim, odds)) {
        return false;
    }
    log_debug(NULL, "one of the %s", names[fault]);
    sim->counts[fault]++;
    return true;
}

int64_t sim_latency_ms(struct sim_member *member) {
    struct sim *sim = member->sim;
    if (!sim_fault(sim, SIM_SLOW_ANSWERS, 50)) {
        return sim_below(sim, 8);
    }
    int64_t latency_ms = sim_below(sim, sim_one_in(sim, 20) ? 7000 : 700);
    sim_note_trouble(member, latency_ms);
    return latency_ms;
}

void *sim_alloc(struct sim *sim, size_t size) {
    struct sim_block *block = sim->clock.blocks;
    size = roundup(size, sizeof(max_align_t));
    if (block == NULL || block->used + size > BLOCK_SIZE) {
        block = xmalloc(sizeof *block);
        block->next = sim->clock.blocks;
        block->used = 0;
        sim->clock.blocks = block;
    }
    block->used += size;
    return memset(block->space + block->used - size, 0, size);
}

void sim_free_clock(struct sim *sim) {
    for (struct sim_block *block; (block = sim->clock.blocks) != NULL; free(block)) {
        sim->clock.blocks = block->next;
    }
    free(sim->clock.timers);
}
