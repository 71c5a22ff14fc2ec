/* A partition's backlog: unfinished records whose bytes are left in the log, to be fetched again.
 * Each is remembered by a stub, at about 72 bytes with its key.
 *
 * A key's tasks always come before its stubs. Its stubs are numbered in order, and only the first
 * may become a task again. That keeps the key's order, whatever is fetched when. */
#ifndef WEIR_CORE_STUBS_H
#define WEIR_CORE_STUBS_H

#include "core/flow.h"
#include "core/task.h"

#define STUB_TICK_MS 128
/* A record that was unavailable is tried again within 5 s, unless it was told to wait. */
#define LONG_SETBACK_MS 6000
#define DEEP_KEYS_MAX 16
#define NO_ROUTE_SLOT 255

struct stub {
    int64_t offset;
    uint64_t key_hash;
    struct share *share;   /* the one that is behind; NULL if it waits for its time or its key */
    uint32_t rank;         /* within its key */
    uint32_t due_tick;     /* rounded up; 0 if it is due */
    uint32_t check;        /* tells it from another record that a truncation has put there */
    uint32_t failed_at_ms; /* the low bits, which outlast the longest backoff */
    unsigned version_mark : 24, route_slot : 8;
    unsigned attempts : 19, doubts : 3;
    bool is_gone : 1, is_ordered : 1, retried_in_place : 1, has_crashed : 1;
    bool was_unavailable : 1, is_suspect : 1, has_failed_here : 1, is_replay : 1;
    bool may_be_early : 1; /* so it is fetched now, whenever it is due */
    bool is_asked_for : 1; /* if not, an answer for its offset is from before a truncation */
};

/* It starts zeroed. */
struct stubs {
    struct stub *items; /* by offset; from `start` to `end`, with some that are gone */
    size_t start, end, capacity;
    size_t count;
    struct hash_map ranks;   /* of each key's stubs */
    struct hash_map replays; /* how many of them are replayed letters */
    /* Keys with so many that a commit names them, and not their records. */
    uint64_t deep_keys[DEEP_KEYS_MAX];
    size_t deep_key_count;
};

/* Declares `stub` and visits each, oldest first. The body may remove it. */
#define STUBS_EACH(stub, stubs)                                                                    \
    for (struct stub *stub = stubs_from(stubs, (stubs)->start); stub != NULL;                      \
         stub = stubs_from(stubs, (size_t)(stub - (stubs)->items) + 1))

static inline struct stub *stubs_from(const struct stubs *stubs, size_t index) {
    while (index < stubs->end && stubs->items[index].is_gone) {
        index++;
    }
    return index < stubs->end ? &stubs->items[index] : NULL;
}

static inline int64_t stub_due_ms(const struct stub *stub) {
    return (int64_t)stub->due_tick * STUB_TICK_MS;
}

/* `wall_ms` is no earlier than the failure. */
static inline struct failure stub_failure(const struct stub *stub, int64_t wall_ms) {
    return (struct failure){wall_ms - ((uint32_t)wall_ms - stub->failed_at_ms), stub->version_mark,
                            stub->has_failed_here};
}

/* Without its rank. The share has gained it. */
struct stub stub_of(const struct task *task, struct share *share, int64_t now_ms);
uint32_t stub_check(const struct record *record);

/* Adds the latest record. */
void stubs_append(struct stubs *stubs, struct stub stub);
/* Adds some, in order of offset, that come before all their keys' others. */
void stubs_insert(struct stubs *stubs, const struct stub *added, size_t count);
struct stub *stubs_find(const struct stubs *stubs, int64_t offset);
/* How many of its key come before it. */
uint32_t stubs_before(const struct stubs *stubs, const struct stub *stub);
/* It is its key's first or last. */
void stubs_remove(struct stubs *stubs, struct stub *stub);
/* Returns how many there were from that offset on. */
size_t stubs_cut(struct stubs *stubs, int64_t offset);
/* Gives back the room of those that are gone, when that is worth it. */
void stubs_tidy(struct stubs *stubs);
/* Whether it is a deep key, or there is room for one more. */
bool stubs_can_name_key(const struct stubs *stubs, uint64_t hash);
void stubs_note_deep_key(struct stubs *stubs, uint64_t hash);
void stubs_free(struct stubs *stubs);

#endif
