/* The map, the heap and the stubs, each against a plain array, under seeded random changes. */
#include <stdlib.h>

#include "base/hash_map.h"
#include "base/heap.h"
#include "core/stubs.h"
#include "tests/support/suite.h"

#define ITEMS 400
#define STEPS 6000
#define KEYS 5

/* They crowd at both ends of the table, so that runs are long and wrap around. */
static uint64_t hash_of(int item) {
    uint32_t low = item % 3 == 0 ? UINT32_MAX - (uint32_t)item : (uint32_t)item * 3000000U;
    return (uint64_t)(item + 1) << 32 | low;
}

static bool is_odd(struct map_entry *entry, void *context) {
    (void)context;
    return entry->number % 2 == 1;
}

static void compare_map(const struct hash_map *map, const int64_t *numbers) {
    size_t count = 0, visited = 0, wrong = 0;
    for (int item = 0; item < ITEMS; item++) {
        const struct map_entry *entry = map_find(map, hash_of(item));
        wrong +=
            numbers[item] != 0 ? entry == NULL || entry->number != numbers[item] : entry != NULL;
        count += numbers[item] != 0;
    }
    MAP_EACH (entry, map) {
        visited++;
    }
    ck_assert(wrong == 0 && map->count == count && visited == count);
}

START_TEST(a_map_holds_what_was_put_and_shrinks) {
    unsigned seed = (unsigned)_i;
    struct hash_map map = {0};
    int64_t numbers[ITEMS] = {0};
    for (int step = 1; step <= STEPS; step++) {
        int item = rand_r(&seed) % ITEMS;
        if (step < STEPS / 2 && rand_r(&seed) % 4 > 0) {
            map_get(&map, hash_of(item))->number += step;
            numbers[item] += step;
        } else if (numbers[item] != 0) {
            map_remove(&map, map_find(&map, hash_of(item)));
            numbers[item] = 0;
        }
        if (step % 1000 == 0) {
            map_remove_if(&map, is_odd, NULL);
            for (int i = 0; i < ITEMS; i++) {
                numbers[i] *= numbers[i] % 2 == 0;
            }
        }
        if (step % 50 == 0) {
            compare_map(&map, numbers);
        }
    }
    ck_assert_uint_le(map.capacity, 64);
    map_free(&map);
}
END_TEST

START_TEST(a_heap_knows_its_lowest) {
    unsigned seed = (unsigned)_i;
    struct heap heap = {0};
    struct heap_node nodes[ITEMS];
    bool is_in[ITEMS] = {0};
    for (int step = 0; step < STEPS; step++) {
        bool pops = heap.count > 0 && rand_r(&seed) % 4 == 0;
        ptrdiff_t item = pops ? heap.nodes[0] - nodes : rand_r(&seed) % ITEMS;
        if (is_in[item]) {
            heap_remove(&heap, &nodes[item]);
        } else {
            heap_add(&heap, &nodes[item], step / 4 + rand_r(&seed) % 300);
        }
        is_in[item] = !is_in[item];
        int64_t lowest = NEVER;
        for (int i = 0; i < ITEMS; i++) {
            lowest = is_in[i] ? MIN(lowest, nodes[i].key) : lowest;
        }
        ck_assert_int_eq(heap_lowest(&heap), lowest);
    }
    heap_free(&heap);
}
END_TEST

/* By offset. Key 0 is unordered. */
struct log_model {
    int end;
    uint64_t keys[ITEMS];
    bool is_stub[ITEMS];
};

static struct stub stub_at(const struct log_model *log, int offset) {
    return (struct stub){offset, log->keys[offset], .is_ordered = log->keys[offset] != 0};
}

static uint32_t count_before(const struct log_model *log, int offset) {
    uint32_t count = 0;
    for (int i = 0; i < offset && log->keys[offset] != 0; i++) {
        count += log->is_stub[i] && log->keys[i] == log->keys[offset];
    }
    return count;
}

static void compare_stubs(const struct stubs *stubs, const struct log_model *log) {
    const struct stub *next = stubs_from(stubs, stubs->start);
    size_t count = 0, wrong = next != NULL && next != &stubs->items[stubs->start];
    for (int offset = 0; offset < ITEMS; offset++) {
        const struct stub *stub = stubs_find(stubs, offset);
        wrong +=
            stub != (log->is_stub[offset] ? next : NULL) || log->is_stub[offset] != (stub != NULL);
        if (stub != NULL) {
            wrong += stubs_before(stubs, stub) != count_before(log, offset);
            next = stubs_from(stubs, (size_t)(stub - stubs->items) + 1);
            count++;
        }
    }
    ck_assert(wrong == 0 && next == NULL && stubs->count == count);
}

/* Some that come before all their keys' stubs. */
static void evict_some(struct stubs *stubs, struct log_model *log, unsigned *seed) {
    struct stub added[ITEMS];
    size_t count = 0;
    for (int offset = 0; offset < log->end; offset++) {
        if (!log->is_stub[offset] && count_before(log, offset) == 0 && rand_r(seed) % 8 == 0) {
            added[count++] = stub_at(log, offset);
        }
    }
    for (size_t i = 0; i < count; i++) {
        log->is_stub[added[i].offset] = true;
    }
    stubs_insert(stubs, added, count);
}

START_TEST(stubs_keep_their_offsets_and_their_keys_in_order) {
    unsigned seed = (unsigned)_i;
    struct stubs stubs = {0};
    struct log_model log = {0};
    for (int step = 0; step < STEPS / 8; step++) {
        int choice = rand_r(&seed) % 20;
        if (choice < 10 && log.end < ITEMS) {
            log.keys[log.end] = 2 * (uint64_t)(rand_r(&seed) % KEYS);
            log.is_stub[log.end] = true;
            stubs_append(&stubs, stub_at(&log, log.end++));
        } else if (choice == 10) {
            evict_some(&stubs, &log, &seed);
        } else if (choice == 11) {
            stubs_tidy(&stubs);
        } else if (choice == 12) {
            for (int left = rand_r(&seed) % 8; left > 0 && log.end > 0; left--) {
                log.is_stub[--log.end] = false;
            }
            stubs_cut(&stubs, log.end);
        } else {
            STUBS_EACH (stub, &stubs) {
                if (stubs_before(&stubs, stub) == 0 && rand_r(&seed) % 8 == 0) {
                    log.is_stub[stub->offset] = false;
                    stubs_remove(&stubs, stub);
                }
            }
        }
        compare_stubs(&stubs, &log);
    }
    stubs_cut(&stubs, 0);
    ck_assert_uint_eq(stubs.ranks.count, 0);
    stubs_free(&stubs);
}
END_TEST

Suite *test_suite(void) {
    TCase *cases = tcase_create("containers");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, a_map_holds_what_was_put_and_shrinks, 0, 4);
    tcase_add_loop_test(cases, a_heap_knows_its_lowest, 0, 2);
    tcase_add_loop_test(cases, stubs_keep_their_offsets_and_their_keys_in_order, 0, 8);
    Suite *suite = suite_create("containers");
    suite_add_tcase(suite, cases);
    return suite;
}
