#include "core/stubs.h"

#include <xxhash.h>

#include "base/alloc.h"
#include "core/route.h"

#define ATTEMPTS_MAX ((1 << 19) - 1)

uint32_t stub_check(const struct record *record) {
    int64_t facts[] = {record->offset, record->timestamp_ms, (int64_t)record->value.size};
    uint64_t seed = record->key.data != NULL ? XXH3_64bits(record->key.data, record->key.size) : 0;
    return (uint32_t)XXH3_64bits_withSeed(facts, sizeof facts, seed);
}

struct stub stub_of(const struct task *task, struct share *share, int64_t now_ms) {
    if (share != NULL) {
        share_count(share, 0, 1);
    }
    /* A stub has room for one time. An early task keeps its old one, and is judged again when it
     * comes back, unless it was told to wait. */
    int64_t due_ms = MAX(task->due_ms, task->kept_due_ms);
    bool is_early = task->kept_due_ms > now_ms;
    bool stays_early = is_early && task->due_ms <= now_ms + LONG_SETBACK_MS;
    bool has_slot = task->has_route && task->route->slot < NO_ROUTE_SLOT;
    return (struct stub){
        .offset = task->offset,
        .key_hash = task->order.hash,
        .share = share,
        .due_tick = due_ms > now_ms ? (uint32_t)MIN(howmany(due_ms, STUB_TICK_MS), UINT32_MAX) : 0,
        .failed_at_ms = (uint32_t)task->failure.at_ms,
        .version_mark = task->failure.version_mark & VERSION_MARK_MASK,
        .route_slot = has_slot ? (uint8_t)task->route->slot : NO_ROUTE_SLOT,
        .has_failed_here = task->failure.was_here,
        .may_be_early = stays_early || (due_ms > now_ms && !task->has_route),
        .is_replay = task->record.replay && task->order.is_ordered,
        .check = stub_check(&task->record),
        .attempts = (unsigned)MIN(task->attempts, ATTEMPTS_MAX) & ATTEMPTS_MAX,
        .doubts = task->mark.doubts & 7U,
        .was_unavailable = is_early ? !stays_early : task->mark.unavailable,
        .is_suspect = task->mark.is_suspect,
        .is_ordered = task->order.is_ordered,
        .retried_in_place = task->retried_in_place,
        .has_crashed = task->reason == REASON_CRASH,
    };
}

static void make_room(struct stubs *stubs, size_t more) {
    if (stubs->end + more > stubs->capacity) {
        stubs->capacity = 2 * stubs->end + more;
        stubs->items = xreallocarray(stubs->items, stubs->capacity, sizeof *stubs->items);
    }
    stubs->count += more;
}

static void count_replay(struct stubs *stubs, const struct stub *stub, int sign) {
    struct map_entry *entry = stub->is_replay ? map_get(&stubs->replays, stub->key_hash) : NULL;
    if (entry != NULL && (entry->number += sign) == 0) {
        map_remove(&stubs->replays, entry);
    }
}

void stubs_append(struct stubs *stubs, struct stub stub) {
    make_room(stubs, 1);
    count_replay(stubs, &stub, 1);
    stub.rank = stub.is_ordered ? map_get(&stubs->ranks, stub.key_hash)->span.end++ : 0;
    stubs->items[stubs->end++] = stub;
}

/* Merges from the back, since most of what is added is recent. */
void stubs_insert(struct stubs *stubs, const struct stub *added, size_t count) {
    make_room(stubs, count);
    size_t from = stubs->end, to = stubs->end += count;
    while (count > 0) {
        if (from > stubs->start && stubs->items[from - 1].offset > added[count - 1].offset) {
            stubs->items[--to] = stubs->items[--from];
            continue;
        }
        struct stub *stub = &stubs->items[--to];
        *stub = added[--count];
        count_replay(stubs, stub, 1);
        stub->rank = stub->is_ordered ? --map_get(&stubs->ranks, stub->key_hash)->span.first : 0;
    }
}

/* Of several with one offset, only the last can be alive. */
struct stub *stubs_find(const struct stubs *stubs, int64_t offset) {
    size_t low = stubs->start, high = stubs->end;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (stubs->items[middle].offset <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    struct stub *stub = low > stubs->start ? &stubs->items[low - 1] : NULL;
    return stub != NULL && stub->offset == offset && !stub->is_gone ? stub : NULL;
}

uint32_t stubs_before(const struct stubs *stubs, const struct stub *stub) {
    return stub->is_ordered ? stub->rank - map_find(&stubs->ranks, stub->key_hash)->span.first : 0;
}

static void forget_key(struct stubs *stubs, struct map_entry *ranks, uint64_t hash) {
    map_remove(&stubs->ranks, ranks);
    for (size_t i = 0; i < stubs->deep_key_count; i++) {
        if (stubs->deep_keys[i] == hash) {
            stubs->deep_keys[i] = stubs->deep_keys[--stubs->deep_key_count];
        }
    }
}

void stubs_remove(struct stubs *stubs, struct stub *stub) {
    struct map_entry *ranks = stub->is_ordered ? map_find(&stubs->ranks, stub->key_hash) : NULL;
    if (ranks != NULL) {
        if (stub->rank == ranks->span.first) {
            ranks->span.first++;
        } else {
            ranks->span.end--;
        }
        if (ranks->span.first == ranks->span.end) {
            forget_key(stubs, ranks, stub->key_hash);
        }
    }
    if (stub->share != NULL) {
        share_count(stub->share, 0, -1);
    }
    count_replay(stubs, stub, -1);
    stub->is_gone = true;
    stubs->count--;
    while (stubs->start < stubs->end && stubs->items[stubs->start].is_gone) {
        stubs->start++;
    }
}

size_t stubs_cut(struct stubs *stubs, int64_t offset) {
    size_t before = stubs->count;
    for (; stubs->end > 0 && stubs->items[stubs->end - 1].offset >= offset; stubs->end--) {
        if (stubs->end > stubs->start && !stubs->items[stubs->end - 1].is_gone) {
            stubs_remove(stubs, &stubs->items[stubs->end - 1]);
        }
    }
    stubs->start = MIN(stubs->start, stubs->end);
    return before - stubs->count;
}

void stubs_tidy(struct stubs *stubs) {
    if (stubs->end - stubs->count <= stubs->count / 4) {
        return;
    }
    size_t kept = 0;
    for (size_t i = stubs->start; i < stubs->end; i++) {
        stubs->items[kept] = stubs->items[i];
        kept += !stubs->items[i].is_gone;
    }
    stubs->start = 0;
    stubs->end = kept;
    stubs->capacity = kept + 1;
    stubs->items = xreallocarray(stubs->items, stubs->capacity, sizeof *stubs->items);
}

static bool has_deep_key(const struct stubs *stubs, uint64_t hash) {
    for (size_t i = 0; i < stubs->deep_key_count; i++) {
        if (stubs->deep_keys[i] == hash) {
            return true;
        }
    }
    return false;
}

bool stubs_can_name_key(const struct stubs *stubs, uint64_t hash) {
    return stubs->deep_key_count < DEEP_KEYS_MAX || has_deep_key(stubs, hash);
}

void stubs_note_deep_key(struct stubs *stubs, uint64_t hash) {
    if (stubs->deep_key_count < DEEP_KEYS_MAX && !has_deep_key(stubs, hash)) {
        stubs->deep_keys[stubs->deep_key_count++] = hash;
    }
}

void stubs_free(struct stubs *stubs) {
    stubs_cut(stubs, INT64_MIN);
    free(stubs->items);
    map_free(&stubs->ranks);
    map_free(&stubs->replays);
}
